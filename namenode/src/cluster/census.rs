//! Which blocks lack good replicas, for operators. Repairs do not depend on it.

use verbline_protocol::{AilingBlocks, BlockId};

use super::block_set::BlockSet;

#[derive(Default)]
pub(super) struct Census {
    under_replicated: BlockSet,
    corrupt: BlockSet,
    missing: BlockSet,
    /// Of the blocks that are being written, which are counted afresh in each round.
    pub pending: AilingBlocks,
}

pub(super) enum BlockProblem {
    UnderReplicated,
    Corrupt,
    Missing,
}

impl Census {
    pub fn add(&mut self, block: BlockId, problem: BlockProblem) {
        match problem {
            BlockProblem::UnderReplicated => self.under_replicated.insert(block),
            BlockProblem::Corrupt => self.corrupt.insert(block),
            BlockProblem::Missing => self.missing.insert(block),
        }
    }

    pub fn forget(&mut self, block: BlockId) {
        for blocks in [&mut self.under_replicated, &mut self.corrupt, &mut self.missing] {
            blocks.remove(block);
        }
    }

    pub fn totals(&self) -> AilingBlocks {
        let Self { under_replicated, corrupt, missing, pending } = self;
        AilingBlocks {
            under_replicated: under_replicated.len() as u64 + pending.under_replicated,
            corrupt: corrupt.len() as u64 + pending.corrupt,
            missing: missing.len() as u64 + pending.missing,
        }
    }
}
