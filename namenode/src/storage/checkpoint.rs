//! Saves an image and rolls the journal, while service goes on. Whoever changes the names in the
//! folder first locks it, here.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use verbline_disk::{Access, DiskError};
use verbline_protocol::FsResult;

use super::Storage;
use super::errors::{cannot_save, stopped};
use super::folder::{FileKind, NameFolder};
use super::image::{self, Image};
use super::journal_state::RollRequest;
use super::segment::StagedSegment;
use crate::log_entry::{Applied, EntryId};
use crate::namespace::Snapshot;

/// The sole right to change the folder's names. It moves into each job on the disk's queue, since
/// that runs on even if its caller is cancelled.
type FolderGuard = OwnedMutexGuard<Option<Arc<NameFolder>>>;

impl Storage {
    pub(super) async fn lock_folder(&self) -> FolderGuard {
        Arc::clone(&self.folder).lock_owned().await
    }

    /// Runs `work` on the disk's queue, and gives the lock back with its result.
    pub(super) async fn run_locked<T: Send + 'static>(
        &self,
        guard: FolderGuard,
        work: impl FnOnce(&NameFolder) -> Result<T, DiskError> + Send + 'static,
    ) -> FsResult<(T, FolderGuard)> {
        let job = move || {
            let done = work(guard.as_ref().ok_or_else(stopped)?).map_err(cannot_save)?;
            Ok((done, guard))
        };
        self.queue.run(job).await.map_err(cannot_save)?
    }

    /// Goes on in a new segment, after the last entry of another member's `image` if there is one.
    pub(super) async fn roll_journal(
        &self,
        guard: FolderGuard,
        image: Option<EntryId>,
    ) -> FsResult<FolderGuard> {
        let (segment, guard) = self.run_locked(guard, StagedSegment::new).await?;
        let rolled = self.journal.roll(RollRequest { segment, image });
        // In a task, so that the folder stays locked until the roll ends, even if this is
        // cancelled.
        let rolling = tokio::spawn(async move { rolled.await.map(|()| guard) });
        rolling.await.map_err(|_| stopped())?
    }

    /// Starts a new file of the journal, stores what `snapshot` then gives, and deletes what is no
    /// longer needed.
    pub async fn checkpoint(
        &self,
        snapshot: impl Future<Output = FsResult<(Snapshot, Applied)>>,
    ) -> FsResult<Image> {
        // A save that has failed may still have left its image.
        let newest = |folder: &NameFolder| Ok(folder.list(FileKind::Image)?.pop().unwrap_or(0));
        let (previous, mut guard) = self.run_locked(self.lock_folder().await, newest).await?;
        // A try that has failed may have rolled the journal already, and once is enough.
        let is_file_old = || self.journal.first_of_file() <= previous + 1;
        if is_file_old() {
            guard = self.roll_journal(guard, None).await?;
        }
        let (snapshot, applied) = snapshot.await?;
        // The next start tells by this that the journal's last file is not missing.
        if is_file_old() && applied.last.index > previous {
            guard = self.roll_journal(guard, None).await?;
        }
        // Others may have committed what is not synced here yet.
        self.journal.flush().await?;
        let cluster_id = self.owner.cluster_id;
        let publish = self.image.clone();
        let save = move |folder: &NameFolder| {
            let name = folder.name(FileKind::Image, applied.last.index);
            folder
                .files
                .replace(&name, |file| image::write(file, cluster_id, &applied, &snapshot))?;
            let file = folder.files.open_file(&name, Access::Read)?;
            let image = Image { file, cluster_id, applied };
            publish.send_replace(Some(image.clone()));
            folder.remove_old_files()?;
            tracing::info!("saved {name}");
            Ok(image)
        };
        Ok(self.run_locked(guard, save).await?.0)
    }
}
