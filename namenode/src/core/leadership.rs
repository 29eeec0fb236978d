//! One term as the leader: the edits that wait to be proposed, and the answers that wait for them.
//! docs/replication.md has the argument.
//!
//! # Contract
//!
//! A leader applies an edit before it is committed. So its namespace may show what a crash would
//! lose, and, if it has been deposed unawares, may lack what another leader has done. A [`Barrier`]
//! keeps both from callers: **an answer that has passed one shows only committed edits, and lacks
//! none that was acknowledged before its call came.**
//!
//! Whoever answers a call must do this, as `Core::read` and `Core::write` do:
//!
//! 1. Under the state's lock, compute the answer, and give each edit that it has applied to
//!    [`Leadership::add_edit`]. The lock keeps them in order.
//! 2. Under the same hold of the lock, take a barrier for the namespace's last edit. If the call
//!    has made an edit, its commit proves the lead. If not, the barrier also needs a *round*, in
//!    which a majority confirms the lead. That must begin after the answer was computed, since an
//!    earlier one says nothing of an election in between. A group of one needs none.
//! 3. Release the lock, and answer only once [`Barrier::pass`] has succeeded.
//!
//! The term's tasks, in `group/leading.rs`, must do this:
//!
//! - One takes [`Leadership::next_edits`], and has each entry committed before it takes the next.
//!   So the log has no gap, and the edits that gather meanwhile share an entry and a sync.
//! - One calls [`Leadership::begin_round`], asks a majority, and calls
//!   [`Leadership::confirm_round`]. All answers that wait share that round.
//!
//! A barrier fails while the leadership has *trouble*: for good once the term has ended, and for as
//! long as a majority is silent. The edits of such a call may still be committed, so its client
//! retries with the same request id.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;
use verbline_protocol::{FsError, FsResult};

use super::refusals::Refusals;
use crate::log_entry::{Applied, Edits};
use crate::storage::stopped;

/// An entry takes no more edits once it has so many bytes.
const ENTRY_SIZE: usize = 256 << 10;

pub(crate) struct Leadership {
    pub term: u64,
    pub(super) since: Instant,
    pub(super) refusals: Mutex<Refusals>,
    /// A leader takes no changes while it hands over, so that it has none to take back.
    pub is_handing_over: AtomicBool,
    unproposed: Mutex<Unproposed>,
    edit_added: Notify,
    /// Rounds in which a majority is asked whether this member still leads.
    rounds_begun: AtomicU64,
    round_wanted: Notify,
    progress: watch::Sender<CommitProgress>,
}

#[derive(Default)]
struct Unproposed {
    /// Entries that take no more edits, oldest first.
    full: VecDeque<Edits>,
    /// The edits of the entry after those.
    encoded: Vec<u8>,
    /// The index of the term's latest edit, or 0 before its first.
    last: u64,
    /// Snapshots that wait for the entry that ends with their last edit, each with that index.
    boundaries: Vec<(u64, oneshot::Sender<Applied>)>,
}

#[derive(Default)]
struct CommitProgress {
    committed_edit: u64,
    confirmed_round: u64,
    /// Why answers had better not wait: the lead has ended, or a majority is silent.
    trouble: Option<FsError>,
}

/// What one answer waits for.
#[must_use]
pub(super) struct Barrier(Option<Awaited>);

struct Awaited {
    leadership: Arc<Leadership>,
    edit: u64,
    round: u64,
}

impl Barrier {
    pub const NONE: Self = Self(None);

    pub async fn pass(self) -> FsResult<()> {
        let Some(Awaited { leadership, edit, round }) = self.0 else { return Ok(()) };
        let outcome = |progress: &CommitProgress| {
            let has_come = progress.committed_edit >= edit && progress.confirmed_round >= round;
            if has_come { Some(Ok(())) } else { progress.trouble.clone().map(Err) }
        };
        let mut progress = leadership.progress.subscribe();
        let reached = progress.wait_for(|progress| outcome(progress).is_some()).await;
        reached.ok().and_then(|progress| outcome(&progress)).unwrap_or_else(|| Err(stopped()))
    }
}

