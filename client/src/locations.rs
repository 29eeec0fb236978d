//! Where a file's blocks are.

use verbline_protocol as wire;

/// One block of a file, and the datanodes that have it, each as `host:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockLocation {
    /// As in logs and in the names of replicas, which start with `blk_ID_STAMP`.
    pub id: u64,
    /// Its generation, which an append or a recovery raises.
    pub stamp: u64,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its own length, which may be under the file's block size anywhere in the file.
    pub length: u64,
    /// Whether it is being written, so that its datanodes may have more than its length.
    pub is_being_written: bool,
    /// Those with a good replica, best first; or the pipeline of a block that is being written.
    pub holders: Vec<String>,
    /// Those that had a good replica, but are dead.
    pub dead: Vec<String>,
    /// Those whose replica has failed its checksums somewhere.
    pub corrupt: Vec<String>,
}

impl BlockLocation {
    pub(crate) fn new(located: wire::LocatedBlock) -> Self {
        let addresses = |nodes: Vec<wire::DatanodeAddress>| {
            nodes.into_iter().map(|node| node.address).collect()
        };
        Self {
            id: located.block.id.0,
            stamp: located.block.stamp.0,
            offset: located.offset,
            length: located.block.length,
            is_being_written: located.is_being_written,
            holders: addresses(located.holders),
            dead: addresses(located.dead),
            corrupt: addresses(located.corrupt),
        }
    }
}
