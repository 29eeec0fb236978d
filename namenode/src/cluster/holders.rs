//! Which datanodes hold a finished block, in each sense that readers, repair and trims need.

use std::time::Instant;

use verbline_protocol::{Block, Health, Replica, ReplicaState};

use super::{Cluster, DatanodeDescriptor};

impl Cluster {
    /// The datanodes whose replica is whole and has the block's stamp and length.
    pub(super) fn holders(&self, block: Block) -> impl Iterator<Item = &DatanodeDescriptor> {
        self.holders_in(block, ReplicaState::Finalized)
    }

    pub(super) fn holders_in(
        &self,
        block: Block,
        state: ReplicaState,
    ) -> impl Iterator<Item = &DatanodeDescriptor> {
        let wanted = Replica { block, state };
        self.replicas
            .of(block.id)
            .filter(move |(_, replica)| *replica == wanted)
            .filter_map(|(holder, _)| self.datanodes.get(&holder))
    }

    /// The [`Self::holders`], and those whose replica contains the block and has yet to be cut.
    pub(super) fn readable_holders(
        &self,
        block: Block,
    ) -> impl Iterator<Item = &DatanodeDescriptor> {
        self.replicas
            .of(block.id)
            .filter(move |(_, replica)| replica.contains(block))
            .filter_map(|(holder, _)| self.datanodes.get(&holder))
    }

    /// The holders of good replicas whose health is `worst` or better.
    pub(super) fn good_holders(
        &self,
        block: Block,
        worst: Health,
        now: Instant,
    ) -> Vec<&DatanodeDescriptor> {
        self.holders(block)
            .filter(|datanode| datanode.health(&self.settings, now) <= worst)
            .collect()
    }

    /// The holders that need no copy: they have the block, or will once they are cut.
    pub(super) fn counted_holders(
        &self,
        block: Block,
        now: Instant,
    ) -> impl Iterator<Item = &DatanodeDescriptor> {
        self.readable_holders(block)
            .filter(move |datanode| datanode.health(&self.settings, now) != Health::Dead)
    }

    /// The live holders of good replicas that are not retiring.
    pub(super) fn staying_holders(&self, block: Block, now: Instant) -> Vec<&DatanodeDescriptor> {
        self.holders(block).filter(|holder| self.takes_replicas(holder, now)).collect()
    }

    pub fn replica_count(&self, block: Block) -> usize {
        self.holders(block).count()
    }

    pub fn has_enough_replicas(&self, block: Block) -> bool {
        self.replica_count(block) >= self.settings.min_replication
    }
}
