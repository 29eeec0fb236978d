//! Who holds which bytes of some memory: for each stretch, any number of readers or one writer.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Holders {
    Readers(usize),
    Writer,
}

const NOBODY: Holders = Holders::Readers(0);

/// Each entry holds from its offset up to the next, and differs from the one before it.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<usize, Holders>);

impl Claims {
    pub fn try_claim(&mut self, range: Range<usize>, access: Access) -> bool {
        if range.is_empty() {
            return true;
        }
        let admits = |holders: Holders| match access {
            Access::Read => holders != Holders::Writer,
            Access::Write => holders == NOBODY,
        };
        let is_free = admits(self.at(range.start))
            && self.0.range(range.clone()).all(|(_, &holders)| admits(holders));
        if is_free {
            self.change(range, |holders| match (access, holders) {
                (Access::Read, Holders::Readers(count)) => Holders::Readers(count + 1),
                _ => Holders::Writer,
            });
        }
        is_free
    }

    /// Ends a claim, or any part of one.
    pub fn release(&mut self, range: Range<usize>) {
        self.change(range, |holders| match holders {
            Holders::Readers(count) => Holders::Readers(count - 1),
            Holders::Writer => NOBODY,
        });
    }

    /// Turns the writer into a reader.
    pub fn downgrade(&mut self, range: Range<usize>) {
        self.change(range, |holders| {
            debug_assert_eq!(holders, Holders::Writer, "only a write claim is downgraded");
            Holders::Readers(1)
        });
    }

    fn at(&self, offset: usize) -> Holders {
        self.0.range(..=offset).next_back().map_or(NOBODY, |(_, &holders)| holders)
    }

    fn change(&mut self, range: Range<usize>, change: impl Fn(Holders) -> Holders) {
        if range.is_empty() {
            return;
        }
        let edges = [range.start, range.end];
        for edge in edges {
            self.0.insert(edge, self.at(edge));
        }
        for (_, holders) in self.0.range_mut(range) {
            *holders = change(*holders);
        }
        for edge in edges {
            let before = edge.checked_sub(1).map_or(NOBODY, |before| self.at(before));
            if before == self.at(edge) {
                self.0.remove(&edge);
            }
        }
    }
}

#[test]
fn claims_agree_with_a_list_of_ranges_and_leave_nothing_behind() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut claims = Claims::default();
    let mut held: Vec<(Range<usize>, Access)> = Vec::new();
    let mut refusals = 0;
    for _ in 0..50_000 {
        let start = random.usize(..60);
        let range = start..start + random.usize(..12);
        let access = if random.bool() { Access::Read } else { Access::Write };
        let conflicts = held.iter().any(|(other, held)| {
            other.start.max(range.start) < other.end.min(range.end)
                && (*held, access) != (Access::Read, Access::Read)
        });
        assert_eq!(claims.try_claim(range.clone(), access), !conflicts);
        refusals += usize::from(conflicts);
        held.extend((!conflicts).then_some((range, access)));
        if held.is_empty() || random.u8(..3) == 0 {
            continue;
        }
        let (range, access) = held.swap_remove(random.usize(..held.len()));
        let middle = random.usize(range.start..=range.end);
        claims.release(range.start..middle);
        if random.bool() {
            claims.release(middle..range.end);
        } else {
            if access == Access::Write {
                claims.downgrade(middle..range.end);
            }
            held.push((middle..range.end, Access::Read));
        }
    }
    held.into_iter().for_each(|(range, _)| claims.release(range));
    assert!(claims.0.is_empty() && refusals > 5000, "{refusals}");
}
