//! What the datanodes have told the namenode since it started. None of it is stored, and none
//! of it does I/O; the time comes in with each call.

mod census;
mod datanode;
mod placement;
mod repair;
mod reports;
mod safe_mode;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use rustc_hash::FxHashMap;
use verbline_protocol::{
    Block, BlockId, DatanodeAddress, DatanodeId, DatanodeReport, ErrorKind, FsResult, Health,
    Introduction, LocatedBlock, Orders, Registration, Replica, ReplicaState, Stamp, Usage,
};

use self::census::Census;
pub(crate) use self::datanode::Contact;
use self::datanode::Datanode;
use self::repair::Repairs;
use self::safe_mode::SafeMode;
use crate::namespace::{History, Namespace};
use crate::settings::ClusterSettings;

/// The most deletions in one heartbeat's answer.
const DELETIONS_PER_HEARTBEAT: usize = 10_000;

pub(crate) struct Cluster {
    settings: ClusterSettings,
    datanodes: BTreeMap<DatanodeId, Datanode>,
    /// Replicas of blocks that a file has; those awaiting deletion are not here.
    replicas: FxHashMap<BlockId, Vec<(DatanodeId, Replica)>>,
    pub safe_mode: SafeMode,
    pub repairs: Repairs,
    census: Census,
    started: Instant,
    /// Whether datanodes have ever been given a block.
    has_history: bool,
}

