//! Lists the datanodes of a block for a reader, the best first.

use std::net::IpAddr;
use std::time::Instant;

use verbline_protocol::{Block, Health, LocatedBlock, ReplicaState};

use super::pipelines::ReplicaCondition;
use super::{Cluster, DatanodeDescriptor};
use crate::namespace::PendingBlock;

impl Cluster {
    /// Where a finished block is.
    pub fn locate(&self, block: Block, reader: IpAddr, now: Instant) -> LocatedBlock {
        let holders = self.readable_holders(block).collect();
        let corrupt = self.holders_in(block, ReplicaState::Corrupt).collect();
        self.located(block, holders, corrupt, reader, now)
    }

    /// A block that is being written is held by its pipeline.
    pub fn locate_pending(
        &self,
        pending: &PendingBlock,
        reader: IpAddr,
        now: Instant,
    ) -> LocatedBlock {
        let holders = self.members_in(pending, ReplicaCondition::Intact).collect();
        let corrupt = self.members_in(pending, ReplicaCondition::Corrupt).collect();
        let unregistered = pending.pipeline.iter().filter(|id| !self.datanodes.contains_key(id));
        LocatedBlock {
            is_being_written: true,
            unregistered: unregistered.count(),
            ..self.located(pending.block, holders, corrupt, reader, now)
        }
    }

    /// Live holders first, the reader's own host first among those, and the rest at random.
    fn located(
        &self,
        block: Block,
        mut holders: Vec<&DatanodeDescriptor>,
        corrupt: Vec<&DatanodeDescriptor>,
        reader: IpAddr,
        now: Instant,
    ) -> LocatedBlock {
        fastrand::shuffle(&mut holders);
        holders.sort_by_key(|datanode| {
            (
                datanode.health(&self.settings, now).max(Health::Joining),
                self.has_retired(datanode),
                datanode.contact.source != reader,
            )
        });
        let (dead, holders): (Vec<_>, _) = holders
            .into_iter()
            .partition(|datanode| datanode.health(&self.settings, now) == Health::Dead);
        let addresses = |datanodes: Vec<&DatanodeDescriptor>| {
            datanodes.iter().map(|datanode| datanode.address.clone()).collect()
        };
        LocatedBlock {
            block,
            offset: 0,
            is_being_written: false,
            holders: addresses(holders),
            dead: addresses(dead),
            corrupt: addresses(corrupt),
            unregistered: 0,
            token: None,
        }
    }
}
