//! The namenode's service for operators.

use serde::{Deserialize, Serialize};

use crate::{ClusterId, DatanodeId, FsResult, Usage};

/// The state of the cluster. Anyone may ask; only the superuser may change it.
#[verbline_rpc::service(name = "admin")]
pub trait Admin {
    /// Describes the cluster and each datanode.
    async fn report(&self, user: String) -> FsResult<ClusterReport>;

    /// Acts on safe mode, and returns why it is on afterwards, if it is.
    async fn safe_mode(&self, user: String, action: SafeModeAction) -> FsResult<Option<String>>;

    /// Writes an image of the namespace as it is now, and trims the journal.
    async fn save_namespace(&self, user: String) -> FsResult<()>;
}

/// What to do about safe mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SafeModeAction {
    /// Only ask.
    Get,
    /// Refuse changes until told otherwise.
    Enter,
    /// Take changes again, even if blocks are missing.
    Leave,
    /// Leave even though a datanode knows of edits that the namenode lacks. Blocks that only
    /// those edits mention are then deleted.
    ForceExit,
}

/// The cluster at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClusterReport {
    /// Set by the format.
    pub cluster_id: ClusterId,
    /// Why the namenode is in safe mode, if it is.
    pub safe_mode: Option<String>,
    /// Files and directories, the root among them.
    pub inodes: u64,
    /// Blocks in all files.
    pub blocks: u64,
    /// Those that lack good replicas.
    pub ailing: AilingBlocks,
    /// Since the namenode started.
    pub journal_syncs: u64,
    /// Files that are open for writing.
    pub open_files: u64,
    /// Every datanode that has registered since the namenode started, by address.
    pub datanodes: Vec<DatanodeReport>,
}

/// Numbers of blocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AilingBlocks {
    /// With a good replica, but fewer than their file wants.
    pub under_replicated: u64,
    /// With corrupt replicas only.
    pub corrupt: u64,
    /// With no replica, or only on dead datanodes.
    pub missing: u64,
}

/// How recently a datanode was heard from, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Health {
    /// It has reported its replicas, and its heartbeats come.
    Live,
    /// It has registered, but not yet reported all its replicas.
    Joining,
    /// Its heartbeats are late.
    Stale,
    /// Its heartbeats have stopped.
    Dead,
}

/// One datanode.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DatanodeReport {
    /// Its stored UUID.
    pub id: DatanodeId,
    /// Its RPC port.
    pub address: String,
    /// Its [`HTTP_PORT`](crate::HTTP_PORT).
    pub http_address: Option<String>,
    /// Its own name for its host.
    pub host_name: String,
    /// How recently it was heard from.
    pub health: Health,
    /// Milliseconds since then.
    pub last_contact_ms: u64,
    /// The replicas that it has reported.
    pub replicas: u64,
    /// `rdma` or `tcp`, for its connection to the namenode.
    pub transport: String,
    /// Its RDMA port on that connection, such as `mlx5_0:1`.
    pub rdma_port: Option<String>,
    /// Why that connection fell back to TCP, if it did.
    pub fallback: Option<String>,
    /// Its space and traffic.
    pub usage: Usage,
}
