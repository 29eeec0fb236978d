//! The health of blocks that are being written. Repair cannot copy one, so a block that is at risk
//! is ended first: by its writer, or by the recovery of its lease.

use std::time::Instant;

use verbline_protocol::{Block, DatanodeId, Health, ReplicaState};

use super::{Cluster, DatanodeDescriptor};
use crate::namespace::{File, Namespace, PendingBlock};

/// What is known of the replica on one member of a pipeline.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplicaCondition {
    /// Nothing speaks against it. A datanode reports little of a replica before its end.
    Intact,
    Corrupt,
    /// It is gone, or lacks bytes that were synced.
    Lost,
}

impl Cluster {
    fn condition(&self, member: &DatanodeDescriptor, block: Block) -> ReplicaCondition {
        if member.lacking.contains(&block.id) {
            return ReplicaCondition::Lost;
        }
        // The report of an earlier stamp, or of an open write, has been overtaken.
        let reported = self.replicas.on(member.address.id, block.id).filter(|replica| {
            replica.block.stamp >= block.stamp && replica.state != ReplicaState::Writing
        });
        match reported {
            Some(replica) if replica.state == ReplicaState::Corrupt => ReplicaCondition::Corrupt,
            Some(replica) if replica.block.length < block.length => ReplicaCondition::Lost,
            _ => ReplicaCondition::Intact,
        }
    }

    /// The registered members of the pipeline whose replica is in this condition.
    pub(super) fn members_in<'a>(
        &'a self,
        pending: &'a PendingBlock,
        condition: ReplicaCondition,
    ) -> impl Iterator<Item = &'a DatanodeDescriptor> {
        let members = pending.pipeline.iter().filter_map(|id| self.datanodes.get(id));
        members.filter(move |member| self.condition(member, pending.block) == condition)
    }

    pub(super) fn intact_members(&self, pending: &PendingBlock, now: Instant) -> usize {
        self.members_in(pending, ReplicaCondition::Intact)
            .filter(|member| member.health(&self.settings, now) != Health::Dead)
            .count()
    }

    /// Whether a member of the pipeline is dead, or has lost its replica.
    pub fn has_lost_member(&self, pending: &PendingBlock, now: Instant) -> bool {
        pending.pipeline.iter().any(|id| {
            self.is_dead(*id, now)
                || self.datanodes.get(id).is_some_and(|member| {
                    self.condition(member, pending.block) != ReplicaCondition::Intact
                })
        })
    }

    pub fn has_retiring_member(&self, pending: &PendingBlock) -> bool {
        pending.pipeline.iter().any(|id| self.retiring.contains_key(id))
    }

    /// Whether the block has too few replicas, and repair could make another once it has ended.
    pub fn should_end(&self, pending: &PendingBlock, file: &File, now: Instant) -> bool {
        let is_spare = |datanode: &DatanodeDescriptor| {
            self.takes_replicas(datanode, now)
                && datanode.usage.largest_room >= file.block_size
                && !pending.pipeline.contains(&datanode.address.id)
        };
        let is_short =
            pending.pipeline.len() < file.replication.into() || self.has_retiring_member(pending);
        self.has_lost_member(pending, now) || is_short && self.datanodes.values().any(is_spare)
    }

    /// After a full report: a member that has synced bytes of a block must have mentioned it.
    pub(super) fn note_unreported_writes(&mut self, member: DatanodeId, namespace: &Namespace) {
        let Some(datanode) = self.datanodes.get_mut(&member) else { return };
        for (_, pending) in namespace.pending_blocks() {
            let Block { id, length, .. } = pending.block;
            if length > 0 && pending.pipeline.contains(&member) && !datanode.blocks.contains(id) {
                datanode.lacking.insert(id);
            }
        }
    }
}