impl Cluster {
    pub fn new(settings: ClusterSettings, namespace: &Namespace, started: Instant) -> Self {
        let safe_mode =
            SafeMode::at_start(namespace.finished_blocks().collect(), settings.safe_mode_threshold);
        // No report will ever mention a block that is missing.
        let mut repairs = Repairs::default();
        repairs.examine(namespace.finished_blocks());
        Self {
            settings,
            datanodes: BTreeMap::new(),
            replicas: FxHashMap::default(),
            safe_mode,
            repairs,
            census: Census::default(),
            started,
            has_history: namespace.has_issued(BlockId(1), Stamp(1)),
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

    pub fn register(
        &mut self,
        introduction: &Introduction,
        contact: Contact,
        history: &History,
    ) -> FsResult<Registration> {
        let mut datanode = Datanode::new(introduction, contact)?;
        let id = introduction.id;
        // A datanode with a new folder has taken over the address.
        let displaced = self.datanodes.values().find(|other| {
            other.address.address == datanode.address.address && other.address.id != id
        });
        if let Some(displaced) =
            displaced.map(|other| other.address.id).and_then(|other| self.datanodes.remove(&other))
        {
            tracing::warn!(
                "datanode {id} replaces {} at {}",
                displaced.address.id,
                displaced.address.address
            );
            self.repairs.cancel_copies_involving(displaced.address.id);
            displaced.blocks.iter().for_each(|&block| self.unlist(displaced.address.id, block));
        }
        // A datanode forgets its orders when it registers.
        self.repairs.cancel_copies_involving(id);
        if let Some(earlier) = self.datanodes.remove(&id) {
            datanode.unconfirmed = Some(earlier.blocks.clone());
            datanode.blocks = earlier.blocks;
        }
        if !history.covers(introduction.position) {
            self.safe_mode.hold_for(&datanode.address.address, introduction.position, None);
        }
        tracing::info!(
            "datanode {} registered, over {}",
            datanode.address.address,
            datanode.contact.transport
        );
        let registration = Registration { datanode: id, token: datanode.token };
        self.datanodes.insert(id, datanode);
        Ok(registration)
    }

    fn registered(&mut self, registration: Registration) -> FsResult<&mut Datanode> {
        let datanode = self
            .datanodes
            .get_mut(&registration.datanode)
            .filter(|datanode| datanode.token == registration.token);
        datanode.ok_or_else(|| {
            ErrorKind::NotRegistered.because("the namenode does not know this registration")
        })
    }

    /// The caller must hold the orders back until the namespace is durable.
    pub fn heartbeat(
        &mut self,
        registration: Registration,
        usage: Usage,
        contact: Contact,
        namespace: &Namespace,
    ) -> FsResult<Orders> {
        let (is_behind, is_safe, now) =
            (self.safe_mode.is_behind(), self.safe_mode.is_on(), contact.time);
        let datanode = self.registered(registration)?;
        (datanode.usage, datanode.contact) = (usage, contact);
        // Until its full report is in, the datanode may yet turn out to be ahead.
        if is_behind || datanode.unconfirmed.is_some() {
            return Ok(Orders::default());
        }
        let mut orders = Orders { position: namespace.history().last(), ..Orders::default() };
        if !is_safe {
            orders.copy = std::mem::take(&mut datanode.to_copy);
            orders.delete.extend(
                std::iter::from_fn(|| datanode.to_delete.pop_first()).take(DELETIONS_PER_HEARTBEAT),
            );
            let room = DELETIONS_PER_HEARTBEAT - orders.delete.len();
            orders.delete.extend(self.decide_trims(registration.datanode, room, namespace, now));
        }
        Ok(orders)
    }

    /// Dooms the replicas of blocks that no file has any more.
    pub fn forget_blocks(&mut self, blocks: &[BlockId]) {
        self.repairs
            .examine(blocks.iter().copied().filter(|block| self.replicas.contains_key(block)));
        for block in blocks {
            self.census.forget(*block);
            for (holder, replica) in self.replicas.remove(block).unwrap_or_default() {
                if let Some(datanode) = self.datanodes.get_mut(&holder) {
                    datanode.blocks.remove(block);
                    datanode.to_delete.insert(*block, replica.block.stamp);
                }
            }
        }
    }

    fn unlist(&mut self, holder: DatanodeId, block: BlockId) {
        self.repairs.examine([block]);
        if let Some(replicas) = self.replicas.get_mut(&block) {
            replicas.retain(|(other, _)| *other != holder);
            if replicas.is_empty() {
                self.replicas.remove(&block);
            }
        }
    }

    /// The datanodes whose replica is whole and has the block's stamp and length.
    fn holders(&self, block: Block) -> impl Iterator<Item = &Datanode> {
        self.holders_in(block, ReplicaState::Finalized)
    }

    fn holders_in(&self, block: Block, state: ReplicaState) -> impl Iterator<Item = &Datanode> {
        let wanted = Replica { block, state };
        let replicas = self.replicas.get(&block.id).into_iter().flatten();
        replicas
            .filter(move |(_, replica)| *replica == wanted)
            .filter_map(|(holder, _)| self.datanodes.get(holder))
    }

    /// Replicas that have been appended to in edits which a restored namenode lacks. They start with
    /// the block's bytes.
    fn holders_of_later(&self, block: Block) -> impl Iterator<Item = &Datanode> {
        let is_later = move |replica: &Replica| {
            replica.block.stamp > block.stamp
                && replica.block.length >= block.length
                && replica.state != ReplicaState::Corrupt
        };
        let replicas = self.replicas.get(&block.id).into_iter().flatten();
        replicas
            .filter(move |(_, replica)| is_later(replica))
            .filter_map(|(holder, _)| self.datanodes.get(holder))
    }

    pub fn replica_count(&self, block: Block) -> usize {
        self.holders(block).count()
    }

    pub fn has_enough_replicas(&self, block: Block) -> bool {
        self.replica_count(block) >= self.settings.min_replication
    }

    /// Those of `chain` that have registered.
    pub fn addresses(&self, chain: &[DatanodeId]) -> Vec<DatanodeAddress> {
        chain.iter().filter_map(|id| Some(self.datanodes.get(id)?.address.clone())).collect()
    }

    /// One that has not registered has been silent since the namenode started.
    pub fn is_dead(&self, datanode: DatanodeId, now: Instant) -> bool {
        let last_heard =
            self.datanodes.get(&datanode).map_or(self.started, |datanode| datanode.contact.time);
        now.saturating_duration_since(last_heard) >= self.settings.dead_after
    }

    /// Live holders first, the reader's own host first among those, and the rest at random. A block
    /// that is being written is held by its `chain`.
    pub fn locate(
        &self,
        block: Block,
        chain: Option<&[DatanodeId]>,
        reader: IpAddr,
        now: Instant,
    ) -> LocatedBlock {
        let mut holders: Vec<_> = match chain {
            Some(chain) => chain.iter().filter_map(|id| self.datanodes.get(id)).collect(),
            None => self.holders(block).chain(self.holders_of_later(block)).collect(),
        };
        fastrand::shuffle(&mut holders);
        holders.sort_by_key(|datanode| {
            (
                datanode.health(&self.settings, now).max(Health::Joining),
                datanode.contact.source != reader,
            )
        });
        let (dead, holders): (Vec<_>, _) = holders
            .into_iter()
            .partition(|datanode| datanode.health(&self.settings, now) == Health::Dead);
        let addresses = |datanodes: Vec<&Datanode>| {
            datanodes.iter().map(|datanode| datanode.address.clone()).collect()
        };
        let corrupt = addresses(self.holders_in(block, ReplicaState::Corrupt).collect());
        LocatedBlock {
            block,
            is_being_written: chain.is_some(),
            holders: addresses(holders),
            dead: addresses(dead),
            corrupt,
        }
    }

    pub fn describe(&self, now: Instant) -> Vec<DatanodeReport> {
        let mut reports: Vec<_> = self
            .datanodes
            .values()
            .map(|datanode| datanode.describe(&self.settings, now))
            .collect();
        reports.sort_by(|left, right| left.address.cmp(&right.address));
        reports
    }
}
