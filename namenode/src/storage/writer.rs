//! Writes and syncs the journal's batches, in the queue of its disk.
//!
//! A failed sync is never retried, since the kernel may have dropped the pages: the journal fails
//! for good. So it does if its file has lost its name or its bytes.
//!
//! The file only grows, and its length is always that of its batches. A copy that is read from
//! start to end is therefore a prefix of it, however long the copier pauses.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use verbline_disk::{DiskError, Queue};
use verbline_protocol::{ErrorKind, FsError};

use super::batch;
use super::errors::{refusal, stopped};
use super::folder::NameFolder;
use super::journal::Journal;
use super::journal_state::{JournalShared, JournalState, NextBatch, RollRequest, Waiter};
use super::replay::JournalEnd;
use super::segment::{GROWTH, JournalOwner, Record, Segment, StagedSegment};

/// How long after the last batch a *seal* follows: a batch with no entries, which shows a replay
/// that the one before it was synced, and so cannot be a torn tail.
const SEAL_DELAY: Duration = Duration::from_millis(100);
/// How often an idle journal checks that its file is still in place.
const IDLE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct JournalWriter {
    shared: Arc<JournalShared>,
    folder: Arc<NameFolder>,
    owner: JournalOwner,
    segment: Segment,
    landmark: Option<Landmark>,
    /// The last index that the journal shows to be committed.
    commit_written: u64,
    /// Whether the last batch needs no seal.
    is_sealed: bool,
    /// Those of the batch that is being written.
    waiters: Vec<Waiter>,
    /// Last, so that whoever sees it dropped finds the folder free.
    failure: watch::Sender<Option<FsError>>,
}

/// The header of a batch that was written, by which to tell that the file is still the same.
struct Landmark {
    offset: u64,
    header: Vec<u8>,
}

/// The next file, and what it is to start with.
struct PlannedRoll {
    segment: StagedSegment,
    opening: Vec<u8>,
    batch_offset: u64,
    entries: RangeInclusive<u64>,
}

impl PlannedRoll {
    /// Later records go to the new file.
    fn plan(
        RollRequest { segment, image }: RollRequest,
        state: &mut JournalState,
        owner: JournalOwner,
    ) -> Self {
        if let Some(image) = image {
            state.log.skip_to(image);
        }
        let entries = state.log.committed.index + 1..=state.log.last.index;
        let (opening, batch_offset) = state.log.opening().encode(owner);
        state.end = opening.len() as u64;
        state.allocated = GROWTH;
        state.lack_of_room = None;
        Self { segment, opening, batch_offset, entries }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Write,
    /// Seal the last batch, or else check the file.
    Idle,
    Close,
}

impl JournalWriter {
    /// Starts one in the queue of `writes`. It holds `folder` until its journal is closed.
    pub fn start(
        folder: Arc<NameFolder>,
        owner: JournalOwner,
        JournalEnd { log, segment, offset }: JournalEnd,
        writes: Queue,
        reads: Queue,
    ) -> Journal {
        let commit_written = log.committed.index;
        let first = segment.first;
        let state =
            JournalState { log, first, end: offset, allocated: offset, ..JournalState::default() };
        let shared =
            Arc::new(JournalShared { state: Mutex::new(state), ..JournalShared::default() });
        let (publish, failure) = watch::channel(None);
        let writer = Self {
            shared: Arc::clone(&shared),
            folder,
            owner,
            segment,
            landmark: None,
            commit_written,
            is_sealed: true,
            waiters: Vec::new(),
            failure: publish,
        };
        tokio::spawn(writer.run(writes));
        Journal { shared, reads, failure }
    }

    /// Runs until the journal is closed, or fails.
    async fn run(mut self, queue: Queue) {
        loop {
            let chore = self.next_chore().await;
            self.shared.state.lock().busy_since = Some(Instant::now());
            let job = move || match self.carry_out(chore) {
                Ok(()) => (chore != Chore::Close).then_some(self),
                Err(error) => {
                    self.fail(&error);
                    None
                }
            };
            let Ok(Some(writer)) = queue.run(job).await else { return };
            self = writer;
            self.shared.state.lock().busy_since = None;
        }
    }

    async fn next_chore(&mut self) -> Chore {
        let idle_at = Instant::now() + if self.is_sealed { IDLE_CHECK } else { SEAL_DELAY };
        loop {
            {
                let state = self.shared.state.lock();
                if state.is_closed {
                    return Chore::Close;
                }
                if !state.next_batch.waiters.is_empty() || state.wants_room {
                    return Chore::Write;
                }
            }
            if timeout_at(idle_at, self.shared.work_added.notified()).await.is_err() {
                return Chore::Idle;
            }
        }
    }

