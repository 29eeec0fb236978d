//! What the datanodes have told the namenode since it started, and the orders that follow from it.
//! None of it is stored, and none of it does I/O; the time comes in with each call.
//!
//! A repair goes from `reports` by the `agenda` to `planning`, and leaves with a heartbeat's
//! `orders`.

mod agenda;
mod block_set;
mod census;
mod copies;
mod counting;
mod datanode;
mod holders;
mod lead;
mod locations;
mod move_batch;
mod moves;
mod orders;
mod pipelines;
mod placement;
mod planning;
mod registry;
mod repairs;
mod replica_check;
mod replica_map;
mod reports;
mod retirement;
mod safe_mode;
mod sent_orders;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use verbline_protocol::{
    BlockId, ClusterId, DatanodeAddress, DatanodeId, DatanodeReport, ErrorKind, FsResult,
    GenerationStamp, Health, Revocations,
};

use self::block_set::BlockSet;
use self::census::Census;
use self::datanode::DatanodeDescriptor;
pub(crate) use self::datanode::LastContact;
use self::repairs::Repairs;
use self::replica_map::ReplicaMap;
use self::safe_mode::SafeMode;
use crate::namespace::Namespace;
use crate::settings::ClusterSettings;

/// Blocks looked at under one hold of the lock.
const BLOCKS_PER_ROUND: usize = 10_000;

pub(crate) struct Cluster {
    id: ClusterId,
    settings: ClusterSettings,
    datanodes: BTreeMap<DatanodeId, DatanodeDescriptor>,
    /// Replicas of blocks that a file has; those awaiting deletion are not here.
    replicas: ReplicaMap,
    /// The datanodes that are to retire, each with the blocks that it is still needed for.
    retiring: BTreeMap<DatanodeId, BlockSet>,
    /// The balancer's bytes per second, if an operator has overridden them.
    pub move_bandwidth: Option<u64>,
    pub safe_mode: SafeMode,
    /// The revoked tokens, as they are sent to datanodes.
    pub revocations: Revocations,
    pub repairs: Repairs,
    census: Census,
    started: Instant,
    /// Whether datanodes have ever been given a block.
    has_issued_blocks: bool,
    is_leading: bool,
}

impl Cluster {
    pub fn new(
        id: ClusterId,
        settings: ClusterSettings,
        namespace: &Namespace,
        started: Instant,
    ) -> Self {
        Self {
            id,
            settings,
            datanodes: BTreeMap::new(),
            replicas: ReplicaMap::default(),
            retiring: BTreeMap::new(),
            move_bandwidth: None,
            safe_mode: SafeMode::at_start(namespace, &settings),
            revocations: Revocations::default(),
            repairs: Repairs::default(),
            is_leading: false,
            census: Census::default(),
            started,
            has_issued_blocks: namespace.has_issued(BlockId(1), GenerationStamp(1)),
        }
    }

    /// Whether datanodes are still registering or reporting, so that a lack of them or of replicas
    /// may well be over in a moment.
    pub fn is_gathering(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.started) < self.settings.return_time
            || self
                .datanodes
                .values()
                .any(|datanode| datanode.health(&self.settings, now) == Health::Joining)
    }

    /// Safe mode that is about to end by itself only tells clients to wait.
    pub fn check_changeable(&self, now: Instant) -> FsResult<()> {
        self.safe_mode.check_off().map_err(|refusal| {
            if self.safe_mode.is_only_starting() && self.is_gathering(now) {
                ErrorKind::RetryLater.because(refusal)
            } else {
                refusal
            }
        })
    }

    /// Forgets blocks that no file has any more, and queues their replicas for deletion.
    pub fn forget_blocks(&mut self, blocks: &[BlockId]) {
        for &block in blocks {
            self.census.forget(block);
            self.retiring.values_mut().for_each(|left| left.remove(block));
            self.safe_mode.stop_awaiting(block);
            for (holder, replica) in self.replicas.take(block) {
                self.repairs.schedule([block]);
                if let Some(datanode) = self.datanodes.get_mut(&holder) {
                    datanode.blocks.remove(block);
                    datanode.checks.remove(&block);
                    datanode.to_delete.insert(block, replica.block.stamp);
                }
            }
        }
    }

    /// Takes a replica out of the map, and schedules its block for repair. The datanode's own set
    /// of blocks is left to the caller.
    fn unlist(&mut self, holder: DatanodeId, block: BlockId) {
        self.repairs.schedule([block]);
        if let Some(datanode) = self.datanodes.get_mut(&holder) {
            datanode.checks.remove(&block);
        }
        self.replicas.remove(holder, block);
    }

    /// Those of `pipeline` that have registered.
    pub fn addresses(&self, pipeline: &[DatanodeId]) -> Vec<DatanodeAddress> {
        pipeline.iter().filter_map(|id| Some(self.datanodes.get(id)?.address.clone())).collect()
    }

    /// One that has not registered has been silent since the namenode started.
    pub fn is_dead(&self, datanode: DatanodeId, now: Instant) -> bool {
        let last_heard =
            self.datanodes.get(&datanode).map_or(self.started, |datanode| datanode.contact.time);
        now.saturating_duration_since(last_heard) >= self.settings.dead_after
    }

    /// The address of a datanode that is in touch, and does not follow this `version` of the
    /// revocations yet.
    pub fn unaware_of(&self, version: u64, now: Instant) -> Option<String> {
        let mut behind = self.datanodes.values().filter(|datanode| datanode.revocations < version);
        let in_touch = behind.find(|datanode| datanode.health(&self.settings, now) < Health::Stale);
        in_touch.map(|datanode| datanode.address.address.clone())
    }

    /// Whether there is one datanode, and that only on loopback.
    pub fn is_one_host(&self) -> bool {
        let is_local = |datanode: &DatanodeDescriptor| {
            datanode
                .host
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|host: IpAddr| host.is_loopback())
        };
        self.datanodes.len() == 1 && self.datanodes.values().all(is_local)
    }

    pub fn describe(&self, namespace: &Namespace, now: Instant) -> Vec<DatanodeReport> {
        let mut reports: Vec<_> = self
            .datanodes
            .values()
            .filter(|datanode| !datanode.is_dismissed)
            .map(|datanode| {
                let mut report = datanode.describe(&self.settings, now);
                report.retirement = self.retirement_of(datanode, namespace, now);
                report
            })
            .collect();
        reports.sort_by(|left, right| left.address.cmp(&right.address));
        reports
    }
}
