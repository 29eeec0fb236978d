//! The name folder: images of the namespace, and the journal of the edits since.

mod batch;
mod folder;
mod image;
mod journal;
mod replay;
mod rescue;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::Mutex;
use uuid::Uuid;
use verbline_disk::{Disk, DiskError, Queue};
use verbline_protocol::{ClusterId, ErrorKind, FsError, FsResult};

use self::folder::{Kind, NameFolder};
pub(crate) use self::journal::Journal;
use self::segment::StagedSegment;
use crate::edit::{Action, Edit, MakeRoot};
use crate::namespace::{Namespace, Snapshot};
use crate::{Error, Host};

/// Makes an empty file system, all at once. An existing one is replaced only with `force`; a
/// folder with anything else in it, never.
pub(crate) fn format(
    host: &Host,
    path: &Path,
    root: MakeRoot,
    force: bool,
) -> Result<ClusterId, Error> {
    let mut folder = NameFolder::open(&host.disk, path)?;
    if folder.generation > 0 && !force {
        return Err(Error::AlreadyFormatted(folder.files.path().to_owned()));
    }
    folder.generation += 1;
    let cluster_id = ClusterId(Uuid::new_v4());
    segment::create(&folder, cluster_id, &Edit::new(host.now_ms(), None, Action::MakeRoot(root)))?;
    folder.sweep()?;
    Ok(cluster_id)
}

pub(crate) fn is_formatted(disk: &Disk, path: &Path) -> Result<bool, DiskError> {
    Ok(disk.has_folder(path)? && NameFolder::open(disk, path)?.generation > 0)
}

fn refusal(action: &str, error: &DiskError) -> FsError {
    let kind = if error.is_out_of_space() { ErrorKind::NoSpace } else { ErrorKind::Unavailable };
    kind.because(format_args!("the namenode cannot {action}: {error}"))
}

pub(crate) struct Storage {
    pub cluster_id: ClusterId,
    pub journal: Journal,
    /// Locked by the checkpoint that is running, and gone once this is closed.
    folder: Arc<Mutex<Option<Arc<NameFolder>>>>,
    image: AtomicU64,
    has_own_journal_file: AtomicBool,
    /// For all but the journal's own writes, which an image must not hold up.
    queue: Queue,
    host: Host,
    path: PathBuf,
}

/// This blocks.
fn load(host: &Host, path: &Path) -> Result<(NameFolder, replay::Loaded), Error> {
    let folder = host.disk.has_folder(path)?.then(|| NameFolder::open(&host.disk, path));
    let folder = folder.transpose()?.filter(|folder| folder.generation > 0);
    let folder = folder.ok_or_else(|| Error::NotFormatted(path.to_owned()))?;
    let loaded = replay::load(&folder, host.now_ms())?;
    folder.sweep()?;
    Ok((folder, loaded))
}

impl Storage {
    pub async fn open(host: &Host, path: &Path) -> Result<(Self, Namespace), Error> {
        let queue = host.disk.queue(path, 1, None)?;
        let loading = {
            let host = host.clone();
            let path = path.to_owned();
            queue.run(move || load(&host, &path))
        };
        let (folder, replay::Loaded { cluster_id, namespace, image, segment }) = loading.await??;
        let last = namespace.history().last().index;
        tracing::info!(
            "loaded {} files and directories and {} blocks, with {} edits from the journal",
            namespace.inode_count(),
            namespace.block_count(),
            last - image
        );
        let folder = Arc::new(folder);
        let journal_queue = host.disk.queue(path, 1, None)?;
        let storage = Self {
            cluster_id,
            journal: Journal::resume(journal_queue, Arc::clone(&folder), segment, last),
            path: folder.files.path().to_owned(),
            folder: Arc::new(Mutex::new(Some(folder))),
            image: image.into(),
            has_own_journal_file: false.into(),
            queue,
            host: host.clone(),
        };
        Ok((storage, namespace))
    }

    /// The index of the newest image, or 0.
    pub fn image(&self) -> u64 {
        self.image.load(Ordering::Relaxed)
    }

    /// Whether this process has begun the file that takes the next edits.
    pub fn has_own_journal_file(&self) -> bool {
        self.has_own_journal_file.load(Ordering::Relaxed)
    }

    /// Starts a new file of the journal, stores what `snapshot` then gives, and deletes what is no
    /// longer needed. Service goes on meanwhile.
    pub async fn checkpoint(&self, snapshot: impl Future<Output = Snapshot>) -> FsResult<()> {
        let failed = |error| refusal("save an image", &error);
        let cluster_id = self.cluster_id;
        // The lock goes along with each step, which runs on if the caller leaves.
        let turn = Arc::clone(&self.folder).lock_owned().await;
        let stage = move || {
            let folder = turn.as_ref().ok_or_else(journal::stopped)?;
            FsResult::Ok((StagedSegment::new(folder, cluster_id).map_err(failed)?, turn))
        };
        let (staged, turn) = self.queue.run(stage).await.map_err(failed)??;
        let rolled = self.journal.roll(staged);
        let rolling = tokio::spawn(async move { rolled.await.map(|()| turn) });
        let turn = rolling.await.map_err(|_| journal::stopped())??;
        self.has_own_journal_file.store(true, Ordering::Relaxed);
        let snapshot = snapshot.await;
        let index = snapshot.history().last().index;
        self.journal.wait_for(index).await?;
        let save = move || {
            let folder = turn.as_ref().ok_or_else(journal::stopped)?;
            let name = folder.name(Kind::Image, index);
            folder
                .files
                .replace(&name, |file| image::write(file, cluster_id, &snapshot))
                .and_then(|()| folder.trim())
                .map_err(failed)?;
            tracing::info!("saved {name}");
            FsResult::Ok(turn)
        };
        let _turn = self.queue.run(save).await.map_err(failed)??;
        self.image.store(index, Ordering::Relaxed);
        Ok(())
    }

    /// Writes what is queued, and releases the folder.
    pub async fn close(&self) {
        self.folder.lock().await.take();
        self.journal.close().await;
    }
}