    fn fail(&self, error: &DiskError) {
        let is_displaced = matches!(error, DiskError::Displaced { .. });
        self.shared.is_displaced.store(is_displaced, Ordering::Release);
        let error = ErrorKind::Unavailable
            .because(format_args!("the namenode's journal has failed: {error}"));
        self.failure.send_replace(Some(error));
    }

    /// This blocks, as do the methods below it.
    fn carry_out(&mut self, chore: Chore) -> Result<(), DiskError> {
        self.write_next(false)?;
        self.reserve();
        if chore == Chore::Write {
            return Ok(());
        }
        if self.is_sealed { self.check_in_place() } else { self.write_next(true) }
    }

    /// Writes what is queued as one batch, and rolls to the next file if there is one.
    fn write_next(&mut self, even_if_empty: bool) -> Result<(), DiskError> {
        let mut state = self.shared.state.lock();
        let NextBatch { mut records, first_entry, roll, waiters } =
            std::mem::take(&mut state.next_batch);
        debug_assert!(self.waiters.is_empty(), "the waiters of the last batch were not told");
        debug_assert!(first_entry.is_none() || !records.is_empty(), "an entry has no record");
        self.waiters = waiters;
        let has_records = !records.is_empty();
        let offset = state.end;
        let committed = state.log.committed.index;
        let batch = (has_records || even_if_empty).then(|| {
            if committed > self.commit_written {
                Record::Commit(committed).encode_to(&mut records);
            }
            self.commit_written = committed;
            batch::encode(offset, &records)
        });
        state.end += batch.as_ref().map_or(0, |batch| batch.len() as u64);
        let end = state.end;
        let entries = first_entry.map(|first| first..=state.log.last.index);
        let roll = roll.map(|request| PlannedRoll::plan(request, &mut state, self.owner));
        drop(state);

        if let Some(batch) = batch {
            self.write_batch(offset, &batch)?;
            self.is_sealed = !has_records;
        }
        if let Some(entries) = entries {
            self.shared.state.lock().log.note_batch(&self.segment, offset, entries);
        }
        if let Some(roll) = roll {
            self.roll(roll, end)?;
        }
        for waiter in self.waiters.drain(..) {
            waiter(Ok(()));
        }
        Ok(())
    }

    fn write_batch(&mut self, offset: u64, batch: &[u8]) -> Result<(), DiskError> {
        self.segment.file.write_at(offset, batch)?;
        self.segment.file.sync()?;
        self.check_in_place()?;
        self.landmark = Some(Landmark { offset, header: batch[..batch::HEADER_SIZE].to_vec() });
        self.shared.syncs.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// `end` is the length of the file that is left behind.
    fn roll(&mut self, roll: PlannedRoll, end: u64) -> Result<(), DiskError> {
        self.check_in_place()?;
        let first = *roll.entries.start();
        let segment = roll.segment.put_in_place(&self.folder, first, &roll.opening)?;
        // This gives its reserved space back.
        std::mem::replace(&mut self.segment, segment).file.set_length(end)?;
        self.landmark = None;
        self.commit_written = first - 1;
        // A first batch needs no seal, since it is synced before its file has a name.
        self.is_sealed = true;
        let mut state = self.shared.state.lock();
        state.first = first;
        state.log.note_batch(&self.segment, roll.batch_offset, roll.entries);
        Ok(())
    }

    /// Keeps space reserved well ahead of the edits, as far as the disk has any.
    fn reserve(&self) {
        let mut state = self.shared.state.lock();
        while state.room() < GROWTH / 2 && !state.is_closed {
            let range = state.allocated..(state.allocated + 1).next_multiple_of(GROWTH);
            drop(state);
            let reserved = self.segment.file.reserve(range.clone());
            state = self.shared.state.lock();
            state.lack_of_room = reserved.err().map(|error| refusal("record the change", &error));
            if state.lack_of_room.is_some() {
                break;
            }
            state.allocated = range.end;
        }
        if std::mem::take(&mut state.wants_room) {
            self.shared.room_made.notify_waiters();
        }
    }

    /// Checks that a restart would find the file, and that no older copy has been written over it.
    fn check_in_place(&self) -> Result<(), DiskError> {
        self.segment.file.check_named()?;
        let Some(landmark) = &self.landmark else { return Ok(()) };
        let mut found = [0; batch::HEADER_SIZE];
        match self.segment.file.read_at(landmark.offset, &mut found) {
            Ok(()) if landmark.header == found => Ok(()),
            Ok(()) | Err(DiskError::Damaged { .. }) => {
                Err(DiskError::Displaced { path: self.segment.file.path().to_owned() })
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for JournalWriter {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.is_closed = true;
        let next_batch = std::mem::take(&mut state.next_batch);
        drop(state);
        let cause = self.failure.borrow().clone().unwrap_or_else(stopped);
        for waiter in self.waiters.drain(..).chain(next_batch.waiters) {
            waiter(Err(cause.clone()));
        }
        self.shared.room_made.notify_waiters();
    }
}
