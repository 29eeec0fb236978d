//! The namenode's service for datanodes. A datanode registers with each member of the group.

use serde::{Deserialize, Serialize};
use verbline_rpc::Context;

use crate::{
    Block, BlockId, ClusterId, DatanodeAddress, DatanodeId, FsResult, GenerationStamp,
    JournalPosition, Revocations, RunId, WebAddresses,
};

/// The most replicas in one report.
pub const REPORT_PAGE: usize = 10_000;

/// Registration, heartbeats and block reports. A datanode registers again only when the namenode
/// does not know it, so each call may be repeated, and each reply may be lost.
/// A token's holder is refused.
#[verbline_rpc::service(name = "membership", evolvable, failure = "crate::is_failure")]
pub trait Membership {
    /// Joins the cluster, replacing an earlier registration. If another process still runs with
    /// this id or address, the error is [`AlreadyExists`](crate::ErrorKind::AlreadyExists).
    async fn register(&self, context: &Context, datanode: Introduction) -> FsResult<Welcome>;

    /// Says that the datanode is alive, and fetches its orders.
    async fn heartbeat(
        &self,
        context: &Context,
        registration: Registration,
        heartbeat: Heartbeat,
    ) -> FsResult<Orders>;

    /// Says which replicas the datanode has.
    async fn report(
        &self,
        context: &Context,
        registration: Registration,
        report: BlockReport,
    ) -> FsResult<()>;

    /// Says that the datanode is about to stop, so that clients are sent elsewhere.
    async fn announce_stop(&self, context: &Context, registration: Registration) -> FsResult<()>;
}

/// What a datanode says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Introduction {
    /// Its stored UUID.
    pub id: DatanodeId,
    /// Random for each start.
    pub run: RunId,
    /// The cluster that its folder belongs to, unless the folder is new.
    pub cluster: Option<ClusterId>,
    /// The highest position of the journal that it has seen.
    pub position: JournalPosition,
    /// Its own name for its host, for people only.
    pub host_name: String,
    /// Where others reach its RPC port, as `host:port`.
    pub address: String,
    /// Its ports for WebHDFS and metrics, likewise.
    pub web: WebAddresses<String>,
    /// Its space.
    pub usage: Usage,
}

/// The answer to a registration.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Welcome {
    /// The namenode's cluster.
    pub cluster: ClusterId,
    /// What the datanode's further calls name.
    pub registration: Registration,
    /// Only from the active namenode.
    pub leader: Option<LeaderInfo>,
}

/// The part of an answer that only the active namenode gives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaderInfo {
    /// That namenode's epoch. A datanode that has had orders of a later one takes nothing from it.
    pub epoch: u64,
    /// Every block that is added from now on has a higher id.
    pub last_block: BlockId,
    /// The addresses of the group's members, unless it is alone.
    pub namenodes: Vec<String>,
    /// The tokens to refuse, if the datanode has another version.
    pub revocations: Option<Revocations>,
}

/// One registration of one datanode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    /// The datanode.
    pub datanode: DatanodeId,
    /// Random, so that calls from an earlier registration are refused.
    pub token: u64,
}

/// A datanode's space and traffic, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The size of its file systems, less the reserved space.
    pub capacity: u64,
    /// What its replicas hold.
    pub used: u64,
    /// What it can still write.
    pub remaining: u64,
    /// What it can still write on the volume that has most room.
    pub largest_room: u64,
    /// The number of its volumes that have failed or hang.
    pub failed_volumes: u64,
    /// Received on the RDMA bulk path since it started.
    pub bulk_bytes_received: u64,
    /// Sent on the RDMA bulk path.
    pub bulk_bytes_sent: u64,
    /// Of those two, what was copied on the way.
    pub bulk_bytes_copied: u64,
    /// Received in frames, over either transport.
    pub frame_bytes_received: u64,
    /// Sent in frames.
    pub frame_bytes_sent: u64,
}

