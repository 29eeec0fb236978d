//! One datanode, as the namenode knows it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Instant;

use rustc_hash::FxHashSet;
use verbline_protocol::{
    BlockId, ClusterId, DatanodeAddress, DatanodeReport, ErrorKind, FsResult, GenerationStamp,
    Health, Introduction, RunId, Usage, WebAddresses,
};
use verbline_rpc::{ConnectionInfo, Transport};

use super::block_set::BlockSet;
use super::move_batch::MoveBatch;
use super::replica_check::ReplicaCheck;
use super::sent_orders::SentOrders;
use crate::host_lists::DatanodeNames;
use crate::settings::ClusterSettings;

/// The longest DNS name, and a port.
const MAX_HOST: usize = 253 + 6;

/// When and how a datanode last called.
pub(crate) struct LastContact {
    pub time: Instant,
    pub source: IpAddr,
    pub transport: Transport,
    pub rdma_port: Option<String>,
    pub fallback: Option<String>,
}

impl LastContact {
    pub fn new(peer: &ConnectionInfo, time: Instant) -> Self {
        Self {
            time,
            source: peer.peer_addr.ip(),
            transport: peer.path.transport(),
            rdma_port: peer.path.rdma().map(|path| path.peer_port.clone()),
            fallback: peer.path.fallback().map(ToString::to_string),
        }
    }
}

pub(super) struct DatanodeDescriptor {
    pub address: DatanodeAddress,
    web: WebAddresses<String>,
    pub host: String,
    host_name: String,
    /// Names this registration. To change it makes the datanode register again.
    pub token: u64,
    pub run: RunId,
    /// The processes whose id or address this one took when it registered.
    pub displaced: Vec<RunId>,
    /// Whether it has said that it is about to stop.
    pub is_stopping: bool,
    /// Whether the lists of hosts have no place for it, so that it is being forgotten.
    pub is_dismissed: bool,
    pub contact: LastContact,
    pub usage: Usage,
    /// The version of the revocations that it has said it follows.
    pub revocations: u64,
    pub blocks: BlockSet,
    /// Until the full report ends: blocks from an earlier registration that it has not mentioned.
    pub unconfirmed: Option<BlockSet>,
    /// Whether the full report has ended, so that the unconfirmed blocks are being forgotten.
    pub has_ended_report: bool,
    /// Blocks that are being written through it, and whose replica it has lost.
    pub lacking: FxHashSet<BlockId>,
    /// The number of its last report.
    pub last_sequence: u64,
    /// An epoch. The datanode has reported every deletion that earlier epochs have ordered, and
    /// refuses any more of their orders.
    pub fenced_at: u64,
    /// Replicas of blocks that no file has.
    pub to_delete: BTreeMap<BlockId, GenerationStamp>,
    /// Replicas that look needless, and since when.
    pub proposed_trims: BTreeMap<BlockId, Instant>,
    /// Replicas that are checked against their checksums, so that others may be trimmed.
    pub checks: BTreeMap<BlockId, ReplicaCheck>,
    /// Replicas that contain their block, and are not yet exactly that.
    pub to_cut: BTreeSet<BlockId>,
    /// Replicas of live blocks that it has been told to delete, until it says that it has.
    pub being_deleted: FxHashSet<BlockId>,
    /// Blocks that it could copy, by their number of good replicas, so the most endangered come
    /// first. An entry may be outdated; it is checked when its turn comes.
    pub copy_candidates: BTreeSet<(usize, BlockId)>,
    pub moving: Option<MoveBatch>,
    pub sent: SentOrders,
    /// Its health at the last round of planning.
    pub planned_health: Health,
}

impl DatanodeDescriptor {
    pub fn new(
        cluster: ClusterId,
        introduction: &Introduction,
        contact: LastContact,
    ) -> FsResult<Self> {
        let Introduction { id, address, web, host_name, usage, .. } = introduction;
        if [address, host_name]
            .into_iter()
            .chain(&web.http)
            .chain(&web.https)
            .any(|name| name.len() > MAX_HOST || name.contains(char::is_control))
        {
            return Err(ErrorKind::InvalidArgument
                .because("the datanode's host name is too long or has control characters"));
        }
        if !introduction.position.is_possible() {
            return Err(ErrorKind::InvalidArgument
                .because(format_args!("no journal reaches {}", introduction.position)));
        }
        let (host, _port) = address.rsplit_once(':').ok_or_else(|| {
            ErrorKind::InvalidArgument.because("the datanode's address names no port")
        })?;
        Ok(Self {
            address: DatanodeAddress { cluster, id: *id, address: address.clone() },
            web: web.clone(),
            revocations: 0,
            host: host.to_owned(),
            host_name: host_name.clone(),
            token: fastrand::u64(..),
            run: introduction.run,
            displaced: Vec::new(),
            is_stopping: false,
            is_dismissed: false,
            moving: None,
            contact,
            usage: *usage,
            blocks: BlockSet::default(),
            unconfirmed: Some(BlockSet::default()),
            has_ended_report: false,
            lacking: FxHashSet::default(),
            last_sequence: 0,
            fenced_at: 0,
            to_delete: BTreeMap::new(),
            proposed_trims: BTreeMap::new(),
            checks: BTreeMap::new(),
            to_cut: BTreeSet::new(),
            being_deleted: FxHashSet::default(),
            copy_candidates: BTreeSet::new(),
            sent: SentOrders::default(),
            planned_health: Health::Joining,
        })
    }

    pub fn health(&self, settings: &ClusterSettings, now: Instant) -> Health {
        match now.saturating_duration_since(self.contact.time) {
            _ if self.is_dismissed => Health::Dead,
            silence if silence >= settings.dead_after => Health::Dead,
            silence if silence >= settings.stale_after => Health::Stale,
            _ if self.is_stopping => Health::Stale,
            _ if self.unconfirmed.is_some() => Health::Joining,
            _ => Health::Live,
        }
    }

    pub fn names(&self) -> DatanodeNames<'_> {
        DatanodeNames {
            announced: &self.address.address,
            host_name: &self.host_name,
            source: self.contact.source,
        }
    }

    /// If it still runs, it must register again.
    pub fn dismiss(&mut self) {
        self.is_dismissed = true;
        self.token = fastrand::u64(..);
    }

    pub fn has_no_volume(&self) -> bool {
        self.usage.failed_volumes > 0 && self.usage.capacity == 0
    }

    pub fn describe(&self, settings: &ClusterSettings, now: Instant) -> DatanodeReport {
        let silence = now.saturating_duration_since(self.contact.time);
        let mut report =
            DatanodeReport::new(&self.address, self.health(settings, now), &self.usage);
        report.http_address = self.web.http.clone();
        report.https_address = self.web.https.clone();
        report.host_name = self.host_name.clone();
        report.last_contact_ms = silence.as_millis() as u64;
        report.replicas = self.blocks.len() as u64;
        report.bytes_moving = self.moving.as_ref().map_or(0, MoveBatch::bytes);
        report.transport = self.contact.transport.to_string();
        report.rdma_port = self.contact.rdma_port.clone();
        report.fallback = self.contact.fallback.clone();
        report
    }
}
