//! A directory's entries, a page at a time.

use std::sync::Arc;

use verbline_protocol::{FsPath, InodeId, Page, check_name};
use verbline_transfer::Leader;

use crate::{Client, FileStatus, Result};

/// How the directory is named to the namenode.
#[derive(Debug)]
pub(crate) enum Directory {
    At(FsPath),
    Inode(InodeId),
}

/// The entries of a directory; see [`Client::list`].
#[derive(Debug)]
pub struct Entries {
    client: Client,
    directory: Directory,
    page: std::vec::IntoIter<FileStatus>,
    /// The name after which the next page starts, if there is one.
    after: Option<String>,
}

impl Entries {
    pub(crate) fn new(client: Client, directory: Directory) -> Self {
        Self { client, directory, page: Vec::new().into_iter(), after: Some(String::new()) }
    }

    /// Goes on with the first entry whose name comes after `name`, which need not exist.
    #[must_use]
    pub fn after(self, name: &str) -> Self {
        Self { after: Some(name.to_owned()), ..Self::new(self.client, self.directory) }
    }

    /// The next entry. Its name is safe to use as one component of a local path. Cancel-safe.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) or
    /// [`NotDirectory`](crate::ErrorKind::NotDirectory), among others.
    pub async fn next(&mut self) -> Result<Option<FileStatus>> {
        if self.page.len() == 0
            && let Some(after) = &self.after
        {
            let page = self.page_after(after).await?;
            page.items.iter().try_for_each(|entry| check_name(&entry.name))?;
            self.after = page.items.last().filter(|_| page.has_more).map(|last| last.name.clone());
            self.page = page.items.into_iter();
        }
        Ok(self.page.next())
    }

    async fn page_after(&self, after: &str) -> Result<Page<FileStatus>> {
        let context = &self.client.0;
        let page = |leader: Arc<Leader>| async move {
            let stated_user = context.stated_user.clone();
            match &self.directory {
                Directory::At(path) => {
                    leader.files.list(stated_user, path.clone(), after.into()).await
                }
                Directory::Inode(inode) => {
                    leader.files.list_inode(stated_user, *inode, after.into()).await
                }
            }
        };
        context.ask(page).await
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
