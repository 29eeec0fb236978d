//! The pieces that are under way on one rail in one direction, and which rail gets the next.

use std::collections::VecDeque;
use std::time::Duration;

use crate::memory::CHUNK_SIZE;

/// The bytes in flight on the fastest rail: at 100 Gbit/s, those of 330 µs.
const WINDOW: usize = 4 << 20;

/// In Mbit/s, as the ports state it.
#[derive(Clone, Copy)]
pub(super) struct RailRate {
    pub own: u64,
    /// Of the connection's fastest rail.
    pub fastest: u64,
}

/// Bounds the pieces under way, by their number and by their bytes.
pub(super) struct TransferWindow {
    /// Oldest first.
    pub lengths: VecDeque<usize>,
    pub bytes: usize,
    most_bytes: usize,
    /// The most pieces, which is the depth of the queues.
    pub depth: usize,
}

impl TransferWindow {
    pub fn new(depth: u16) -> Self {
        Self { lengths: VecDeque::new(), bytes: 0, most_bytes: WINDOW, depth: depth.into() }
    }

    /// Shrinks a slower rail's window to as much time as the fastest's, so that a value does not
    /// wait for its last pieces.
    pub fn scaled(self, rate: RailRate) -> Self {
        let most_bytes = (WINDOW as u64 * rate.own / rate.fastest) as usize;
        Self { most_bytes: most_bytes.max(CHUNK_SIZE), ..self }
    }

    pub fn has_room(&self, length: usize) -> bool {
        self.lengths.len() < self.depth && self.bytes + length <= self.most_bytes
    }

    pub fn push(&mut self, length: usize) {
        debug_assert!(self.has_room(length), "a piece waits until the window has room");
        self.bytes += length;
        self.lengths.push_back(length);
    }

    pub fn remove(&mut self, index: usize) -> Option<usize> {
        self.lengths.remove(index).inspect(|length| self.bytes -= length)
    }
}

/// What the choice of a rail goes by.
#[derive(Clone, Copy)]
pub(super) struct RailLoad<'a> {
    pub window: &'a TransferWindow,
    /// As its ports state it, in Mbit/s.
    pub rate: u64,
    /// Between equals, this gives less to a rail that is slower than it states.
    pub busy_so_far: Duration,
}

impl RailLoad<'_> {
    /// Until `bytes` more have arrived.
    fn nanoseconds_for(&self, bytes: usize) -> u64 {
        8000 * (self.window.bytes + bytes) as u64 / self.rate
    }
}

/// The numbers of the rails that should take a piece of `length` bytes now, the quickest first.
/// A rail is left out if this one piece would take it longer than all `queued` bytes would take the
/// best rail.
pub(super) fn rails_for<'a>(
    length: usize,
    queued: usize,
    loads: impl Iterator<Item = RailLoad<'a>> + Clone,
) -> Vec<u8> {
    let longest = loads.clone().map(|load| load.nanoseconds_for(queued)).min().unwrap_or(0);
    let mut rails: Vec<_> = (0..)
        .zip(loads)
        .filter(|(_, load)| load.window.has_room(length) && load.nanoseconds_for(length) <= longest)
        .collect();
    rails.sort_by_key(|(_, load)| (load.nanoseconds_for(length), load.busy_so_far));
    rails.into_iter().map(|(number, _)| number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends 200 pieces over rails with these stated and true rates, with at most `in_flight` under
    /// way, and returns the first rail's percentage.
    fn share(stated: [u64; 2], true_rates: [u64; 2], in_flight: usize) -> usize {
        let fastest = stated[0].max(stated[1]);
        let mut windows =
            stated.map(|own| TransferWindow::new(32).scaled(RailRate { own, fastest }));
        let mut busy = [Duration::ZERO; 2];
        // When each piece in flight arrives.
        let mut arrivals = [VecDeque::new(), VecDeque::new()];
        let mut now = Duration::ZERO;
        let mut counts = [0; 2];
        while counts[0] + counts[1] < 200 {
            let loads = (0..2).map(|rail| RailLoad {
                window: &windows[rail],
                rate: stated[rail],
                busy_so_far: busy[rail],
            });
            let queued = in_flight - arrivals[0].len() - arrivals[1].len();
            let rails = rails_for(CHUNK_SIZE, queued.max(1) * CHUNK_SIZE, loads);
            if let Some(rail) = rails.first().filter(|_| queued > 0).map(|&rail| usize::from(rail))
            {
                let time = Duration::from_micros(8 * CHUNK_SIZE as u64 / true_rates[rail]);
                windows[rail].push(CHUNK_SIZE);
                arrivals[rail].push_back(*arrivals[rail].back().unwrap_or(&now) + time);
                busy[rail] += time;
                counts[rail] += 1;
            } else {
                let first = |rail: usize| Some((*arrivals[rail].front()?, rail));
                let (time, rail) = (0..2).filter_map(first).min().unwrap();
                now = time;
                arrivals[rail].pop_front();
                windows[rail].remove(0);
            }
        }
        counts[0] / 2
    }

    #[test]
    fn equal_rails_carry_the_same_however_many_pieces_are_in_flight() {
        assert_eq!([1, 2, 3, 100].map(|pieces| share([100_000; 2], [100_000; 2], pieces)), [50; 4]);
    }

    #[test]
    fn a_slower_rail_carries_its_part_whether_or_not_it_states_its_rate() {
        let rates = [100_000, 25_000];
        for (stated, in_flight) in [(rates, 100), ([100_000; 2], 100), ([100_000; 2], 1)] {
            let share = share(stated, rates, in_flight);
            assert!((78..=82).contains(&share), "{stated:?}, {in_flight}: {share}");
        }
        assert_eq!(share(rates, rates, 1), 100);
    }

    #[test]
    fn a_much_slower_rail_is_used_only_where_it_delays_nothing() {
        let rates = [200_000, 10_000];
        assert_eq!([8, 100].map(|in_flight| share(rates, rates, in_flight)), [100, 95]);
    }
}
