//! Admits calls into the server's two windows, of calls and of bytes, and queues those that do not
//! fit yet.

use std::collections::{BTreeMap, BTreeSet};

use crate::machine::ids::CallId;
use crate::machine::terms::Agreement;
use crate::machine::window::CallWindow;

/// What one call takes: a slot in the window of calls, under its method's number, and bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct CallCost {
    pub method: usize,
    pub bytes: usize,
}

/// A call gets its bytes first, so that large calls that wait hold none of the slots that small
/// ones need. Ids count up, so each queue is first come, first served.
pub(super) struct Admission {
    window: CallWindow,
    free_bytes: usize,
    waiting_for_bytes: BTreeMap<CallId, CallCost>,
    /// By method. No set is empty.
    waiting_for_a_slot: BTreeMap<usize, BTreeSet<CallId>>,
}

impl Admission {
    pub fn new(agreement: Agreement) -> Self {
        Self {
            window: CallWindow::new(agreement.calls),
            free_bytes: agreement.message_size,
            waiting_for_bytes: BTreeMap::new(),
            waiting_for_a_slot: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.window.in_flight()
    }

    #[inline]
    pub fn has_waiting(&self) -> bool {
        !(self.waiting_for_bytes.is_empty() && self.waiting_for_a_slot.is_empty())
    }

    /// Takes room for a call, if there is some and no other call waits.
    #[inline]
    pub fn try_enter(&mut self, cost: CallCost) -> bool {
        let fits = !self.has_waiting()
            && cost.bytes <= self.free_bytes
            && self.window.has_room(cost.method);
        if fits {
            self.free_bytes -= cost.bytes;
            self.window.enter(cost.method);
        }
        fits
    }

    #[inline]
    pub fn leave(&mut self, cost: CallCost) {
        self.free_bytes += cost.bytes;
        self.window.leave(cost.method);
    }

    pub fn wait(&mut self, id: CallId, cost: CallCost) {
        if cost.bytes > 0 {
            self.waiting_for_bytes.insert(id, cost);
        } else {
            self.waiting_for_a_slot.entry(cost.method).or_default().insert(id);
        }
    }

    pub fn stop_waiting(&mut self, id: CallId, cost: CallCost) {
        if self.waiting_for_bytes.remove(&id).is_none() {
            // It waits for a slot, so it has its bytes already.
            self.free_bytes += cost.bytes;
            self.leave_queue(id, cost.method);
        }
    }

    fn leave_queue(&mut self, id: CallId, method: usize) {
        if let Some(queue) = self.waiting_for_a_slot.get_mut(&method)
            && queue.remove(&id)
            && queue.is_empty()
        {
            self.waiting_for_a_slot.remove(&method);
        }
    }

    /// Takes room for the oldest waiting call that fits now.
    pub fn admit_next(&mut self) -> Option<CallId> {
        debug_assert!(
            self.waiting_for_a_slot.values().all(|queue| !queue.is_empty()),
            "an empty queue is removed, or `has_waiting` would stay true"
        );
        while let Some(first) = self.waiting_for_bytes.first_entry()
            && first.get().bytes <= self.free_bytes
        {
            let (id, cost) = first.remove_entry();
            self.free_bytes -= cost.bytes;
            self.waiting_for_a_slot.entry(cost.method).or_default().insert(id);
        }
        let (id, method) = self
            .waiting_for_a_slot
            .iter()
            .filter(|(method, _)| self.window.has_room(**method))
            .filter_map(|(method, queue)| Some((*queue.first()?, *method)))
            .min()?;
        self.leave_queue(id, method);
        self.window.enter(method);
        Some(id)
    }
}
