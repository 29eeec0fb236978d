//! The handle to the real or a simulated disk, and the calls that need no daemon's folder.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::{Access, Backend, FolderHandle};
use crate::local::Local;
use crate::{DiskError, DiskFile, During};

/// Where folders are kept.
#[derive(Clone)]
pub struct Disk(pub(crate) Arc<dyn Backend>);

/// A folder that can be synced with no further descriptor.
pub struct OpenFolder {
    handle: Box<dyn FolderHandle>,
    path: PathBuf,
}

impl OpenFolder {
    /// Makes its names durable. This blocks.
    pub fn sync(&self) -> Result<(), DiskError> {
        self.handle.sync_names().during("sync", &self.path)
    }
}

impl Disk {
    /// The host's own file systems.
    pub fn local() -> Self {
        Self(Arc::new(Local))
    }

    /// Whether there is such a folder. A disk that cannot tell is an error.
    pub fn has_folder(&self, path: &Path) -> Result<bool, DiskError> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.0.is_folder(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(false),
            found => found.during("stat", path),
        }
    }

    pub(crate) fn open_to_sync(&self, path: &Path) -> Result<OpenFolder, DiskError> {
        let handle = self.0.open_folder(path).during("sync", path)?;
        Ok(OpenFolder { handle, path: path.to_owned() })
    }

    /// Makes a folder and its missing parents, and syncs the name of each.
    pub(crate) fn create_durably(&self, path: &Path) -> Result<(), DiskError> {
        let Some(parent) = path.parent() else { return Ok(()) };
        if self.has_folder(path)? {
            return Ok(());
        }
        self.create_durably(parent)?;
        match self.0.create_folder(path) {
            // Another daemon may be making the same parent.
            Err(_) if self.has_folder(path)? => {}
            made => made.during("create", path)?,
        }
        self.open_to_sync(parent)?.sync()
    }

    /// Opens a file that lies in no daemon's folder.
    pub fn open_to_read(&self, path: &Path) -> Result<DiskFile, DiskError> {
        let handle = self.0.open(path, Access::Read).during("open", path)?;
        Ok(DiskFile { handle, path: path.to_owned() })
    }
}
