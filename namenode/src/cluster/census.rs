//! Which blocks lack good replicas, for operators. Repairs do not depend on it.

use std::time::Instant;

use rustc_hash::FxHashSet;
use verbline_protocol::{AilingBlocks, BlockId, Health, ReplicaState};

use super::Cluster;
use crate::namespace::Namespace;

#[derive(Default)]
pub(super) struct Census {
    under_replicated: FxHashSet<BlockId>,
    corrupt: FxHashSet<BlockId>,
    missing: FxHashSet<BlockId>,
}

impl Census {
    pub fn forget(&mut self, block: BlockId) {
        for blocks in [&mut self.under_replicated, &mut self.corrupt, &mut self.missing] {
            if blocks.remove(&block) && blocks.is_empty() {
                blocks.shrink_to_fit();
            }
        }
    }
}

impl Cluster {
    pub(super) fn count(&mut self, id: BlockId, namespace: &Namespace, now: Instant) {
        self.census.forget(id);
        let Some((block, file)) = namespace.finished_block(id) else { return };
        let readable = self.holders(block).chain(self.holders_of_later(block));
        let good =
            readable.filter(|holder| holder.health(&self.settings, now) != Health::Dead).count();
        let is_corrupt = self.holders_in(block, ReplicaState::Corrupt).next().is_some();
        match good {
            0 if is_corrupt => &mut self.census.corrupt,
            0 => &mut self.census.missing,
            _ if good < file.replication.into() => &mut self.census.under_replicated,
            _ => return,
        }
        .insert(id);
    }

    pub fn ailing_blocks(&self) -> AilingBlocks {
        let Census { under_replicated, corrupt, missing } = &self.census;
        AilingBlocks {
            under_replicated: under_replicated.len() as u64,
            corrupt: corrupt.len() as u64,
            missing: missing.len() as u64,
        }
    }
}
