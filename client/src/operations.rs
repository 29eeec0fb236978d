//! The operations on paths: looking, making, moving and deleting, and opening files.

use std::ops::Range;
use std::sync::Arc;

use verbline_protocol::{FsPath, Lease, NewFile};

use crate::entries::Directory;
use crate::read::LocatedFile;
use crate::write::LeasedFile;
use crate::{
    BlockLocation, Client, CreateOptions, Entries, ErrorKind, FileReader, FileStatus, FileWriter,
    Result, ServerDefaults, Summary,
};

impl Client {
    /// The namenode's own settings, which may differ from this client's.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn server_defaults(&self) -> Result<ServerDefaults> {
        self.0.ask(|leader| async move { leader.files.server_defaults().await }).await
    }

    /// Describes a file or directory.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], among others.
    pub async fn status(&self, path: &str) -> Result<FileStatus> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let mut status = context
            .ask(|leader| async move {
                leader.files.status(context.stated_user.clone(), path.clone()).await
            })
            .await?;
        // The name that was asked for is safe in a local path, whatever the namenode says.
        status.name = path.names().next_back().unwrap_or_default().to_owned();
        Ok(status)
    }

    /// A directory's entries by name, fetched a page at a time.
    ///
    /// # Errors
    /// [`ErrorKind::BadName`]; other errors come from [`Entries::next`].
    pub fn list(&self, path: &str) -> Result<Entries> {
        Ok(Entries::new(self.clone(), Directory::At(FsPath::new(path)?)))
    }

    /// Makes a directory whose parent exists.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::NotFound`] or [`ErrorKind::NotDirectory`], among
    /// others.
    pub async fn create_dir(&self, path: &str) -> Result<()> {
        self.make_directory(path, 0o777 & !self.0.umask, false).await
    }

    /// As [`Self::create_dir`], but with these permission bits instead of 777 less
    /// `fs.permissions.umask-mode`.
    ///
    /// # Errors
    /// As that.
    pub async fn create_dir_with_mode(&self, path: &str, mode: u16) -> Result<()> {
        self.make_directory(path, mode, false).await
    }

    /// Makes a directory and its parents, unless it exists.
    ///
    /// # Errors
    /// If a file is in the way, among others.
    pub async fn create_dir_all(&self, path: &str) -> Result<()> {
        self.make_directory(path, 0o777 & !self.0.umask, true).await
    }

    /// As [`Self::create_dir_all`], but with these permission bits instead of 777 less
    /// `fs.permissions.umask-mode`.
    ///
    /// # Errors
    /// As that.
    pub async fn create_dir_all_with_mode(&self, path: &str, mode: u16) -> Result<()> {
        self.make_directory(path, mode, true).await
    }

    async fn make_directory(&self, path: &str, mode: u16, parents: bool) -> Result<()> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.new_change();
        context
            .ask_to_change(|leader| async move {
                leader.files.make_directory(change.clone(), path.clone(), mode, parents).await
            })
            .await
            .inspect(|()| warn_of_colon(path))
    }

    /// Moves a file or directory, atomically, to a name that is free.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::NotFound`] or [`ErrorKind::OwnSubtree`], among
    /// others.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.move_to(from, to, false).await
    }

    /// As [`Self::rename`], but a file may replace a file, and a directory an empty one. Whoever
    /// was writing the replaced file gets [`ErrorKind::LeaseLost`].
    ///
    /// # Errors
    /// If `to` is of the other kind or is not empty, among others.
    pub async fn replace(&self, from: &str, to: &str) -> Result<()> {
        self.move_to(from, to, true).await
    }

    async fn move_to(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        let context = &self.0;
        let from = &FsPath::new(from)?;
        let to = &FsPath::new(to)?;
        let change = &self.0.new_change();
        context
            .ask_to_change(|leader| async move {
                leader.files.rename(change.clone(), from.clone(), to.clone(), overwrite).await
            })
            .await
            .inspect(|()| warn_of_colon(to))
    }

    /// Moves the bytes of the `sources` to the end of `target`, and deletes them, atomically. No
    /// byte is copied.
    ///
    /// # Errors
    /// [`ErrorKind::AnotherWriter`] if one is open, or [`ErrorKind::InvalidArgument`] if one is
    /// named twice or has a larger block size than `target`, among others.
    pub async fn concat(&self, target: &str, sources: &[&str]) -> Result<()> {
        let target = &FsPath::new(target)?;
        let sources = &sources.iter().map(|path| FsPath::new(path)).collect::<Result<Vec<_>>>()?;
        let change = &self.0.new_change();
        self.0
            .ask_to_change(|leader| async move {
                leader.files.concat(change.clone(), target.clone(), sources.clone()).await
            })
            .await
    }

    /// Deletes a file or an empty directory.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::NotEmpty`], among others.
    pub async fn remove(&self, path: &str) -> Result<()> {
        self.delete(path, false).await
    }

    /// Deletes a file, or a directory with all that is in it, atomically.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], among others.
    pub async fn remove_all(&self, path: &str) -> Result<()> {
        self.delete(path, true).await
    }

    async fn delete(&self, path: &str, recursive: bool) -> Result<()> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.new_change();
        context
            .ask_to_change(|leader| async move {
                leader.files.delete(change.clone(), path.clone(), recursive).await
            })
            .await
    }

    /// Makes a file and opens it for writing. If this future is dropped, the file may be left open
    /// with no writer, for a minute or until [`Self::recover_lease`].
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::AnotherWriter`] or [`ErrorKind::IsDirectory`],
    /// among others.
    pub async fn create(&self, path: &str, options: CreateOptions) -> Result<FileWriter> {
        let (writer, _inode) = self.create_inode(path, options).await?;
        Ok(writer)
    }

    /// As [`Self::create`], and also gives the new file's inode.
    #[doc(hidden)]
    pub async fn create_inode(
        &self,
        path: &str,
        options: CreateOptions,
    ) -> Result<(FileWriter, u64)> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.new_change();
        let new = &NewFile {
            holder: context.lease_holder(change),
            mode: options.mode.unwrap_or(0o666 & !context.umask),
            replication: options.replication.unwrap_or(context.replication),
            block_size: options.block_size.unwrap_or(context.block_size),
            overwrite: options.overwrite,
            parents: options.parents,
        };
        let opened = context
            .ask_to_change(|leader| async move {
                leader.files.create(change.clone(), path.clone(), new.clone()).await
            })
            .await?;
        warn_of_colon(path);
        let lease = Lease { file: opened.file, holder: new.holder.clone() };
        let file = LeasedFile::new(context, lease, new.block_size, new.replication);
        Ok((FileWriter::start(file, None, opened.lease_time), opened.file.0))
    }

    /// Opens a file for writing at its end. If its last writer has been silent for a minute, this
    /// first has the file recovered. Dropping this future is as in [`Self::create`].
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], [`ErrorKind::AnotherWriter`] or [`ErrorKind::IsDirectory`], among
    /// others.
    pub async fn append(&self, path: &str) -> Result<FileWriter> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.new_change();
        let holder = &context.lease_holder(change);
        let (opened, status, last) = context
            .ask_to_change(|leader| async move {
                leader.files.append(change.clone(), path.clone(), holder.clone()).await
            })
            .await?;
        let lease = Lease { file: opened.file, holder: holder.clone() };
        let file = LeasedFile::new(context, lease, status.block_size, status.replication);
        Ok(FileWriter::start(file, last, opened.lease_time))
    }

    /// Takes a file from its writer, alive or not, and closes it with every byte that was flushed.
    /// A closed file is left as it is.
    ///
    /// # Errors
    /// [`ErrorKind::RetryLater`] if its datanodes stay out of reach; the namenode keeps trying.
    pub async fn recover_lease(&self, path: &str) -> Result<()> {
        self.take_lease(path, false).await
    }

    /// As [`Self::recover_lease`], but without waiting for datanodes that do not answer. Bytes that
    /// were flushed only to those are lost, unless they were synced.
    ///
    /// # Errors
    /// Unless the user is a superuser, among others.
    pub async fn force_close(&self, path: &str) -> Result<()> {
        self.take_lease(path, true).await
    }

    async fn take_lease(&self, path: &str, force: bool) -> Result<()> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        context
            .ask(|leader| async move {
                leader.files.recover_lease(context.stated_user.clone(), path.clone(), force).await
            })
            .await
    }

    /// Opens a file for reading. Of a file that is being written, all that had been flushed is
    /// read.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::IsDirectory`], among others.
    pub async fn open(&self, path: &str) -> Result<FileReader> {
        LocatedFile::open(Arc::clone(&self.0), FsPath::new(path)?).await.map(FileReader::new)
    }

    /// A file's blocks, and which datanodes have them. This leaves its access time as it is.
    ///
    /// # Errors
    /// As [`Self::open`].
    pub async fn blocks(&self, path: &str) -> Result<Vec<BlockLocation>> {
        self.blocks_in(path, 0..u64::MAX).await
    }

    /// Those of [`Self::blocks`] that have any of these bytes. A block that is being written counts
    /// as endless.
    ///
    /// # Errors
    /// As [`Self::open`].
    pub async fn blocks_in(&self, path: &str, bytes: Range<u64>) -> Result<Vec<BlockLocation>> {
        let status = self.status(path).await?;
        if status.is_directory {
            return Err(ErrorKind::IsDirectory.because(format_args!("{path} is a directory")));
        }
        self.blocks_of(&status, bytes).await
    }

    /// Adds up a file, or a directory and all below it.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::PermissionDenied`], among others.
    pub async fn summarize(&self, path: &str) -> Result<Summary> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        context
            .ask(|leader| async move {
                leader.files.summarize(context.stated_user.clone(), path.clone()).await
            })
            .await
    }
}

/// Once in a process, since a tree may have many.
fn warn_of_colon(made: &FsPath) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    if made.as_str().contains(':') {
        WARNED.call_once(|| {
            tracing::warn!(
                "{:?} has a colon, so Hadoop's clients, such as Spark, cannot list the directory \
                 that holds it",
                made.as_str()
            );
        });
    }
}
