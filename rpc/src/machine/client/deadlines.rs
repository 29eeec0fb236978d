//! Finds the calls whose deadline has passed, with one timer for the whole connection.
//!
//! Most calls end long before their deadline. So only the deadlines of the next second are kept
//! in order, and the other calls are looked at once a second.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::machine::ids::CallId;

const LOOK_AHEAD: Duration = Duration::from_secs(1);

pub(super) struct Deadlines {
    /// Every deadline before the horizon.
    near: BTreeSet<(Instant, CallId)>,
    horizon: Instant,
}

impl Deadlines {
    pub fn new(now: Instant) -> Self {
        Self { near: BTreeSet::new(), horizon: now + LOOK_AHEAD }
    }

    /// Returns the time by which [`Self::look_ahead`] must be called for this call's sake.
    #[inline]
    pub fn add(&mut self, id: CallId, deadline: Instant) -> Instant {
        if deadline >= self.horizon {
            return self.horizon;
        }
        self.near.insert((deadline, id));
        deadline
    }

    #[inline]
    pub fn remove(&mut self, id: CallId, deadline: Instant) {
        if !self.near.is_empty() {
            self.near.remove(&(deadline, id));
        }
    }

    /// Moves the horizon on if `now` has reached it. `all` is every call that has a deadline.
    pub fn look_ahead(&mut self, now: Instant, all: impl Iterator<Item = (Instant, CallId)>) {
        if now >= self.horizon {
            self.horizon = now + LOOK_AHEAD;
            self.near.extend(all.filter(|(deadline, _)| *deadline < self.horizon));
        }
    }

    pub fn pop_expired(&mut self, now: Instant) -> Option<CallId> {
        self.near.first().filter(|(deadline, _)| *deadline <= now)?;
        self.near.pop_first().map(|(_, id)| id)
    }

    pub fn next_timeout(&self) -> Instant {
        self.near.first().map_or(self.horizon, |(deadline, _)| *deadline)
    }
}
