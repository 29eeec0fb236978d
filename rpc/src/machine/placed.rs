//! A part of a message that arrives in the application's own memory, in pieces of any order.

use std::collections::BTreeMap;

use crate::Bulk;
use crate::verbs::WriteClaim;

/// Both maps are by offset in the part. A stretch that is in neither is lent to a link.
pub(super) struct PlacedPart {
    empty: BTreeMap<usize, WriteClaim>,
    filled: BTreeMap<usize, WriteClaim>,
}

impl PlacedPart {
    pub fn new(claim: WriteClaim) -> Self {
        Self { empty: [(0, claim)].into(), filled: BTreeMap::new() }
    }

    /// How many stretches it keeps account of.
    pub fn stretches(&self) -> usize {
        self.empty.len() + self.filled.len()
    }

    /// `None` if some of those bytes have come, or are on their way.
    pub fn lend(&mut self, offset: usize, length: usize) -> Option<WriteClaim> {
        let (&start, stretch) = self.empty.range(..=offset).next_back()?;
        if offset + length > start + stretch.len() {
            return None;
        }
        let mut before = self.empty.remove(&start)?;
        let mut lent = before.split_off(offset - start);
        let after = lent.split_off(length);
        self.keep_empty(start, before);
        self.keep_empty(offset + length, after);
        Some(lent)
    }

    /// Takes back what was lent, of which the first `filled` bytes have been written.
    pub fn take_back(&mut self, offset: usize, mut lent: WriteClaim, filled: usize) {
        self.keep_empty(offset + filled, lent.split_off(filled));
        if lent.is_empty() {
            return;
        }
        let apart = match self.filled.range_mut(..offset).next_back() {
            Some((_, before)) => before.try_append(lent).err(),
            None => Some(lent),
        };
        self.filled.extend(apart.map(|stretch| (offset, stretch)));
    }

    fn keep_empty(&mut self, offset: usize, stretch: WriteClaim) {
        if !stretch.is_empty() {
            self.empty.insert(offset, stretch);
        }
    }

    /// `None` if what has been filled has a gap.
    pub fn finish(self) -> Option<Bulk> {
        let mut stretches = self.filled.into_values();
        let mut whole = stretches.next()?;
        stretches.try_for_each(|next| whole.try_append(next)).ok()?;
        Some(Bulk::from_claim(whole.downgrade()))
    }
}
