//! When files of the name folder are deleted or replaced under a running namenode, its memory has
//! the only copy of the namespace. This puts that back on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use verbline_disk::DiskError;
use verbline_protocol::{ClusterId, FsResult};

use super::folder::{Kind, NameFolder};
use super::{Storage, image, segment};
use crate::Host;
use crate::namespace::Snapshot;

impl Storage {
    /// Saves a new image if the files that a start would begin with are gone, as after a job that
    /// deletes old files.
    pub async fn replace_lost_files(
        &self,
        snapshot: impl Future<Output = Snapshot>,
    ) -> FsResult<()> {
        let turn = Arc::clone(&self.folder).lock_owned().await;
        let image = self.image();
        let found =
            self.queue.run(move || turn.as_ref().map(|folder| folder.has_start(image))).await;
        match found {
            Ok(Some(Ok(false))) => {}
            Ok(Some(Err(error))) if error.is_not_found() => {}
            _ => return Ok(()),
        }
        tracing::warn!(
            "files that a restart needs have been deleted from {}; saving a new image",
            self.path.display()
        );
        self.checkpoint(snapshot).await
    }

    /// Closes the storage, and makes sure that the namespace outlives this process.
    pub async fn close_and_rescue<F: Future<Output = Snapshot>>(&self, snapshot: impl Fn() -> F) {
        let replaced = self.replace_lost_files(snapshot()).await;
        self.close().await;
        if replaced.is_ok() && !self.journal.is_displaced() {
            return;
        }
        let host = self.host.clone();
        let path = self.path.clone();
        let cluster_id = self.cluster_id;
        let snapshot = snapshot().await;
        match self.queue.run(move || save(&host, &path, cluster_id, &snapshot)).await.flatten() {
            Ok(saved) if saved == self.path => tracing::error!(
                "{} was emptied while in use; the namespace is saved there again, and nothing is \
                 lost\n  try: find what deleted the files, then start the namenode again",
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
    snapshot: &Snapshot,
) -> Result<PathBuf, DiskError> {
    let last = snapshot.history().last().index;
    let mut folder = NameFolder::open(&host.disk, path)?;
    if folder.generation > 0 {
        let aside = format!("{}.rescued-{}", folder.name(Kind::Image, last), host.now_ms());
        folder = NameFolder::open(&host.disk, &path.join(aside))?;
    }
    folder.generation = 1;
    let name = folder.name(Kind::Image, last);
    folder.files.replace(&name, |file| image::write(file, cluster_id, snapshot))?;
    segment::create_empty(&folder, cluster_id, last)?;
    Ok(folder.files.path().to_owned())
}
