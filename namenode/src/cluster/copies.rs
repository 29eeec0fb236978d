//! Orders copies of blocks that have too few good replicas.
//!
//! Such a block waits at each of its holders, and goes to the first that asks for work. So repair
//! runs as fast as the datanodes finish their copies.

use std::time::{Duration, Instant};

use verbline_protocol::{
    Block, BlockId, DatanodeAddress, DatanodeId, Health, Replica, ReplicaState,
};

use super::Cluster;
use super::placement::spread;
use super::repair::{BLOCKS_PER_ROUND, Repairs};
use crate::namespace::Namespace;

/// The most copies in one heartbeat's answer.
const COPIES_PER_HEARTBEAT: usize = 1000;
/// After this, a copy of which nothing was heard is planned again.
const COPY_TIME: Duration = Duration::from_secs(600);
/// Each time that this many copies of a block have failed, it rests as if it had nowhere to go.
const FAILURES_BEFORE_REST: u32 = 4;

pub(super) struct Copying {
    block: Block,
    source: DatanodeId,
    /// Those that have not reported their new replica.
    targets: Vec<DatanodeId>,
    ordered: Instant,
}

/// The failed copies of a block that still has too few replicas.
pub(super) struct Failures {
    count: u32,
    last_source: DatanodeId,
}

impl Repairs {
    pub(super) fn note_copy(
        &mut self,
        block: Block,
        source: DatanodeId,
        targets: Vec<DatanodeId>,
        now: Instant,
    ) {
        self.copies.insert(block.id, Copying { block, source, targets, ordered: now });
    }

    fn end_copies(&mut self, ends: impl Fn(&Copying) -> bool) {
        self.agenda.add(self.copies.extract_if(|_, copying| ends(copying)).map(|(block, _)| block));
    }

    pub(super) fn end_overdue_copies(&mut self, now: Instant) {
        self.end_copies(|copying| now.saturating_duration_since(copying.ordered) >= COPY_TIME);
    }

    pub(super) fn cancel_copies_involving(&mut self, datanode: DatanodeId) {
        self.end_copies(|copying| {
            copying.source == datanode || copying.targets.contains(&datanode)
        });
    }

    /// False if no such copy was under way.
    fn take_copy(&mut self, block: BlockId, source: DatanodeId) -> bool {
        let is_ordered = self.copies.get(&block).is_some_and(|copying| copying.source == source);
        if is_ordered {
            self.copies.remove(&block);
        }
        is_ordered
    }

    pub(super) fn cancel_copy(&mut self, block: BlockId, source: DatanodeId) {
        if self.take_copy(block, source) {
            self.schedule([block]);
        }
    }

    pub(super) fn copy_failed(&mut self, block: BlockId, source: DatanodeId, now: Instant) {
        if !self.take_copy(block, source) {
            return;
        }
        let count = self.failures.get(&block).map_or(0, |earlier| earlier.count).wrapping_add(1);
        self.failures.insert(block, Failures { count, last_source: source });
        if count.is_multiple_of(FAILURES_BEFORE_REST) {
            self.agenda.rest(block, now);
        } else {
            self.schedule([block]);
        }
    }

    pub(super) fn copy_arrived(&mut self, target: DatanodeId, replica: Replica) {
        let id = replica.block.id;
        if let Some(copying) = self.copies.get_mut(&id).filter(|copying| {
            replica == Replica { block: copying.block, state: ReplicaState::Finalized }
        }) {
            copying.targets.retain(|&other| other != target);
            if copying.targets.is_empty() {
                self.copies.remove(&id);
            }
        }
    }

    pub(super) fn is_copying(&self, block: BlockId) -> bool {
        self.copies.contains_key(&block)
    }
}

impl Cluster {
    /// With no source, the return or the cut of a replica has the block examined again.
    pub(super) fn offer_to_sources(&mut self, block: Block, good: usize, now: Instant) {
        let holders = self.good_holders(block, Health::Live, now);
        let mut sources: Vec<_> = holders.iter().map(|holder| holder.address.id).collect();
        // So that a source whose copies fail is not the first to ask for ever.
        if let Some(failures) = self.repairs.failures.get(&block.id).filter(|_| sources.len() > 1) {
            sources.retain(|&source| source != failures.last_source);
        }
        for source in sources {
            if let Some(datanode) = self.datanodes.get_mut(&source) {
                datanode.needy.insert((good, block.id));
            }
        }
    }

    /// Up to `room` copies that `source` is to be sent now.
    pub(super) fn take_copies(
        &mut self,
        source: DatanodeId,
        room: usize,
        namespace: &Namespace,
        now: Instant,
    ) -> Vec<(Block, Vec<DatanodeAddress>)> {
        let mut copies = Vec::new();
        for _ in 0..BLOCKS_PER_ROUND {
            if copies.len() >= room.min(COPIES_PER_HEARTBEAT) {
                break;
            }
            let next = self.datanodes.get_mut(&source).and_then(|source| source.needy.pop_first());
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
                && !datanode.doomed.contains(&block.id)
                && holders.iter().all(|holder| holder.address.id != datanode.address.id)
        });
        let usable: Vec<_> = usable.collect();
        // One bad target fails its whole pipeline, so after a failure each goes alone, wherever it is.
        let pipeline = if self.repairs.failures.contains_key(&block.id) {
            Vec::from_iter(fastrand::choice(usable).map(|target| target.address.clone()))
        } else {
            spread(usable, wanted - staying.len(), &staying, |_| false)
        };
        if pipeline.is_empty() {
            self.repairs.agenda.rest(block.id, now);
            return None;
        }
        let targets = pipeline.iter().map(|target| target.id).collect();
        self.repairs.note_copy(block, source, targets, now);
        Some((block, pipeline))
    }
}
