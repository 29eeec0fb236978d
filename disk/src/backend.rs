//! The seam under every file operation of the daemons, so that tests can make a disk hang, fail or
//! lose power.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// What a file is opened for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reading an existing file.
    Read,
    /// Reading and writing an existing file.
    Update,
    /// Reading and writing a file that must not exist yet.
    Create,
}

/// The size of a folder's file system, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    /// The same for folders that share their space.
    pub device: u64,
    /// All of it.
    pub capacity: u64,
    /// What this user may still write.
    pub available: u64,
    /// Whether it is NFS.
    pub is_remote: bool,
}

/// A lock on a folder, until this is dropped.
pub(crate) type Lock = Box<dyn Any + Send + Sync>;

/// Work that blocks on a disk.
pub type Work = Box<dyn FnOnce() + Send>;

/// Where a queue's work runs.
pub(crate) trait Threads: Send + Sync {
    fn spawn(&self, work: Work);
}

pub(crate) trait Backend: Send + Sync {
    fn threads(&self, most: usize) -> io::Result<Box<dyn Threads>>;
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn FileHandle>>;
    fn length(&self, path: &Path) -> io::Result<u64>;
    /// Within one folder, the only kind of rename that every file system keeps whole in a crash.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn is_folder(&self, path: &Path) -> io::Result<bool>;
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Takes every right of the group and of others away.
    fn make_private(&self, path: &Path) -> io::Result<()>;
    fn names_in(&self, path: &Path) -> io::Result<Vec<String>>;
    fn open_folder(&self, path: &Path) -> io::Result<Box<dyn FolderHandle>>;
    /// Fails with [`io::ErrorKind::WouldBlock`] if another process holds it.
    fn lock(&self, folder: &Path) -> io::Result<Lock>;
    fn space(&self, folder: &Path) -> io::Result<Space>;
}

pub(crate) trait FolderHandle: Send + Sync {
    fn sync_names(&self) -> io::Result<()>;
}

pub(crate) trait FileHandle: Send + Sync {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize>;
    /// Fails, or stops short, where it would wait for the device.
    fn read_cached_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn length(&self) -> io::Result<u64>;
    fn set_length(&self, length: u64) -> io::Result<()>;
    fn reserve(&self, range: Range<u64>) -> io::Result<()>;
    /// Whether `path` leads to this very file.
    fn is_at(&self, path: &Path) -> io::Result<bool>;
    fn sync(&self) -> io::Result<()>;
    fn drop_cache(&self) -> io::Result<()>;
}
