//! The journal: this member's Raft log, with its vote.
//!
//! # Contract
//!
//! A failed write ends the journal for good, so disk space is claimed before an entry is appended.
//! First await [`Journal::reserve_space`]. A leader then calls [`Journal::promise`] for each edit
//! before it applies it, and a standby calls [`Journal::check_room`] before it takes entries.
//!
//! Records reach the disk in the order of the calls. They gather in memory while the task in
//! `writer.rs` writes and syncs the batch before them, so many share each sync. Each waiter is
//! called once: when its batch is synced, or with the reason why it never will be.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use verbline_disk::Queue;
use verbline_protocol::{FsError, FsResult};

use super::errors::{refusal, stopped};
use super::journal_state::{JournalShared, JournalState, NextBatch, RollRequest, Waiter};
use super::log::{EntrySource, Log, up_to_size};
use super::segment::{GROWTH, Record};
use crate::log_entry::{EntryId, LogEntry, Vote};

/// More than the edits of any one call.
pub(super) const HEADROOM: u64 = GROWTH / 4;
/// What users' edits leave of a full disk, for elections and for the operator.
const MARGIN: u64 = GROWTH / 128;

/// Whether an edit may use up the last of a full disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpacePriority {
    Usual,
    Vital,
}

/// The journal has the entries after `purged`, up to `last`. Earlier ones are only in an image.
pub(crate) struct LogBounds {
    pub purged: EntryId,
    pub last: EntryId,
}

#[derive(Clone)]
pub(crate) struct Journal {
    pub(super) shared: Arc<JournalShared>,
    /// For entries that have left memory.
    pub(super) reads: Queue,
    /// It is closed once the writer has let go of the folder.
    pub(super) failure: watch::Receiver<Option<FsError>>,
}

impl Journal {
    /// Waits until the next edits have disk space, or that has been tried. The writer reserves it
    /// ahead, so this seldom waits.
    pub async fn reserve_space(&self) {
        let room_made = {
            let mut state = self.shared.state.lock();
            if state.is_closed || state.room() >= HEADROOM {
                return;
            }
            state.wants_room = true;
            self.shared.room_made.notified()
        };
        self.shared.work_added.notify_one();
        room_made.await;
    }

    /// A failed write ends the journal, so nothing may be appended without this or a promise.
    pub fn check_room(&self, length: usize) -> FsResult<()> {
        self.shared.state.lock().check_room(length as u64)
    }

    /// Keeps room for an edit, so that a full disk refuses it before it takes effect.
    pub fn promise(&self, length: usize, priority: SpacePriority) -> FsResult<()> {
        let mut state = self.shared.state.lock();
        let margin = if priority == SpacePriority::Usual { MARGIN } else { 0 };
        state.check_room(length as u64 + margin)?;
        state.promised += length as u64;
        Ok(())
    }

    /// For edits that have been appended, or never will be.
    pub fn end_promises(&self, length: usize) {
        let mut state = self.shared.state.lock();
        state.promised = state.promised.saturating_sub(length as u64);
    }

    /// Why another member had better lead: its disk is full, or has been silent for `limit`.
    pub fn disk_fault(&self, limit: Duration) -> Option<String> {
        let state = self.shared.state.lock();
        if state.busy_since.is_some_and(|since| since.elapsed() >= limit) {
            return Some(format!("its disk has not answered for {limit:?}"));
        }
        state.lack_of_room.as_ref().filter(|_| state.room() < HEADROOM).map(FsError::to_string)
    }

    /// Has the writer tell `waiter` once it has dealt with what `change` adds.
    fn add(&self, waiter: Waiter, change: impl FnOnce(&mut Log, &mut NextBatch)) {
        let mut state = self.shared.state.lock();
        if state.is_closed {
            drop(state);
            waiter(Err(self.why_closed()));
            return;
        }
        let JournalState { log, next_batch, .. } = &mut *state;
        change(log, next_batch);
        next_batch.waiters.push(waiter);
        self.shared.work_added.notify_one();
    }

    /// The change is queued at once, and the future ends when it is synced.
    fn store<C: FnOnce(&mut Log, &mut NextBatch)>(
        &self,
        change: C,
    ) -> impl Future<Output = FsResult<()>> + use<C> {
        let (tell, outcome) = oneshot::channel();
        let waiter = move |synced| {
            // Its caller may have given up.
            let _ = tell.send(synced);
        };
        self.add(Box::new(waiter), change);
        async { outcome.await.unwrap_or_else(|_| Err(stopped())) }
    }

