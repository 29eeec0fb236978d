//! An open file, whose errors name it.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::FileHandle;
use crate::job::note_answer;
use crate::{DiskError, During};

/// All methods block. Nothing is durable before [`Self::sync`], and a power cut may keep any of
/// the 512-byte sectors that were written since. Clones share one descriptor.
#[derive(Clone)]
pub struct DiskFile {
    pub(crate) handle: Arc<dyn FileHandle>,
    pub(crate) path: PathBuf,
}

/// Reads a file from some offset on.
pub struct FileCursor<'file> {
    file: &'file DiskFile,
    offset: u64,
}

impl Read for FileCursor<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.handle.read_at(self.offset, bytes)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl DiskFile {
    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A reader that starts at `offset`.
    pub fn cursor(&self, offset: u64) -> FileCursor<'_> {
        FileCursor { file: self, offset }
    }

    /// Fills `bytes`; a file that ends sooner is damaged.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DiskError> {
        match self.cursor(offset).read_exact(bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(DiskError::damaged(&self.path, offset, "it is cut short"))
            }
            result => result.during("read", &self.path),
        }
    }

    /// Fills `bytes` if the kernel has them all in its cache. If not, [`Self::read_at`] gets them,
    /// or says what is wrong. A sick disk can still make this block.
    pub fn read_cached_at(&self, offset: u64, bytes: &mut [u8]) -> bool {
        let outcome = self.handle.read_cached_at(offset, bytes);
        note_answer();
        outcome.is_ok_and(|count| count == bytes.len())
    }

    /// If this fails, any part of `bytes` may have been written.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), DiskError> {
        self.handle.write_at(offset, bytes).during("write", &self.path)
    }

    /// Its size in bytes.
    pub fn length(&self) -> Result<u64, DiskError> {
        self.handle.length().during("stat", &self.path)
    }

    /// Cuts or extends it.
    pub fn set_length(&self, length: u64) -> Result<(), DiskError> {
        self.handle.set_length(length).during("cut", &self.path)
    }

    /// Sets disk space aside for a range, which must not be empty. The length stays as it is.
    pub fn reserve(&self, range: Range<u64>) -> Result<(), DiskError> {
        self.handle.reserve(range).during("reserve space for", &self.path)
    }

    /// Checks that its path still leads to it. Writes and syncs succeed on a file that has been
    /// deleted or replaced, but no later process finds their bytes.
    pub fn check_named(&self) -> Result<(), DiskError> {
        match self.handle.is_at(&self.path).during("stat", &self.path) {
            Ok(true) => Ok(()),
            Err(error) if !error.is_not_found() => Err(error),
            _ => Err(DiskError::Displaced { path: self.path.clone() }),
        }
    }

    /// Makes its bytes and length durable, but not its name. After a failure the kernel may have
    /// given up on those bytes, so that a second try proves nothing: see [`Self::settle`].
    pub fn sync(&self) -> Result<(), DiskError> {
        self.handle.sync().during("sync", &self.path)
    }

    /// Makes it durable, and has later reads come from the disk. The cache may hold bytes that a
    /// crashed process never synced, or bytes whose sync failed and that will never be written.
    pub fn settle(&self) -> Result<(), DiskError> {
        self.sync()?;
        self.handle.drop_cache().during("drop the cache of", &self.path)
    }
}
