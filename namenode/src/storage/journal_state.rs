//! What the journal's users share with its writer: the log, the next batch, and the account of the
//! disk space that is reserved.

use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use verbline_protocol::{ErrorKind, FsError, FsResult};

use super::batch;
use super::errors::stopped;
use super::log::Log;
use super::segment::StagedSegment;
use crate::log_entry::EntryId;

/// An upper bound on the bytes that an entry's framing, its batch and a seal add to its edits.
const OVERHEAD: u64 = 4 * batch::HEADER_SIZE as u64 + 64;
/// The most bytes that may wait to be written.
const MOST_WAITING: u64 = batch::MAX_LENGTH as u64 / 2;

/// Hears whether everything before it has been synced.
pub(crate) type Waiter = Box<dyn FnOnce(FsResult<()>) + Send>;

/// Where the journal and its writer meet.
#[derive(Default)]
pub(super) struct JournalShared {
    pub state: Mutex<JournalState>,
    /// Wakes the writer.
    pub work_added: Notify,
    /// Signals that the writer has reserved what it could.
    pub room_made: Notify,
    pub syncs: AtomicU64,
    pub is_displaced: AtomicBool,
}

#[derive(Default)]
pub(super) struct JournalState {
    pub log: Log,
    pub next_batch: NextBatch,
    /// The first entry of the file that is being written.
    pub first: u64,
    /// Where in that file the next batch goes.
    pub end: u64,
    /// Where its reserved space ends.
    pub allocated: u64,
    /// The bytes of edits that the leader has applied, and that are not committed yet.
    pub promised: u64,
    /// Whether someone waits for `room_made`.
    pub wants_room: bool,
    /// Why the last try to reserve more has failed.
    pub lack_of_room: Option<FsError>,
    /// When the writer began what it is doing.
    pub busy_since: Option<Instant>,
    pub is_closed: bool,
}

/// What has gathered for the writer since it took its last batch.
#[derive(Default)]
pub(super) struct NextBatch {
    pub records: Vec<u8>,
    pub first_entry: Option<u64>,
    pub roll: Option<RollRequest>,
    pub waiters: Vec<Waiter>,
}

/// A request to go on in a new segment, which HDFS calls rolling the edit log.
pub(super) struct RollRequest {
    pub segment: StagedSegment,
    /// The last entry of another member's image, to go on from.
    pub image: Option<EntryId>,
}

impl JournalState {
    fn waiting(&self) -> u64 {
        self.next_batch.records.len() as u64 + self.promised
    }

    /// The reserved bytes that nothing has a claim to yet.
    pub fn room(&self) -> u64 {
        self.allocated.saturating_sub(self.end + self.waiting() + OVERHEAD)
    }

    pub fn check_room(&self, length: u64) -> FsResult<()> {
        let is_short = self.room() < length;
        if self.is_closed {
            Err(stopped())
        } else if let Some(cause) = self.lack_of_room.as_ref().filter(|_| is_short) {
            Err(cause.clone())
        } else if is_short || self.waiting() + length > MOST_WAITING {
            Err(ErrorKind::RetryLater.because("the journal's disk is not keeping up"))
        } else {
            Ok(())
        }
    }
}
