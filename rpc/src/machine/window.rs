//! The window of calls. The client keeps to it, and the server checks that by the same rule.
//!
//! A full window still lets in a few calls of each method that has next to none in flight. Long
//! polls thus never lock out a ping, or the call that would end them.

/// Each method is guaranteed `size / GUARANTEES` calls even in a full window, for up to this many
/// methods at once.
const GUARANTEES: usize = 64;

pub(super) struct CallWindow {
    size: usize,
    guarantee: usize,
    in_flight: usize,
    /// By the number that this end has given the method.
    in_flight_by_method: Vec<usize>,
}

impl CallWindow {
    pub fn new(size: usize) -> Self {
        let guarantee = (size / GUARANTEES).max(1);
        Self { size, guarantee, in_flight: 0, in_flight_by_method: Vec::new() }
    }

    /// The most calls that can be in flight, of all methods together.
    pub fn ceiling(&self) -> usize {
        self.size + GUARANTEES * self.guarantee
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    #[inline]
    pub fn has_room(&self, method: usize) -> bool {
        if self.in_flight < self.size {
            return true;
        }
        let own = self.in_flight_by_method.get(method).copied().unwrap_or(0);
        own < self.guarantee && self.in_flight < self.ceiling()
    }

    #[inline]
    pub fn enter(&mut self, method: usize) {
        debug_assert!(self.has_room(method), "a call enters only a window that has room");
        if method >= self.in_flight_by_method.len() {
            self.in_flight_by_method.resize(method + 1, 0);
        }
        self.in_flight_by_method[method] += 1;
        self.in_flight += 1;
    }

    #[inline]
    pub fn leave(&mut self, method: usize) {
        debug_assert!(self.in_flight_by_method[method] > 0, "only a call that has entered leaves");
        self.in_flight_by_method[method] -= 1;
        self.in_flight -= 1;
    }
}
