//! What calls and streams both act on: the messages under way, the tasks to wake, and the time.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::inbox::Inbox;
use super::outbox::Outbox;
use super::terms::{Agreement, Terms};
use crate::stats::Counters;

/// The part of a machine that it lends to its role and its streams.
pub(crate) struct Exchange {
    pub(super) outbox: Outbox,
    pub(super) inbox: Inbox,
    pub(super) agreement: Agreement,
    pub(super) counters: Arc<Counters>,
    /// Whoever drives the machine wakes these, once it holds no lock.
    pub(super) wakers: Vec<Waker>,
    /// The latest time that the machine has been told.
    pub(super) now: Instant,
    /// When the machine must next be told the time.
    pub(super) timeout: Instant,
    /// Whether `timeout` has changed since the driver last asked for it.
    pub(super) timeout_has_moved: bool,
}

impl Exchange {
    pub(super) fn new(terms: &Terms, now: Instant) -> Self {
        Self {
            outbox: Outbox::new(terms),
            inbox: Inbox::default(),
            agreement: terms.agreement,
            counters: Arc::clone(&terms.counters),
            wakers: Vec::new(),
            now,
            timeout: now,
            timeout_has_moved: true,
        }
    }

    #[inline]
    pub(super) fn wake(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.wakers.push(waker);
        }
    }

    /// Asks for a timeout no later than `time`. After any timeout, each part must ask again.
    #[inline]
    pub(super) fn time_out_by(&mut self, time: Instant) {
        if time < self.timeout {
            self.timeout = time;
            self.timeout_has_moved = true;
        }
    }
}

/// Stores `waker`, without a clone if it is there already.
#[inline]
pub(super) fn store_waker(slot: &mut Option<Waker>, waker: &Waker) {
    match slot {
        Some(stored) => stored.clone_from(waker),
        None => *slot = Some(waker.clone()),
    }
}
