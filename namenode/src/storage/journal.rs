//! The journal: every edit, durable before anyone learns of it.
//!
//! Edits gather in memory while the [`Writer`] writes and syncs the batch before them, so many
//! share each sync. Nothing here touches the disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Notify, oneshot, watch};
use verbline_disk::Queue;
use verbline_protocol::{ErrorKind, FsError, FsResult, Position};

use super::batch;
use super::folder::NameFolder;
use super::segment::{GROWTH, Segment, StagedSegment};
use super::writer::Writer;
use crate::edit::Edit;

/// More than the edits of any one call.
const HEADROOM: u64 = GROWTH / 4;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Record {
    #[prost(uint64, tag = 1)]
    pub term: u64,
    #[prost(uint64, tag = 2)]
    pub index: u64,
    #[prost(message, required, tag = 3)]
    pub edit: Edit,
}

pub(super) fn encode(Position { term, index }: Position, edit: &Edit) -> Vec<u8> {
    Record { term, index, edit: edit.clone() }.encode_length_delimited_to_vec()
}

pub(crate) struct Journal {
    shared: Arc<Shared>,
    /// The last synced index, or why there will be no more.
    synced: watch::Receiver<FsResult<u64>>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub unwritten: Mutex<Unwritten>,
    /// Wakes the writer.
    pub work_added: Notify,
    /// Signals that the writer has reserved what it could.
    pub room_made: Notify,
    pub syncs: AtomicU64,
    pub is_displaced: AtomicBool,
}

#[derive(Default)]
pub(super) struct Unwritten {
    pub records: Vec<u8>,
    pub last_index: u64,
    /// Where in its file the next batch goes.
    pub end: u64,
    /// Where that file's reserved space ends.
    pub allocated: u64,
    pub wants_room: bool,
    /// Why the last try to reserve more has failed.
    pub lack_of_room: Option<FsError>,
    /// A segment to turn to, and who waits for that.
    pub next: Option<(StagedSegment, oneshot::Sender<()>)>,
    pub is_closed: bool,
}

impl Unwritten {
    /// The reserved bytes beyond the next batch, and a seal after it.
    pub fn room(&self) -> u64 {
        self.allocated.saturating_sub(self.end + (self.records.len() + 2 * batch::HEADER) as u64)
    }

    fn check_room(&self, length: usize) -> FsResult<()> {
        let is_short = self.room() < length as u64;
        if self.is_closed {
            Err(stopped())
        } else if let Some(cause) = self.lack_of_room.as_ref().filter(|_| is_short) {
            Err(cause.clone())
        } else if is_short || self.records.len() + length > batch::MAX_LENGTH {
            Err(ErrorKind::RetryLater.because("the journal's disk is not keeping up"))
        } else {
            Ok(())
        }
    }
}

impl Journal {
    /// Goes on where a replay ended. It holds `folder` until it is closed.
    pub(super) fn resume(
        queue: Queue,
        folder: Arc<NameFolder>,
        Segment { file, end }: Segment,
        last_index: u64,
    ) -> Self {
        let unwritten = Unwritten { last_index, end, allocated: end, ..Unwritten::default() };
        let shared = Arc::new(Shared { unwritten: Mutex::new(unwritten), ..Shared::default() });
        let (publish, synced) = watch::channel(Ok(last_index));
        tokio::spawn(
            Writer::new(Arc::clone(&shared), folder, file, last_index, publish).run(queue),
        );
        Self { shared, synced }
    }

    /// Waits until the next edits have disk space, or that has been tried. The writer reserves it
    /// ahead, so this seldom waits.
    pub async fn make_room(&self) {
        let room_made = {
            let mut unwritten = self.shared.unwritten.lock();
            if unwritten.is_closed || unwritten.room() >= HEADROOM {
                return;
            }
            unwritten.wants_room = true;
            self.shared.room_made.notified()
        };
        self.shared.work_added.notify_one();
        room_made.await;
    }

    /// Queues `edit` if there is room for it, after running `apply`. So a full disk refuses an
    /// edit before it takes effect, and one that cannot be applied is never stored.
    pub fn append<T>(
        &self,
        position: Position,
        edit: &Edit,
        apply: impl FnOnce() -> T,
    ) -> FsResult<T> {
        let record = encode(position, edit);
        let mut unwritten = self.shared.unwritten.lock();
        unwritten.check_room(record.len())?;
        let applied = apply();
        if unwritten.records.is_empty() {
            self.shared.work_added.notify_one();
        }
        unwritten.records.extend(record);
        unwritten.last_index = position.index;
        Ok(applied)
    }

    /// Turns to `next` after the edits that are queued. The future ends once it has its name.
    pub(super) fn roll(&self, next: StagedSegment) -> impl Future<Output = FsResult<()>> + use<> {
        let (done, is_done) = oneshot::channel();
        let mut unwritten = self.shared.unwritten.lock();
        unwritten.next = (!unwritten.is_closed).then_some((next, done));
        self.shared.work_added.notify_one();
        async { is_done.await.map_err(|_| stopped()) }
    }

    /// Waits until every edit up to `index` is on disk.
    pub async fn wait_for(&self, index: u64) -> FsResult<()> {
        let mut synced = self.synced.clone();
        let reached =
            synced.wait_for(|synced| synced.as_ref().map_or(true, |&synced| synced >= index)).await;
        reached.map_err(|_| stopped())?.clone().map(drop)
    }

    pub fn syncs(&self) -> u64 {
        self.shared.syncs.load(Ordering::Relaxed)
    }

    /// Whether it has failed because its file was deleted or replaced, with the edits in it.
    pub(super) fn is_displaced(&self) -> bool {
        self.shared.is_displaced.load(Ordering::Acquire)
    }

    pub async fn failed(&self) -> FsError {
        self.wait_for(u64::MAX).await.err().unwrap_or_else(stopped)
    }

    /// Has the writer end once it has written what is queued.
    fn stop(&self) {
        self.shared.unwritten.lock().is_closed = true;
        self.shared.work_added.notify_one();
    }

    /// Stops, and waits until the writer has let go of the folder.
    pub async fn close(&self) {
        self.stop();
        let mut synced = self.synced.clone();
        while synced.changed().await.is_ok() {}
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(super) fn stopped() -> FsError {
    ErrorKind::RetryLater.because("the namenode is stopping")
}
