//! A daemon's folder: locked against a second daemon, and checked to be its own.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{DiskError, During};

/// What `statfs` calls NFS.
const NFS: i128 = 0x6969;

/// An existing folder that this process alone uses, until this is dropped.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    /// The folder itself carries the lock, so taking it leaves no trace.
    handle: File,
}

/// The size of a folder's file system, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    /// All of it.
    pub capacity: u64,
    /// What this user may still write.
    pub available: u64,
}

/// Makes a folder's entries durable.
pub fn sync_folder(path: &Path) -> Result<(), DiskError> {
    File::open(path).and_then(|folder| folder.sync_all()).during("sync", path)
}

/// Makes a file durable, and has later reads come from the disk. The cache may hold bytes that
/// a crashed process never synced, or bytes whose sync failed and that will never be written.
pub fn settle_file(file: &File, path: &Path) -> Result<(), DiskError> {
    file.sync_all().during("sync", path)?;
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)
        .map_err(io::Error::from)
        .during("drop the cache of", path)
}

fn create_durably(path: &Path) -> Result<(), DiskError> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).during("create", path)?;
    sync_folder(parent)
}

impl Folder {
    /// Opens the folder that `key` names, making it if need be, for a daemon of the kind `owner`.
    /// It is refused untouched if `is_own` denies any entry's name.
    pub fn open(
        path: &Path,
        owner: &'static str,
        key: &'static str,
        is_own: impl Fn(&str) -> bool,
    ) -> Result<Self, DiskError> {
        let path = std::path::absolute(path).during("find", path)?;
        create_durably(&path)?;
        let folder = Self { handle: File::open(&path).during("open", &path)?, path };
        // A disk's own root has lost+found.
        if let Some(entry) =
            folder.names_in("")?.into_iter().find(|name| name != "lost+found" && !is_own(name))
        {
            return Err(DiskError::Foreign { path: folder.path, entry, owner, key });
        }
        match folder.handle.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(DiskError::Locked { path: folder.path, key });
            }
            Err(TryLockError::Error(error)) => tracing::warn!(
                "cannot lock {}: {error}; make sure that no other daemon uses it",
                folder.path.display()
            ),
        }
        if rustix::fs::fstatfs(&folder.handle).is_ok_and(|system| i128::from(system.f_type) == NFS)
        {
            tracing::warn!(
                "{} is on NFS, which is slow and no safer than its one server; set {key} to a local disk",
                folder.path.display()
            );
        }
        Ok(folder)
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder inside this one, durably, unless it exists.
    pub fn create_inside(&self, relative: impl AsRef<Path>) -> Result<PathBuf, DiskError> {
        let path = self.path.join(relative);
        create_durably(&path).map(|()| path)
    }

    /// The names in a folder inside this one, sorted.
    pub fn names_in(&self, relative: impl AsRef<Path>) -> Result<Vec<String>, DiskError> {
        let path = self.path.join(relative);
        let names = fs::read_dir(&path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        let mut names: Vec<_> = names.during("list", &path)?;
        names.sort();
        Ok(names)
    }

    /// The size of the file system.
    pub fn space(&self) -> Result<Space, DiskError> {
        let system = rustix::fs::fstatvfs(&self.handle)
            .map_err(io::Error::from)
            .during("measure", &self.path)?;
        Ok(Space {
            capacity: system.f_blocks.saturating_mul(system.f_frsize),
            available: system.f_bavail.saturating_mul(system.f_frsize),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_use_or_with_foreign_files_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        let open = || Folder::open(&path, "namenode", "the.key", |name| name == "mine");
        let first = open().unwrap();
        assert!(matches!(open(), Err(DiskError::Locked { .. })));
        first.create_inside("mine").unwrap();
        drop(first);
        open().unwrap().create_inside("current").unwrap();
        let error = open().unwrap_err().to_string();
        assert!(error.contains("\"current\"") && error.contains("the.key"), "{error}");
    }
}
