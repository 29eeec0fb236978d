//! The identifiers of files, blocks, datanodes, requests and positions in the journal.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($inner:ty) = $shown:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, $shown, self.0)
            }
        }
    )*};
}

ids! {
    /// A file or directory, for as long as it exists and wherever it is moved.
    InodeId(u64) = "inode {}";
    /// A block; never used again.
    BlockId(u64) = "blk_{}";
    /// A block's generation stamp, which tells an outdated replica from a current one.
    GenerationStamp(u64) = "{}";
    /// A datanode, by the UUID stored in its folder.
    DatanodeId(Uuid) = "{}";
    /// One run of a datanode's process, which tells a restart from a copy of its folder.
    RunId(Uuid) = "{}";
    /// A cluster, by the UUID that was chosen when its namenode was formatted.
    ClusterId(Uuid) = "{}";
}

/// One version of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Which block.
    pub id: BlockId,
    /// Its generation stamp.
    pub stamp: GenerationStamp,
    /// Its own length, which may be under the file's block size anywhere in the file.
    pub length: u64,
}

impl Block {
    /// Whether a namenode could have issued it. A namenode moves its counters past the ids and
    /// stamps that datanodes report, so the limits keep those far from overflow.
    pub fn is_possible(&self) -> bool {
        [self.id.0, self.stamp.0].iter().all(|value| (1..1 << 62).contains(value))
    }
}

/// A place in the namenode's journal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JournalPosition {
    /// The clock's milliseconds when a namenode began to lead, or more than any earlier epoch.
    pub epoch: u64,
    /// Counts edits from 1, across epochs.
    pub index: u64,
}

impl JournalPosition {
    /// Whether a namenode could have reached it. See [`Block::is_possible`].
    pub fn is_possible(&self) -> bool {
        self.epoch < 1 << 51
    }
}

impl fmt::Display for JournalPosition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "edit {} of epoch {}", self.index, self.epoch)
    }
}

/// Identifies a change, so that a retry of it takes effect once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId {
    /// Random for each client.
    pub client: Uuid,
    /// Counts that client's changes.
    pub call: u64,
}

/// The datanode that a call is meant for. An address can pass to another datanode, or to another
/// cluster, so each call about a replica names both, and any other datanode refuses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressee {
    /// Its cluster.
    pub cluster: ClusterId,
    /// Its stored UUID.
    pub datanode: DatanodeId,
}

/// A datanode, and how to reach it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatanodeAddress {
    /// Its cluster.
    pub cluster: ClusterId,
    /// Which datanode.
    pub id: DatanodeId,
    /// Its RPC port, as `host:port`.
    pub address: String,
}

impl DatanodeAddress {
    /// What a call to it must name.
    pub fn addressee(&self) -> Addressee {
        Addressee { cluster: self.cluster, datanode: self.id }
    }
}
