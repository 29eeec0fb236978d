//! A directory's entries, a page at a time.

use verbline_protocol::{FsPath, check_name};

use crate::{Client, FileStatus, Result};

/// The entries of a directory; see [`Client::list`].
#[derive(Debug)]
pub struct Entries {
    client: Client,
    path: FsPath,
    page: std::vec::IntoIter<verbline_protocol::FileStatus>,
    /// The name after which the next page starts, if there is one.
    after: Option<String>,
}

impl Entries {
    pub(crate) fn new(client: Client, path: FsPath) -> Self {
        Self { client, path, page: Vec::new().into_iter(), after: Some(String::new()) }
    }

    /// Goes on with the first entry whose name comes after `name`, which need not exist.
    #[must_use]
    pub fn after(self, name: &str) -> Self {
        Self { after: Some(name.to_owned()), ..Self::new(self.client, self.path) }
    }

    /// The next entry. Its name is safe to use as one component of a local path. Cancel-safe.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) or [`NotDirectory`](crate::ErrorKind::NotDirectory),
    /// among others.
    pub async fn next(&mut self) -> Result<Option<FileStatus>> {
        if self.page.len() == 0
            && let Some(after) = &self.after
        {
            let shared = &self.client.0;
            let page = shared
                .patience()
                .call(&[], || {
                    shared.files.list(shared.user.clone(), self.path.clone(), after.clone())
                })
                .await?;
            page.items.iter().try_for_each(|entry| check_name(&entry.name))?;
            self.after = page.items.last().filter(|_| page.has_more).map(|last| last.name.clone());
            self.page = page.items.into_iter();
        }
        Ok(self.page.next().map(FileStatus::new))
    }

    /// All the remaining entries. If this future is dropped, they go with it.
    ///
    /// # Errors
    /// As [`Self::next`].
    pub async fn collect(mut self) -> Result<Vec<FileStatus>> {
        let mut all = Vec::new();
        while let Some(entry) = self.next().await? {
            all.push(entry);
        }
        Ok(all)
    }
}