/// A datanode's sign of life.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Counts a registration's heartbeats from 1. A late one is ignored.
    pub sequence: u64,
    /// The sequence number of the last heartbeat whose orders it has had. It will never act on the
    /// orders of any between that and this one.
    pub last_answered: u64,
    /// How many more replicas it can be ordered to copy.
    pub copy_room: usize,
    /// The version of the [`Revocations`] that it follows.
    pub revocations: u64,
    /// Its space.
    pub usage: Usage,
}

/// The answer to a heartbeat.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    /// The journal's committed position, to store before obeying. It is withheld from a datanode
    /// that is ahead, which must keep its evidence.
    pub position: JournalPosition,
    /// Replicas to delete, each only if its stamp matches.
    pub delete: Vec<(BlockId, GenerationStamp)>,
    /// Replicas to copy, each down its pipeline.
    pub copy: Vec<(Block, Vec<DatanodeAddress>)>,
    /// Replicas to copy for the balancer.
    pub moves: Option<MoveOrders>,
    /// Replicas to cut and finalise as the block that they [contain](Replica::contains), each only
    /// if it is still as it was reported.
    pub cut: Vec<(Replica, Block)>,
    /// Replicas to check against their checksums, so that others may be deleted.
    pub check: Vec<Block>,
    /// Blocks whose orders were lost. Each is to be reported as a deletion that is dealt with.
    pub report: Vec<BlockId>,
    /// Only from the active namenode. Any other gives no orders but `report`.
    pub leader: Option<LeaderInfo>,
}

/// A replica's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaState {
    /// It is unfinished, and has every byte that this datanode acknowledged.
    Writing,
    /// It is unfinished, and is what could be verified after a restart or a failed sync.
    RecoveredAtStart,
    /// It is whole.
    Finalized,
    /// It was whole, but has failed a check of its checksums. Its other chunks can still be read.
    Corrupt,
}

/// One datanode's copy of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// With the stamp and length of this copy.
    pub block: Block,
    /// Its state.
    pub state: ReplicaState,
}

impl Replica {
    /// Whether it has all the bytes of `block`. It may have more, or a later stamp: from a write
    /// that is still open, that a forced recovery gave up, or that a restored namenode lacks.
    pub fn contains(&self, block: Block) -> bool {
        self.block.stamp >= block.stamp
            && self.block.length >= block.length
            && self.state != ReplicaState::Corrupt
    }
}

/// News of replicas: a page of a full report, or recent changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BlockReport {
    /// Counts a registration's reports of both kinds from 1. A late one is ignored.
    pub sequence: u64,
    /// The highest position of the journal that the datanode has seen. A namenode that lags holds
    /// the report back until it has come so far.
    pub position: JournalPosition,
    /// The datanode refuses orders from before this epoch, and has reported all that it did on such
    /// orders.
    pub fenced_at: u64,
    /// Replicas that the datanode has.
    pub present: Vec<Replica>,
    /// Replicas that it has lost, and deletions that it has dealt with. If it has the block all the
    /// same, that is also in `present`.
    pub removed: Vec<BlockId>,
    /// Blocks that it was ordered to copy and could not.
    pub failed_copies: Vec<BlockId>,
    /// Replicas that it was ordered to check, and found sound.
    pub sound: Vec<Block>,
    /// Whether this ends the full report, so that whatever it has not mentioned is gone.
    pub ends_full_report: bool,
}

impl BlockReport {
    /// How many blocks it names, which may be up to [`REPORT_PAGE`].
    pub fn items(&self) -> usize {
        self.present.len() + self.removed.len() + self.failed_copies.len() + self.sound.len()
    }
}

/// Copies that go one after another, and make way for repairs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveOrders {
    /// The replicas to copy.
    pub blocks: Vec<Block>,
    /// The datanode to copy them to.
    pub target: DatanodeAddress,
    /// The limit on the rate of copying.
    pub bytes_per_second: u64,
}
