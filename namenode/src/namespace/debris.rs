//! The inodes and blocks of deleted trees that have yet to be freed.

use verbline_protocol::{Block, InodeId};

/// Whole lists, as deleted directories and files had them, so that none is copied. None is empty.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Debris {
    inodes: Vec<Vec<InodeId>>,
    blocks: Vec<Vec<Block>>,
}

fn pop_nested<T>(lists: &mut Vec<Vec<T>>) -> Option<T> {
    let item = lists.last_mut()?.pop();
    debug_assert!(item.is_some(), "the debris holds an empty list");
    lists.pop_if(|list| list.is_empty());
    item
}

impl Debris {
    pub fn of_tree(top: InodeId) -> Self {
        Self { inodes: vec![vec![top]], blocks: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.inodes.is_empty() && self.blocks.is_empty()
    }

    pub fn has_inodes(&self) -> bool {
        !self.inodes.is_empty()
    }

    /// None of the `lists` may be empty.
    pub fn add_inodes(&mut self, lists: Vec<Vec<InodeId>>) {
        self.inodes.extend(lists);
    }

    pub fn add_blocks(&mut self, blocks: Vec<Block>) {
        if !blocks.is_empty() {
            self.blocks.push(blocks);
        }
    }

    pub fn add_all(&mut self, other: Self) {
        self.inodes.extend(other.inodes);
        self.blocks.extend(other.blocks);
    }

    pub fn pop_inode(&mut self) -> Option<InodeId> {
        pop_nested(&mut self.inodes)
    }

    pub fn pop_block(&mut self) -> Option<Block> {
        pop_nested(&mut self.blocks)
    }
}
