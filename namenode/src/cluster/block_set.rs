//! A set of blocks. Their ids are close together, so each takes between a bit and two bytes.

use roaring::RoaringTreemap;
use verbline_protocol::BlockId;

#[derive(Clone, Default)]
pub(super) struct BlockSet(RoaringTreemap);

impl BlockSet {
    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, block: BlockId) -> bool {
        self.0.contains(block.0)
    }

    pub fn insert(&mut self, block: BlockId) {
        self.0.insert(block.0);
    }

    pub fn remove(&mut self, block: BlockId) {
        self.0.remove(block.0);
    }

    /// Far quicker than adding them one by one.
    pub fn add_all(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    pub fn pop_first(&mut self) -> Option<BlockId> {
        self.0.min().map(BlockId).inspect(|&first| self.remove(first))
    }

    /// Removes and returns the first `count`, or all if there are fewer.
    pub fn take(&mut self, count: usize) -> Vec<BlockId> {
        std::iter::from_fn(|| self.pop_first()).take(count).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = BlockId> {
        self.0.iter().map(BlockId)
    }
}

impl Extend<BlockId> for BlockSet {
    fn extend<I: IntoIterator<Item = BlockId>>(&mut self, blocks: I) {
        self.0.extend(blocks.into_iter().map(|block| block.0));
    }
}

impl FromIterator<BlockId> for BlockSet {
    fn from_iter<I: IntoIterator<Item = BlockId>>(blocks: I) -> Self {
        Self(blocks.into_iter().map(|block| block.0).collect())
    }
}
