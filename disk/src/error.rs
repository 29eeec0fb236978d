//! Why a file or folder cannot be used, with the action and the path that failed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::job::note_answer;

/// A file or folder that cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum DiskError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged at offset {offset}: {problem}", path.display())]
    Damaged { path: PathBuf, offset: u64, problem: String },
    #[error("{} was deleted, moved or replaced while it was in use", path.display())]
    Displaced { path: PathBuf },
    #[error("{} has not answered for {limit:?}", path.display())]
    Hung { path: PathBuf, limit: Duration },
    #[error("{} has format version {found}, but this release knows only up to {known}\n  try: the newer release that wrote it", path.display())]
    TooNew { path: PathBuf, found: u32, known: u32 },
    #[error("{} holds {entry:?}, which does not belong to a Verbline {owner}; nothing was touched\n  try: set {key} to a new or empty folder", path.display())]
    Foreign { path: PathBuf, entry: String, owner: &'static str, key: &'static str },
    #[error("{} is in use by another process\n  try: stop that one, or set {key} to another folder", path.display())]
    Locked { path: PathBuf, key: &'static str },
}

impl DiskError {
    /// The error for bytes that are not what was written.
    pub fn damaged(path: &Path, offset: u64, problem: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), offset, problem: problem.to_string() }
    }

    fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { cause, .. } = self { Some(cause.kind()) } else { None }
    }

    /// Whether the disk, or the user's quota, is full.
    pub fn is_out_of_space(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    /// Whether the file does not exist.
    pub fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }

    /// Whether this process has run out of descriptors or memory, which is no fault of the disk.
    pub fn is_out_of_resources(&self) -> bool {
        use rustix::io::Errno;
        let Self::Io { cause, .. } = self else { return false };
        matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
    }
}

/// Takes the outcome of a disk call, and names the action and the file in its error. It also tells
/// the [`Queue`](crate::Queue) that runs this thread, if any, that the disk has answered.
pub trait During<T> {
    /// `action` is a verb, such as "write".
    ///
    /// # Errors
    /// If `self` is one.
    fn during(self, action: &'static str, path: &Path) -> Result<T, DiskError>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, DiskError> {
        note_answer();
        self.map_err(|cause| DiskError::Io { action, path: path.to_owned(), cause })
    }
}
