//! Which blocks lack good replicas, for operators. Repairs do not depend on it.

use std::time::Instant;

use verbline_protocol::{AilingBlocks, BlockId, ReplicaState};

use super::Cluster;
use super::block_set::BlockSet;
use super::pipelines::Condition;
use crate::namespace::Namespace;

#[derive(Default)]
pub(super) struct Census {
    under_replicated: BlockSet,
    corrupt: BlockSet,
    missing: BlockSet,
    /// Of the blocks that are being written, which are counted afresh in each round.
    pending: AilingBlocks,
}

enum Ailment {
    UnderReplicated,
    Corrupt,
    Missing,
}

fn diagnose(good: usize, wanted: u16, has_corrupt: bool) -> Option<Ailment> {
    match good {
        0 if has_corrupt => Some(Ailment::Corrupt),
        0 => Some(Ailment::Missing),
        _ => (good < wanted.into()).then_some(Ailment::UnderReplicated),
    }
}

impl Census {
    pub fn forget(&mut self, block: BlockId) {
        for blocks in [&mut self.under_replicated, &mut self.corrupt, &mut self.missing] {
            blocks.remove(block);
        }
    }
}

impl Cluster {
    pub(super) fn count(&mut self, id: BlockId, namespace: &Namespace, now: Instant) {
        self.census.forget(id);
        let Some((block, file)) = namespace.finished_block(id) else { return };
        let good = self.counted_holders(block, now).count();
        let is_corrupt = self.holders_in(block, ReplicaState::Corrupt).next().is_some();
        let ailing = match diagnose(good, file.replication, is_corrupt) {
            Some(Ailment::UnderReplicated) => &mut self.census.under_replicated,
            Some(Ailment::Corrupt) => &mut self.census.corrupt,
            Some(Ailment::Missing) => &mut self.census.missing,
            None => return,
        };
        ailing.insert(id);
    }

    pub(super) fn count_pending(&mut self, namespace: &Namespace, now: Instant) {
        let mut ailing = AilingBlocks::default();
        for (file, pending) in namespace.pending_blocks() {
            let is_corrupt = self.members_in(pending, Condition::Corrupt).next().is_some();
            match diagnose(self.intact_members(pending, now), file.replication, is_corrupt) {
                Some(Ailment::UnderReplicated) => ailing.under_replicated += 1,
                Some(Ailment::Corrupt) => ailing.corrupt += 1,
                Some(Ailment::Missing) => ailing.missing += 1,
                None => {}
            }
        }
        self.census.pending = ailing;
    }

    pub fn ailing_blocks(&self) -> AilingBlocks {
        let Census { under_replicated, corrupt, missing, pending } = &self.census;
        AilingBlocks {
            under_replicated: under_replicated.len() as u64 + pending.under_replicated,
            corrupt: corrupt.len() as u64 + pending.corrupt,
            missing: missing.len() as u64 + pending.missing,
        }
    }
}
