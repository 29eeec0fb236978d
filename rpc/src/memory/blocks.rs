//! Cuts chunks into blocks of 32 KiB to 1 MiB, each size twice the last, and joins neighbours
//! again as they come back: a buddy allocator.

use std::collections::BTreeMap;

/// The largest block. A slab, which is registered as one, has one or more chunks.
pub(crate) const CHUNK_SIZE: usize = 1 << 20;
const SMALLEST_BLOCK: usize = 32 << 10;
const CLASSES: usize = (CHUNK_SIZE / SMALLEST_BLOCK).ilog2() as usize + 1;

/// The size of the block that holds `length` bytes.
pub(super) fn block_size(length: usize) -> usize {
    length.next_power_of_two().max(SMALLEST_BLOCK)
}

fn class_of(size: usize) -> usize {
    (size / SMALLEST_BLOCK).ilog2() as usize
}

pub(super) trait Block: Sized {
    /// Its slab's address, and its own offset there.
    fn position(&self) -> (usize, usize);

    fn size(&self) -> usize;

    /// Keeps the first half, and returns the second.
    fn halve(&mut self) -> Self;

    /// Takes in the block that follows it.
    fn join(&mut self, next: Self);
}

pub(super) struct Blocks<B> {
    /// By class, smallest first, and then by position.
    idle: [BTreeMap<(usize, usize), B>; CLASSES],
}

impl<B: Block> Blocks<B> {
    pub fn new() -> Self {
        Self { idle: std::array::from_fn(|_| BTreeMap::new()) }
    }

    pub fn idle_chunks(&self) -> usize {
        self.idle[CLASSES - 1].len()
    }

    /// A block for `length` bytes, cut from the smallest that is idle, so that chunks stay whole
    /// for as long as they can.
    pub fn take(&mut self, length: usize) -> Option<B> {
        let size = block_size(length);
        let large_enough = self.idle.get_mut(class_of(size)..)?;
        let (_, mut block) = large_enough.iter_mut().find_map(BTreeMap::pop_first)?;
        while block.size() > size {
            self.insert(block.halve());
        }
        Some(block)
    }

    pub fn give_back(&mut self, mut block: B) {
        while block.size() < CHUNK_SIZE {
            let (slab, offset) = block.position();
            let buddy_offset = offset ^ block.size();
            let Some(mut buddy) = self.idle[class_of(block.size())].remove(&(slab, buddy_offset))
            else {
                break;
            };
            if buddy_offset < offset {
                std::mem::swap(&mut block, &mut buddy);
            }
            block.join(buddy);
        }
        self.insert(block);
    }

    /// All the `chunks` of the slab at `address`, if they are idle.
    pub fn take_slab(&mut self, address: usize, chunks: usize) -> Option<Vec<B>> {
        let idle = &mut self.idle[CLASSES - 1];
        let positions = || (0..chunks).map(|index| (address, index * CHUNK_SIZE));
        let is_idle = positions().all(|position| idle.contains_key(&position));
        is_idle.then(|| positions().filter_map(|position| idle.remove(&position)).collect())
    }

    fn insert(&mut self, block: B) {
        self.idle[class_of(block.size())].insert(block.position(), block);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    impl Block for (usize, Range<usize>) {
        fn position(&self) -> (usize, usize) {
            (self.0, self.1.start)
        }

        fn size(&self) -> usize {
            self.1.len()
        }

        fn halve(&mut self) -> Self {
            let middle = self.1.start + self.size() / 2;
            (self.0, middle..std::mem::replace(&mut self.1.end, middle))
        }

        fn join(&mut self, next: Self) {
            assert_eq!((self.0, self.1.end), next.position());
            self.1.end = next.1.end;
        }
    }

    /// In one slab.
    fn chunks(count: usize) -> Blocks<(usize, Range<usize>)> {
        let mut blocks = Blocks::new();
        for index in 0..count {
            blocks.give_back((0, index * CHUNK_SIZE..(index + 1) * CHUNK_SIZE));
        }
        blocks
    }

    #[test]
    fn small_values_fill_one_chunk_before_they_touch_the_next() {
        let mut blocks = chunks(6);
        let held: Vec<_> = (0..160).map(|_| blocks.take(32 << 10).unwrap()).collect();
        assert_eq!((held.len(), blocks.idle_chunks()), (160, 1));
        assert!(blocks.take(CHUNK_SIZE + 1).is_none());
        assert!(blocks.take_slab(0, 6).is_none());
        held.into_iter().for_each(|block| blocks.give_back(block));
        assert_eq!((blocks.take_slab(0, 6).unwrap().len(), blocks.idle_chunks()), (6, 0));
    }

    #[test]
    fn blocks_are_under_twice_their_value_never_overlap_and_join_up_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut blocks = chunks(4);
        let mut held: Vec<(usize, Range<usize>)> = Vec::new();
        for _ in 0..20_000 {
            let longest = SMALLEST_BLOCK << random.u8(..6);
            let length = random.usize(SMALLEST_BLOCK..=longest);
            if random.bool()
                && let Some(new) = blocks.take(length)
            {
                assert!((length..2 * length).contains(&new.size()));
                let overlaps = |(_, range): &(usize, Range<usize>)| {
                    range.start < new.1.end && new.1.start < range.end
                };
                assert!(!held.iter().any(overlaps));
                held.push(new);
            } else if !held.is_empty() {
                blocks.give_back(held.swap_remove(random.usize(..held.len())));
            }
        }
        held.into_iter().for_each(|block| blocks.give_back(block));
        assert_eq!(blocks.idle_chunks(), 4);
    }
}
