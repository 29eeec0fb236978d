//! The name folder: images of the namespace, and the journal of the entries since.

mod batch;
mod checkpoint;
mod errors;
mod folder;
mod formats;
mod founding;
mod image;
mod image_transfer;
mod journal;
mod journal_state;
mod log;
mod reload;
mod replay;
mod rescue;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use verbline_disk::Queue;

pub(crate) use self::errors::stopped;
use self::folder::NameFolder;
pub(crate) use self::founding::{NewFolder, is_formatted, read_backup};
pub(crate) use self::image::{Image, check as check_image};
pub(crate) use self::journal::{Journal, LogBounds, SpacePriority};
pub(crate) use self::replay::CommittedState;
use self::replay::{LoadedFolder, Replay};
pub(crate) use self::rescue::RescueSnapshot;
pub(crate) use self::segment::JournalOwner;
use self::writer::JournalWriter;
use crate::environment::Host;
use crate::error::Error;
use crate::log_entry::Member;

pub(crate) struct Storage {
    pub owner: JournalOwner,
    pub journal: Journal,
    /// The newest image.
    pub image: watch::Sender<Option<Image>>,
    /// Locked while its names are being changed, and gone once this is closed.
    folder: Arc<Mutex<Option<Arc<NameFolder>>>>,
    /// For images, which must not hold up the journal.
    queue: Queue,
    host: Host,
    path: PathBuf,
}

/// This blocks.
fn load(host: &Host, path: &Path, founder: Member) -> Result<(NameFolder, LoadedFolder), Error> {
    let folder = NameFolder::open_formatted(&host.disk, path)?;
    let (replay, last_segment) = Replay::run(&folder)?;
    let loaded = replay.finish(last_segment, founder, host.now_ms())?;
    folder.sweep()?;
    Ok((folder, loaded))
}

impl Storage {
    /// A folder of version 1 becomes that of a group whose one member is `founder`.
    pub async fn open(
        host: &Host,
        path: &Path,
        founder: Member,
    ) -> Result<(Self, CommittedState), Error> {
        let new_queue = || host.disk.queue(path, 1, None);
        let queue = new_queue()?;
        let loading = {
            let host = host.clone();
            let path = path.to_owned();
            queue.run(move || load(&host, &path, founder))
        };
        let (folder, LoadedFolder { owner, committed, image, end }) = loading.await??;
        tracing::info!(
            "loaded {} files and directories and {} blocks, with {} edits from the journal",
            committed.namespace.inode_count(),
            committed.namespace.block_count(),
            committed.applied.last_edit - image.as_ref().map_or(0, |image| image.applied.last_edit)
        );
        let folder = Arc::new(folder);
        let writes = new_queue()?;
        let reads = new_queue()?;
        let storage = Self {
            owner,
            journal: JournalWriter::start(Arc::clone(&folder), owner, end, writes, reads),
            image: watch::Sender::new(image),
            path: folder.files.path().to_owned(),
            folder: Arc::new(Mutex::new(Some(folder))),
            queue,
            host: host.clone(),
        };
        Ok((storage, committed))
    }

    /// The last entry of the newest image, or 0.
    pub fn image_index(&self) -> u64 {
        self.image.borrow().as_ref().map_or(0, |image| image.applied.last.index)
    }

    /// Writes what is queued, and releases the folder.
    pub async fn close(&self) {
        self.folder.lock().await.take();
        self.journal.close().await;
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.journal.stop();
    }
}
