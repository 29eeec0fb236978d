//! When files of the name folder are deleted or replaced under a running namenode, its memory may
//! have the only copy of the namespace. This puts that back on disk.

use std::path::{Path, PathBuf};

use verbline_disk::DiskError;
use verbline_protocol::{ClusterId, FsResult};

use super::Storage;
use super::folder::{FileKind, NameFolder};
use super::founding::NewFolder;
use crate::environment::Host;
use crate::log_entry::{Applied, Member};
use crate::namespace::Snapshot;

/// A namespace that is to outlive its process, as that of a new group of one.
pub(crate) struct RescueSnapshot {
    pub snapshot: Snapshot,
    pub founder: Member,
    /// Whether there are other members. A new group must not start beside them by itself.
    pub has_other_members: bool,
}

impl Storage {
    /// Saves a new image if the files that a start would begin with are gone, as after a job that
    /// deletes old files.
    pub async fn replace_lost_files(
        &self,
        snapshot: impl Future<Output = FsResult<(Snapshot, Applied)>>,
    ) -> FsResult<()> {
        let guard = self.lock_folder().await;
        let image = self.image_index();
        let found =
            self.queue.run(move || guard.as_ref().map(|folder| folder.has_start(image))).await;
        match found {
            Ok(Some(Ok(false))) => {}
            Ok(Some(Err(error))) if error.is_not_found() => {}
            _ => return Ok(()),
        }
        tracing::warn!(
            "files that a restart needs have been deleted from {}; saving a new image",
            self.path.display()
        );
        self.checkpoint(snapshot).await.map(drop)
    }

    /// Whether the journal's own file has been deleted or replaced.
    pub fn is_displaced(&self) -> bool {
        self.journal.is_displaced()
    }

    /// For a folder that has lost files, and is closed.
    pub async fn rescue(&self, snapshot: RescueSnapshot) {
        let host = self.host.clone();
        let path = self.path.clone();
        let cluster_id = self.owner.cluster_id;
        let has_other_members = snapshot.has_other_members;
        match self.queue.run(move || save(&host, &path, cluster_id, snapshot)).await.flatten() {
            Ok(saved) if saved == self.path => tracing::error!(
                "{} was emptied while in use; the namespace is saved there again, and nothing is \
                 lost\n  try: find what deleted the files, then start the namenode again",
                saved.display()
            ),
            Ok(saved) if has_other_members => tracing::error!(
                "files in {} were deleted or replaced while in use; what this member had is saved \
                 in {}\n  try: `namenode -bootstrapStandby -force`; or if no majority is left, \
                 `namenode -importCheckpoint` with that folder",
                self.path.display(),
                saved.display()
            ),
            Ok(saved) => tracing::error!(
                "files in {} were deleted or replaced while in use; the whole namespace is saved \
                 in {}\n  try: put the two files there in place of those in the name folder",
                self.path.display(),
                saved.display()
            ),
            Err(error) => tracing::error!(
                "the name folder has lost files, and the namespace cannot be saved: {error}\n  \
                 try: restore the name folder from a copy"
            ),
        }
    }
}

/// Writes a whole name folder, and returns its path. Files that are at `path` may be a copy that
/// someone is restoring, so then it goes into a new folder among them.
fn save(
    host: &Host,
    path: &Path,
    cluster_id: ClusterId,
    RescueSnapshot { snapshot, founder, has_other_members }: RescueSnapshot,
) -> Result<PathBuf, DiskError> {
    let last = snapshot.history().last().index;
    let mut folder = NameFolder::open(&host.disk, path)?;
    if folder.generation > 0 || has_other_members {
        let aside = format!("{}.rescued-{}", folder.name(FileKind::Image, last), host.now_ms());
        folder = NameFolder::open(&host.disk, &path.join(aside))?;
    }
    let saved = folder.files.path().to_owned();
    NewFolder::after(folder).found(cluster_id, founder, &snapshot)?;
    Ok(saved)
}
