//! One term as the leader: the edits that wait to be proposed, and the answers that wait for them.
//!
//! A leader applies an edit at once. Edits gather here while the entry before them is committed, so
//! many share each entry, and none can overtake another or leave a gap.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;
use verbline_protocol::{FsError, FsResult};

use super::refusals::Refusals;
use crate::entry::{Applied, Edits};
use crate::storage::stopped;

/// An entry takes no more edits once it has so many bytes.
const ENTRY_SIZE: usize = 256 << 10;

pub(crate) struct Leadership {
    pub term: u64,
    pub(super) since: Instant,
    pub(super) refusals: Mutex<Refusals>,
    /// It takes no changes while it hands over, so that it has none to take back.
    pub is_handing_over: AtomicBool,
    unproposed: Mutex<Unproposed>,
    edit_added: Notify,
    /// Rounds in which a majority is asked whether this member still leads.
    rounds_begun: AtomicU64,
    round_wanted: Notify,
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Unproposed {
    full: VecDeque<Edits>,
    encoded: Vec<u8>,
    last: u64,
    /// Who waits to hear of the entry that ends with each of these edits.
    boundaries: Vec<(u64, oneshot::Sender<Applied>)>,
}

#[derive(Default)]
struct Progress {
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
        let outcome = |progress: &Progress| {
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
        if unproposed.encoded.is_empty() {
            self.edit_added.notify_one();
        }
        unproposed.encoded.extend_from_slice(encoded);
        unproposed.last = index;
        if unproposed.encoded.len() >= ENTRY_SIZE {
            unproposed.end_entry();
        }
    }

    /// The edits to propose next, once the last ones are committed.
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

    /// Has an entry end with the latest edit, and tells of that entry once it is applied.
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

    /// A confirmation counts only if its round begins after this.
    pub(super) fn barrier(self: &Arc<Self>, edit: u64, needs_confirmation: bool) -> Barrier {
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

    pub fn confirm(&self, round: u64) {
        self.progress.send_modify(|progress| progress.confirmed_round = round);
    }

    pub fn trouble(&self) -> Option<FsError> {
        self.progress.borrow().trouble.clone()
    }

    pub(super) fn set_trouble(&self, trouble: Option<FsError>) {
        self.progress.send_if_modified(|progress| {
            std::mem::replace(&mut progress.trouble, trouble) != progress.trouble
        });
    }
}
