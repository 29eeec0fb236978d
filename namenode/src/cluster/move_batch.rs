//! The replicas that one datanode is moving for the balancer.

use std::time::Instant;

use verbline_protocol::{Block, BlockId, DatanodeId};

/// What one datanode is moving to one other. No other batch has the same target, so the limit on
/// bandwidth holds at both ends.
pub(super) struct MoveBatch {
    pub target: DatanodeId,
    pub bytes_per_second: u64,
    /// Until the source has deleted its replica, or the move has failed.
    pub blocks: Vec<Block>,
    pub is_sent: bool,
    pub since: Instant,
}

impl MoveBatch {
    pub fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.length).sum()
    }

    pub fn has(&self, id: BlockId) -> bool {
        self.blocks.iter().any(|block| block.id == id)
    }
}