    /// The entries can be read at once, and `waiter` hears when they are synced.
    pub fn append(&self, entries: impl IntoIterator<Item = LogEntry>, waiter: Waiter) {
        self.add(waiter, |log, next_batch| {
            for entry in entries {
                next_batch.first_entry.get_or_insert(entry.id.index);
                Record::Entry(entry.clone()).encode_to(&mut next_batch.records);
                log.append(entry);
            }
        });
    }

    pub async fn save_vote(&self, vote: Vote) -> FsResult<()> {
        let change = |log: &mut Log, next_batch: &mut NextBatch| {
            log.vote = Some(vote);
            Record::Vote(vote).encode_to(&mut next_batch.records);
        };
        self.store(change).await
    }

    /// Nothing may be appended meanwhile.
    pub async fn truncate_after(&self, last: EntryId) -> FsResult<()> {
        // So that no batch has an entry along with the one that overrides it.
        self.flush().await?;
        let change = |log: &mut Log, next_batch: &mut NextBatch| {
            log.truncate_after(last);
            Record::Truncation(last).encode_to(&mut next_batch.records);
        };
        self.store(change).await
    }

    /// Waits until all that is queued is on disk.
    pub async fn flush(&self) -> FsResult<()> {
        self.store(|_, _| {}).await
    }

    /// The next batch records the commit, so that a start can apply the entries up to it at once.
    pub fn note_commit(&self, index: u64) {
        self.shared.state.lock().log.commit(index);
    }

    pub fn purge(&self, last: EntryId) {
        let runs = self.shared.state.lock().log.purge(last);
        self.reads.spawn(move || drop(runs));
    }

    /// Rolls to the next segment after what is queued. The future ends once its file has its name.
    pub(super) fn roll(&self, request: RollRequest) -> impl Future<Output = FsResult<()>> + use<> {
        self.store(move |_, next_batch| {
            debug_assert!(
                next_batch.roll.is_none(),
                "two rolls overlap, so the folder was not locked"
            );
            next_batch.roll = Some(request);
        })
    }

    /// The first entries that it has of `range`, or none. Unless there are no more, they make up at
    /// least one, and not much over `size` bytes.
    pub async fn read(&self, range: Range<u64>, size: usize) -> FsResult<Vec<LogEntry>> {
        let found = self.shared.state.lock().log.find(range, size);
        match found {
            EntrySource::InMemory(entries) => Ok(entries),
            EntrySource::OnDisk(run, range) => {
                let read = self.reads.run(move || run.read(range)).await.flatten();
                Ok(up_to_size(read.map_err(|error| refusal("read its journal", &error))?, size))
            }
        }
    }

    pub fn vote(&self) -> Option<Vote> {
        self.shared.state.lock().log.vote
    }

    pub fn bounds(&self) -> LogBounds {
        let log = &self.shared.state.lock().log;
        LogBounds { purged: log.purged, last: log.last }
    }

    /// The first entry of the file that is being written.
    pub(super) fn first_of_file(&self) -> u64 {
        self.shared.state.lock().first
    }

    pub fn syncs(&self) -> u64 {
        self.shared.syncs.load(Ordering::Relaxed)
    }

    /// Whether it has failed because its file was deleted or replaced, with the entries in it.
    pub(super) fn is_displaced(&self) -> bool {
        self.shared.is_displaced.load(Ordering::Acquire)
    }

    pub fn failure(&self) -> Option<FsError> {
        self.failure.borrow().clone()
    }

    fn why_closed(&self) -> FsError {
        self.failure().unwrap_or_else(stopped)
    }

    pub async fn failed(&self) -> FsError {
        let _ = self.failure.clone().wait_for(Option::is_some).await;
        self.why_closed()
    }

    /// Has the writer end once it has written what is queued.
    pub(super) fn stop(&self) {
        self.shared.state.lock().is_closed = true;
        self.shared.work_added.notify_one();
    }

    /// Stops, and waits until the writer has let go of the folder.
    pub(super) async fn close(&self) {
        self.stop();
        let mut failure = self.failure.clone();
        while failure.changed().await.is_ok() {}
    }
}
