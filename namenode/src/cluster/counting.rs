//! Keeps the census up to date, by counting each block's good replicas.

use std::time::Instant;

use verbline_protocol::{AilingBlocks, BlockId, ReplicaState};

use super::Cluster;
use super::census::BlockProblem;
use super::pipelines::ReplicaCondition;
use crate::namespace::Namespace;

fn diagnose(good: usize, wanted: u16, has_corrupt: bool) -> Option<BlockProblem> {
    match good {
        0 if has_corrupt => Some(BlockProblem::Corrupt),
        0 => Some(BlockProblem::Missing),
        _ => (good < wanted.into()).then_some(BlockProblem::UnderReplicated),
    }
}

impl Cluster {
    pub(super) fn recount(&mut self, id: BlockId, namespace: &Namespace, now: Instant) {
        self.census.forget(id);
        let Some((block, file)) = namespace.finished_block(id) else { return };
        let good = self.counted_holders(block, now).count();
        let has_corrupt = self.holders_in(block, ReplicaState::Corrupt).next().is_some();
        if let Some(problem) = diagnose(good, file.replication, has_corrupt) {
            self.census.add(id, problem);
        }
    }

    pub(super) fn recount_pending(&mut self, namespace: &Namespace, now: Instant) {
        let mut ailing = AilingBlocks::default();
        for (file, pending) in namespace.pending_blocks() {
            let has_corrupt = self.members_in(pending, ReplicaCondition::Corrupt).next().is_some();
            match diagnose(self.intact_members(pending, now), file.replication, has_corrupt) {
                Some(BlockProblem::UnderReplicated) => ailing.under_replicated += 1,
                Some(BlockProblem::Corrupt) => ailing.corrupt += 1,
                Some(BlockProblem::Missing) => ailing.missing += 1,
                None => {}
            }
        }
        self.census.pending = ailing;
    }

    pub fn ailing_blocks(&self) -> AilingBlocks {
        self.census.totals()
    }
}
