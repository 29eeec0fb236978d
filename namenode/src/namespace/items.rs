//! The items that an image is made of. They change by the same rules as edits.

use prost::{Message, Oneof};
use verbline_protocol::{Block, BlockId, GenerationStamp, JournalPosition};

use crate::edit::{StoredRevocation, StoredUuid};
use crate::host_lists::HostLists;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Item {
    #[prost(oneof = "ItemKind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9")]
    pub(super) kind: Option<ItemKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum ItemKind {
    #[prost(message, tag = 1)]
    EpochEnd(StoredPosition),
    /// The name of a user or a group. They are numbered from 0, in the order of their items.
    #[prost(string, tag = 2)]
    Principal(String),
    #[prost(message, tag = 3)]
    Inode(StoredInode),
    /// The next block of the file that the latest inode is.
    #[prost(message, tag = 4)]
    Block(StoredBlock),
    #[prost(message, tag = 5)]
    Writer(StoredWriter),
    #[prost(message, tag = 6)]
    Replies(StoredReplies),
    #[prost(message, tag = 7)]
    Trailer(Trailer),
    #[prost(message, tag = 8)]
    Revocation(StoredRevocation),
    #[prost(message, tag = 9)]
    Hosts(HostLists),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct StoredPosition {
    #[prost(uint64, tag = 1)]
    pub(super) epoch: u64,
    #[prost(uint64, tag = 2)]
    pub(super) index: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredInode {
    #[prost(uint64, tag = 1)]
    pub(super) id: u64,
    #[prost(uint64, tag = 2)]
    pub(super) parent: u64,
    #[prost(string, tag = 3)]
    pub(super) name: String,
    #[prost(uint32, tag = 4)]
    pub(super) owner: u32,
    #[prost(uint32, tag = 5)]
    pub(super) group: u32,
    #[prost(uint32, tag = 6)]
    pub(super) mode: u32,
    #[prost(uint64, tag = 7)]
    pub(super) modified_ms: u64,
    #[prost(uint64, tag = 8)]
    pub(super) accessed_ms: u64,
    #[prost(message, optional, tag = 9)]
    pub(super) file: Option<StoredFile>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct StoredFile {
    #[prost(uint32, tag = 1)]
    pub(super) replication: u32,
    #[prost(uint64, tag = 2)]
    pub(super) block_size: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct StoredBlock {
    #[prost(uint64, tag = 1)]
    pub(super) id: u64,
    #[prost(uint64, tag = 2)]
    pub(super) stamp: u64,
    #[prost(uint64, tag = 3)]
    pub(super) length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredWriter {
    #[prost(uint64, tag = 1)]
    pub(super) file: u64,
    #[prost(string, tag = 2)]
    pub(super) holder: String,
    #[prost(message, optional, tag = 3)]
    pub(super) pending: Option<StoredBlock>,
    #[prost(message, repeated, tag = 4)]
    pub(super) pipeline: Vec<StoredUuid>,
    #[prost(uint64, optional, tag = 5)]
    pub(super) recovery: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredReplies {
    #[prost(uint64, tag = 1)]
    pub(super) period_end_ms: u64,
    #[prost(message, required, tag = 2)]
    pub(super) client: StoredUuid,
    #[prost(uint64, repeated, tag = 3)]
    pub(super) calls: Vec<u64>,
    #[prost(uint64, repeated, tag = 4)]
    pub(super) inodes: Vec<u64>,
}

/// An image without this is cut short.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Trailer {
    #[prost(uint64, tag = 1)]
    pub(super) last_inode: u64,
    #[prost(uint64, tag = 2)]
    pub(super) last_block: u64,
    #[prost(uint64, tag = 3)]
    pub(super) last_stamp: u64,
    #[prost(message, required, tag = 4)]
    pub(super) disowned: StoredPosition,
    #[prost(bool, tag = 5)]
    pub(super) is_in_safe_mode: bool,
}

impl From<JournalPosition> for StoredPosition {
    fn from(JournalPosition { epoch, index }: JournalPosition) -> Self {
        Self { epoch, index }
    }
}

impl From<StoredPosition> for JournalPosition {
    fn from(StoredPosition { epoch, index }: StoredPosition) -> Self {
        Self { epoch, index }
    }
}

impl From<Block> for StoredBlock {
    fn from(block: Block) -> Self {
        Self { id: block.id.0, stamp: block.stamp.0, length: block.length }
    }
}

impl From<StoredBlock> for Block {
    fn from(block: StoredBlock) -> Self {
        Self { id: BlockId(block.id), stamp: GenerationStamp(block.stamp), length: block.length }
    }
}
