//! Files and directories, by their ids.

use compact_str::CompactString;
use verbline_protocol::{Block, InodeId};

use crate::id_table::IdTable;

/// Keeps one file's list of blocks, and the time to walk it, bounded.
pub(super) const MAX_BLOCKS_PER_FILE: usize = 1 << 20;

/// A user or a group, by its place in the namespace's list of names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Principal(pub u32);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Inode {
    /// The root is its own parent.
    pub parent: InodeId,
    pub name: CompactString,
    pub owner: Principal,
    pub group: Principal,
    pub mode: u16,
    pub modified_ms: u64,
    pub accessed_ms: u64,
    /// `None` for a directory.
    pub file: Option<File>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct File {
    pub replication: u16,
    pub block_size: u64,
    /// The blocks whose lengths are fixed.
    pub blocks: Vec<Block>,
}

pub(super) type Inodes = IdTable<InodeId, Inode>;

impl Inodes {
    pub(super) fn name(&self, id: InodeId) -> &str {
        self.get(id).map_or("", |inode| &inode.name)
    }
}
