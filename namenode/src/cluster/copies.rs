//! Orders copies of blocks that have too few good replicas.
//!
//! Such a block waits at each of its holders, and goes to the first that asks for work. So repair
//! runs as fast as the datanodes finish their copies.

use std::time::Instant;

use verbline_protocol::{Block, DatanodeAddress, DatanodeId, Health};

use super::placement::spread;
use super::{BLOCKS_PER_ROUND, Cluster};
use crate::namespace::Namespace;

/// The most copies in one heartbeat's answer.
const COPIES_PER_HEARTBEAT: usize = 1000;

impl Cluster {
    /// Queues the block at each live holder. If it has none, a replica's return or cut schedules it
    /// again.
    pub(super) fn offer_to_sources(&mut self, block: Block, good: usize, now: Instant) {
        let holders = self.good_holders(block, Health::Live, now);
        let mut sources: Vec<_> = holders.iter().map(|holder| holder.address.id).collect();
        // So that a source whose copies fail is not the first to ask for ever.
        if sources.len() > 1
            && let Some(failed) = self.repairs.last_failed_source(block.id)
        {
            sources.retain(|&source| source != failed);
        }
        for source in sources {
            if let Some(datanode) = self.datanodes.get_mut(&source) {
                datanode.copy_candidates.insert((good, block.id));
            }
        }
    }

    /// Up to `limit` copies that `source` is to be sent now.
    pub(super) fn take_copies(
        &mut self,
        source: DatanodeId,
        limit: usize,
        namespace: &Namespace,
        now: Instant,
    ) -> Vec<(Block, Vec<DatanodeAddress>)> {
        debug_assert!(self.may_give_orders(), "a standby, or safe mode, orders a copy");
        let mut copies = Vec::new();
        for _ in 0..BLOCKS_PER_ROUND {
            if copies.len() >= limit.min(COPIES_PER_HEARTBEAT) {
                break;
            }
            let next = self
                .datanodes
                .get_mut(&source)
                .and_then(|source| source.copy_candidates.pop_first());
            let Some((_, id)) = next else { break };
            if let Some((block, file)) = namespace.finished_block(id)
                && !self.repairs.is_copying(id)
            {
                copies.extend(self.order_copy(source, block, file.replication.into(), now));
            }
        }
        copies
    }

    fn order_copy(
        &mut self,
        source: DatanodeId,
        block: Block,
        wanted: usize,
        now: Instant,
    ) -> Option<(Block, Vec<DatanodeAddress>)> {
        let holders: Vec<_> = self.counted_holders(block, now).collect();
        let sources = self.good_holders(block, Health::Live, now);
        let mut staying = holders.clone();
        staying.retain(|holder| !self.is_retiring(holder));
        if staying.len() >= wanted || sources.iter().all(|holder| holder.address.id != source) {
            return None;
        }
        // A datanode with a bad replica may take the copy, which then replaces that.
        let usable = self.datanodes.values().filter(|datanode| {
            self.takes_replicas(datanode, now)
                && datanode.usage.largest_room >= block.length
                && !datanode.being_deleted.contains(&block.id)
                && holders.iter().all(|holder| holder.address.id != datanode.address.id)
        });
        let usable: Vec<_> = usable.collect();
        // One bad target fails its whole pipeline, so after a failure each goes alone, wherever it
        // is.
        let pipeline = if self.repairs.last_failed_source(block.id).is_some() {
            Vec::from_iter(fastrand::choice(usable).map(|target| target.address.clone()))
        } else {
            spread(usable, wanted - staying.len(), &staying, |_| false)
        };
        if pipeline.is_empty() {
            self.repairs.agenda.mark_stuck(block.id, now);
            return None;
        }
        let targets = pipeline.iter().map(|target| target.id).collect();
        self.repairs.begin_copy(block, source, targets, now);
        Some((block, pipeline))
    }
}
