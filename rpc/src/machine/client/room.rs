//! The room that the server has granted, in calls and in bytes, and the calls that wait for it.

use std::collections::{BTreeMap, BTreeSet};

use crate::machine::ids::CallId;
use crate::machine::terms::Agreement;
use crate::machine::window::Window;

/// What one call takes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    pub method: usize,
    pub bytes: usize,
}

/// A call gets its bytes first, so that large calls that wait hold none of the places that small
/// ones need. Ids count up, so each line is first come, first served.
pub(super) struct Room {
    window: Window,
    free_bytes: usize,
    waiting_for_bytes: BTreeMap<CallId, Claim>,
    /// By method. No set is empty.
    waiting_for_a_place: BTreeMap<usize, BTreeSet<CallId>>,
}

impl Room {
    pub fn new(agreement: Agreement) -> Self {
        Self {
            window: Window::new(agreement.calls),
            free_bytes: agreement.message_size,
            waiting_for_bytes: BTreeMap::new(),
            waiting_for_a_place: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.window.in_flight()
    }

    #[inline]
    pub fn has_waiting(&self) -> bool {
        !(self.waiting_for_bytes.is_empty() && self.waiting_for_a_place.is_empty())
    }

    /// Takes room for a call, if there is some and no other call waits.
    #[inline]
    pub fn try_enter(&mut self, claim: Claim) -> bool {
        let fits = !self.has_waiting()
            && claim.bytes <= self.free_bytes
            && self.window.has_room(claim.method);
        if fits {
            self.free_bytes -= claim.bytes;
            self.window.enter(claim.method);
        }
        fits
    }

    #[inline]
    pub fn leave(&mut self, claim: Claim) {
        self.free_bytes += claim.bytes;
        self.window.leave(claim.method);
    }

    pub fn wait(&mut self, id: CallId, claim: Claim) {
        if claim.bytes > 0 {
            self.waiting_for_bytes.insert(id, claim);
        } else {
            self.waiting_for_a_place.entry(claim.method).or_default().insert(id);
        }
    }

    pub fn stop_waiting(&mut self, id: CallId, claim: Claim) {
        if self.waiting_for_bytes.remove(&id).is_none() {
            self.free_bytes += claim.bytes;
            self.leave_line(id, claim.method);
        }
    }

    fn leave_line(&mut self, id: CallId, method: usize) {
        if let Some(line) = self.waiting_for_a_place.get_mut(&method)
            && line.remove(&id)
            && line.is_empty()
        {
            self.waiting_for_a_place.remove(&method);
        }
    }

    /// Takes room for the oldest waiting call that fits now.
    pub fn admit_next(&mut self) -> Option<CallId> {
        while let Some(first) = self.waiting_for_bytes.first_entry()
            && first.get().bytes <= self.free_bytes
        {
            let (id, claim) = first.remove_entry();
            self.free_bytes -= claim.bytes;
            self.waiting_for_a_place.entry(claim.method).or_default().insert(id);
        }
        let (id, method) = self
            .waiting_for_a_place
            .iter()
            .filter(|(method, _)| self.window.has_room(**method))
            .filter_map(|(method, line)| Some((*line.first()?, *method)))
            .min()?;
        self.leave_line(id, method);
        self.window.enter(method);
        Some(id)
    }
}
