//! The second half of `-moveFromLocal`: deletes what has been copied, and nothing else.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::local_paths::{is_descriptor, is_special, local_error};
use crate::shell::errors::about;
use crate::shell::location::Location;

/// The local sources that have been copied.
#[derive(Default)]
pub(super) struct MovedSources {
    /// Each with its metadata from before the copy. Parents come before their entries.
    paths: Vec<(PathBuf, Metadata)>,
    /// The links to directories. They go, and what they lead to stays.
    links: HashSet<PathBuf>,
    /// The paths of the files that are written in the cluster.
    targets: HashSet<String>,
}

fn remove(path: &Path, before: &Metadata) -> Result<()> {
    let failed = |error| local_error(path, error);
    if path.is_symlink() {
        return std::fs::remove_file(path).map_err(failed);
    }
    if before.is_dir() {
        return match std::fs::remove_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                Err(about(path.display(), "it has entries that were not moved, so it stays"))
            }
            removed => removed.map_err(failed),
        };
    }
    let now = path.metadata().map_err(failed)?;
    ensure!(
        now.len() == before.len() && now.modified().ok() == before.modified().ok(),
        about(path.display(), "it has changed during the copy, so it stays")
    );
    std::fs::remove_file(path).map_err(failed)
}

impl MovedSources {
    /// Refuses a second file for one target, which would replace the only copy of the first.
    pub fn claim(&mut self, target: &Location) -> Result<()> {
        let is_first = self.targets.insert(target.path.clone());
        ensure!(is_first, about(target, "another source has just been moved there"));
        Ok(())
    }

    /// Marks a source for deletion, unless it is a pipe, a device, a descriptor or behind a link.
    pub fn record(&mut self, path: PathBuf, before: Metadata) {
        // `link/` would be followed.
        let path: PathBuf = path.components().collect();
        let is_behind_link = path.ancestors().skip(1).any(|ancestor| self.links.contains(ancestor));
        if is_behind_link || is_special(&before) || is_descriptor(&path) {
            return;
        }
        if before.is_dir() && path.is_symlink() {
            self.links.insert(path.clone());
        }
        self.paths.push((path, before));
    }

    /// Deletes each source as the iterator reaches it, entries before their parents.
    pub fn remove_all(self) -> impl Iterator<Item = Result<()>> {
        self.paths.into_iter().rev().map(|(path, before)| remove(&path, &before))
    }
}