impl Unproposed {
    fn end_entry(&mut self) {
        if !self.encoded.is_empty() {
            let encoded = std::mem::take(&mut self.encoded).into();
            self.full.push_back(Edits { last: self.last, encoded });
        }
    }
}

impl Leadership {
    pub(super) fn new(term: u64) -> Self {
        Self {
            term,
            since: Instant::now(),
            refusals: Mutex::default(),
            is_handing_over: AtomicBool::new(false),
            unproposed: Mutex::default(),
            edit_added: Notify::new(),
            rounds_begun: AtomicU64::new(0),
            round_wanted: Notify::new(),
            progress: watch::Sender::default(),
        }
    }

    pub(super) fn add_edit(&self, index: u64, encoded: &[u8]) {
        let mut unproposed = self.unproposed.lock();
        debug_assert!(
            unproposed.last == 0 || index == unproposed.last + 1,
            "edit {index} would leave a gap in the log"
        );
        if unproposed.encoded.is_empty() {
            self.edit_added.notify_one();
        }
        unproposed.encoded.extend_from_slice(encoded);
        unproposed.last = index;
        if unproposed.encoded.len() >= ENTRY_SIZE {
            unproposed.end_entry();
        }
    }

    /// Waits for edits, and takes those of one entry. The entry before must be committed.
    pub async fn next_edits(&self) -> Edits {
        loop {
            {
                let mut unproposed = self.unproposed.lock();
                if unproposed.full.is_empty() {
                    unproposed.end_entry();
                }
                if let Some(edits) = unproposed.full.pop_front() {
                    return edits;
                }
            }
            self.edit_added.notified().await;
        }
    }

    /// Ends the current entry at the latest edit. The receiver hears when that entry is applied.
    pub(super) fn mark_boundary(&self) -> oneshot::Receiver<Applied> {
        let (tell, applied) = oneshot::channel();
        let mut unproposed = self.unproposed.lock();
        unproposed.end_entry();
        let last = unproposed.last;
        unproposed.boundaries.retain(|(_, earlier)| !earlier.is_closed());
        unproposed.boundaries.push((last, tell));
        applied
    }

    pub(super) fn note_applied(&self, applied: &Applied) {
        let is_reached = |(last, _): &mut (u64, _)| *last == applied.last_edit;
        for (_, tell) in self.unproposed.lock().boundaries.extract_if(.., is_reached) {
            // The checkpoint may have been given up.
            let _ = tell.send(applied.clone());
        }
        self.progress.send_modify(|progress| progress.committed_edit = applied.last_edit);
    }

    /// For an answer that may show the edits up to `edit`. If it `needs_confirmation`, this asks
    /// for a round, which begins after now.
    pub(super) fn request_barrier(
        self: &Arc<Self>,
        edit: u64,
        needs_confirmation: bool,
    ) -> Barrier {
        let mut round = 0;
        if needs_confirmation {
            round = self.rounds_begun.load(Ordering::SeqCst) + 1;
            self.round_wanted.notify_one();
        }
        Barrier(Some(Awaited { leadership: Arc::clone(self), edit, round }))
    }

    /// Waits until an answer needs a round, and returns its number.
    pub async fn begin_round(&self) -> u64 {
        self.round_wanted.notified().await;
        self.rounds_begun.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub fn confirm_round(&self, round: u64) {
        debug_assert_eq!(round, self.rounds_begun.load(Ordering::SeqCst), "two rounds overlap");
        self.progress.send_modify(|progress| progress.confirmed_round = round);
    }

    pub fn trouble(&self) -> Option<FsError> {
        self.progress.borrow().trouble.clone()
    }

    pub(super) fn set_trouble(&self, trouble: Option<FsError>) {
        self.progress.send_if_modified(|progress| {
            let has_changed = progress.trouble != trouble;
            progress.trouble = trouble;
            has_changed
        });
    }
}
