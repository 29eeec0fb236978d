//! What the datanodes have told the namenode since it started. None of it is stored, and none
//! of it does I/O; the time comes in with each call.

mod agenda;
mod block_set;
mod census;
mod copies;
mod datanode;
mod lead;
mod moves;
mod orders;
mod pipelines;
mod placement;
mod registry;
mod repair;
mod replica_map;
mod reports;
mod retirement;
mod safe_mode;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use verbline_protocol::{
    Block, BlockId, ClusterId, DatanodeAddress, DatanodeId, DatanodeReport, ErrorKind, FsResult,
    GenerationStamp, Health, LocatedBlock, Replica, ReplicaState, Revocations,
};

use self::block_set::BlockSet;
use self::census::Census;
pub(crate) use self::datanode::Contact;
use self::datanode::Datanode;
use self::pipelines::Condition;
use self::repair::Repairs;
use self::replica_map::ReplicaMap;
use self::safe_mode::SafeMode;
use crate::namespace::{Namespace, Pending};
use crate::settings::ClusterSettings;

pub(crate) struct Cluster {
    id: ClusterId,
    settings: ClusterSettings,
    datanodes: BTreeMap<DatanodeId, Datanode>,
    /// Replicas of blocks that a file has; those awaiting deletion are not here.
    replicas: ReplicaMap,
    /// The datanodes that are to retire, each with the blocks that it is still needed for.
    retiring: BTreeMap<DatanodeId, BlockSet>,
    /// An operator's word on the balancer's bandwidth.
    pub move_bandwidth: Option<u64>,
    pub safe_mode: SafeMode,
    /// As the datanodes are to follow them.
    pub revocations: Revocations,
    pub repairs: Repairs,
    census: Census,
    started: Instant,
    /// Whether datanodes have ever been given a block.
    has_history: bool,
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
            has_history: namespace.has_issued(BlockId(1), GenerationStamp(1)),
        }
    }

    /// Whether a lack of datanodes or replicas may well be over in a moment.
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
            match self.safe_mode.is_only_starting() && self.is_gathering(now) {
                true => ErrorKind::RetryLater.because(refusal),
                false => refusal,
            }
        })
    }

    /// Dooms the replicas of blocks that no file has any more.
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

    fn unlist(&mut self, holder: DatanodeId, block: BlockId) {
        self.repairs.schedule([block]);
        if let Some(datanode) = self.datanodes.get_mut(&holder) {
            datanode.checks.remove(&block);
        }
        self.replicas.remove(holder, block);
    }

    /// The datanodes whose replica is whole and has the block's stamp and length.
    fn holders(&self, block: Block) -> impl Iterator<Item = &Datanode> {
        self.holders_in(block, ReplicaState::Finalized)
    }

    fn holders_in(&self, block: Block, state: ReplicaState) -> impl Iterator<Item = &Datanode> {
        let wanted = Replica { block, state };
        self.replicas
            .of(block.id)
            .filter(move |(_, replica)| *replica == wanted)
            .filter_map(|(holder, _)| self.datanodes.get(&holder))
    }

    /// The [`Self::holders`], and those whose replica contains the block and has yet to be cut.
    fn readable_holders(&self, block: Block) -> impl Iterator<Item = &Datanode> {
        self.replicas
            .of(block.id)
            .filter(move |(_, replica)| replica.contains(block))
            .filter_map(|(holder, _)| self.datanodes.get(&holder))
    }

    pub fn replica_count(&self, block: Block) -> usize {
        self.holders(block).count()
    }

    pub fn has_enough_replicas(&self, block: Block) -> bool {
        self.replica_count(block) >= self.settings.min_replication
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

    /// Where a finished block is.
    pub fn locate(&self, block: Block, reader: IpAddr, now: Instant) -> LocatedBlock {
        let holders = self.readable_holders(block).collect();
        let corrupt = self.holders_in(block, ReplicaState::Corrupt).collect();
        self.located(block, holders, corrupt, reader, now)
    }

    /// A block that is being written is held by its pipeline.
    pub fn locate_pending(&self, pending: &Pending, reader: IpAddr, now: Instant) -> LocatedBlock {
        let holders = self.members_in(pending, Condition::Intact).collect();
        let corrupt = self.members_in(pending, Condition::Corrupt).collect();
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
        mut holders: Vec<&Datanode>,
        corrupt: Vec<&Datanode>,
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
        let addresses = |datanodes: Vec<&Datanode>| {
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

    /// The address of a datanode that is in touch, and does not follow this `version` of the
    /// revocations yet.
    pub fn unaware_of(&self, version: u64, now: Instant) -> Option<String> {
        let mut behind = self.datanodes.values().filter(|datanode| datanode.revocations < version);
        let in_touch = behind.find(|datanode| datanode.health(&self.settings, now) < Health::Stale);
        in_touch.map(|datanode| datanode.address.address.clone())
    }

    /// Whether there is one datanode, and that only on loopback.
    pub fn is_one_host(&self) -> bool {
        let is_local = |datanode: &Datanode| {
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
