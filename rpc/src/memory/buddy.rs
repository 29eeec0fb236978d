//! A buddy allocator. It cuts chunks into extents of 32 KiB to 1 MiB, each size twice the last, and
//! joins neighbours again as they come back.

use std::collections::BTreeMap;

use crate::verbs::SlabPosition;

/// The largest extent. A slab, which is registered as one, has one or more chunks.
pub(crate) const CHUNK_SIZE: usize = 1 << 20;
const SMALLEST_EXTENT: usize = 32 << 10;
const CLASSES: usize = (CHUNK_SIZE / SMALLEST_EXTENT).ilog2() as usize + 1;

/// The size of the extent that holds `length` bytes.
pub(super) fn extent_size(length: usize) -> usize {
    length.next_power_of_two().max(SMALLEST_EXTENT)
}

fn class_of(size: usize) -> usize {
    (size / SMALLEST_EXTENT).ilog2() as usize
}

/// A stretch of a slab: a registered buffer, or in the tests a plain range.
pub(super) trait Extent: Sized {
    fn position(&self) -> SlabPosition;

    fn size(&self) -> usize;

    /// Keeps the first half, and returns the second.
    fn halve(&mut self) -> Self;

    /// Takes in the extent that follows it.
    fn join(&mut self, next: Self);
}

pub(super) struct BuddyAllocator<E> {
    /// By class, smallest first, and then by position.
    idle: [BTreeMap<SlabPosition, E>; CLASSES],
}

impl<E: Extent> BuddyAllocator<E> {
    pub fn new() -> Self {
        Self { idle: std::array::from_fn(|_| BTreeMap::new()) }
    }

    pub fn idle_chunks(&self) -> usize {
        self.idle[CLASSES - 1].len()
    }

    /// An extent for `length` bytes, cut from the smallest that is idle, so that chunks stay whole
    /// for as long as they can.
    pub fn take(&mut self, length: usize) -> Option<E> {
        let size = extent_size(length);
        let large_enough = self.idle.get_mut(class_of(size)..)?;
        let (_, mut extent) = large_enough.iter_mut().find_map(BTreeMap::pop_first)?;
        while extent.size() > size {
            self.insert(extent.halve());
        }
        Some(extent)
    }

    pub fn give_back(&mut self, mut extent: E) {
        while extent.size() < CHUNK_SIZE {
            let own = extent.position();
            let other = SlabPosition { offset: own.offset ^ extent.size(), ..own };
            let Some(mut buddy) = self.idle[class_of(extent.size())].remove(&other) else { break };
            if other.offset < own.offset {
                std::mem::swap(&mut extent, &mut buddy);
            }
            extent.join(buddy);
        }
        self.insert(extent);
    }

    /// All the `chunks` of the slab at `address`, if they are idle.
    pub fn take_slab(&mut self, address: usize, chunks: usize) -> Option<Vec<E>> {
        let idle = &mut self.idle[CLASSES - 1];
        let positions =
            || (0..chunks).map(|index| SlabPosition { slab: address, offset: index * CHUNK_SIZE });
        let is_idle = positions().all(|position| idle.contains_key(&position));
        is_idle.then(|| positions().filter_map(|position| idle.remove(&position)).collect())
    }

    fn insert(&mut self, extent: E) {
        debug_assert!(
            extent.size().is_power_of_two()
                && extent.position().offset.is_multiple_of(extent.size()),
            "an extent is aligned to its size, which is how its buddy is found"
        );
        self.idle[class_of(extent.size())].insert(extent.position(), extent);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    impl Extent for (usize, Range<usize>) {
        fn position(&self) -> SlabPosition {
            SlabPosition { slab: self.0, offset: self.1.start }
        }

        fn size(&self) -> usize {
            self.1.len()
        }

        fn halve(&mut self) -> Self {
            let middle = self.1.start + self.size() / 2;
            (self.0, middle..std::mem::replace(&mut self.1.end, middle))
        }

        fn join(&mut self, next: Self) {
            assert_eq!((self.0, self.1.end), (next.0, next.1.start));
            self.1.end = next.1.end;
        }
    }

    /// In one slab.
    fn chunks(count: usize) -> BuddyAllocator<(usize, Range<usize>)> {
        let mut allocator = BuddyAllocator::new();
        for index in 0..count {
            allocator.give_back((0, index * CHUNK_SIZE..(index + 1) * CHUNK_SIZE));
        }
        allocator
    }

    #[test]
    fn small_values_fill_one_chunk_before_they_touch_the_next() {
        let mut allocator = chunks(6);
        let held: Vec<_> = (0..160).map(|_| allocator.take(32 << 10).unwrap()).collect();
        assert_eq!((held.len(), allocator.idle_chunks()), (160, 1));
        assert!(allocator.take(CHUNK_SIZE + 1).is_none());
        assert!(allocator.take_slab(0, 6).is_none());
        held.into_iter().for_each(|extent| allocator.give_back(extent));
        assert_eq!((allocator.take_slab(0, 6).unwrap().len(), allocator.idle_chunks()), (6, 0));
    }

    #[test]
    fn extents_are_under_twice_their_value_never_overlap_and_join_up_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut allocator = chunks(4);
        let mut held: Vec<(usize, Range<usize>)> = Vec::new();
        for _ in 0..20_000 {
            let longest = SMALLEST_EXTENT << random.u8(..6);
            let length = random.usize(SMALLEST_EXTENT..=longest);
            if random.bool()
                && let Some(new) = allocator.take(length)
            {
                assert!((length..2 * length).contains(&new.size()));
                let overlaps = |(_, range): &(usize, Range<usize>)| {
                    range.start < new.1.end && new.1.start < range.end
                };
                assert!(!held.iter().any(overlaps));
                held.push(new);
            } else if !held.is_empty() {
                allocator.give_back(held.swap_remove(random.usize(..held.len())));
            }
        }
        held.into_iter().for_each(|extent| allocator.give_back(extent));
        assert_eq!(allocator.idle_chunks(), 4);
    }
}
