//! What is known of a cluster. As JSON, this is the output of `dfsadmin -report --json`, so a
//! field's name never changes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ClusterId, DatanodeAddress, NamenodeReport, Usage};

/// The cluster at one moment. The counts of ailing blocks follow a change within a heartbeat or
/// two.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterReport {
    /// Chosen when the namenode was formatted.
    pub cluster_id: String,
    /// Why the namenode is in safe mode, if it is.
    pub safe_mode: Option<String>,
    /// Files and directories, the root among them.
    pub inodes: u64,
    /// Blocks in all files.
    pub blocks: u64,
    /// Blocks with a good replica, but fewer than their file wants.
    pub under_replicated_blocks: u64,
    /// Blocks whose replicas have all failed their checksums.
    pub corrupt_blocks: u64,
    /// Blocks with no replica, or only on dead datanodes.
    pub missing_blocks: u64,
    /// Files that are open for writing.
    pub open_files: u64,
    /// Syncs of the journal since the namenode started.
    pub journal_syncs: u64,
    /// The space of all datanodes that are neither dead nor retiring.
    pub space: Space,
    /// Every datanode that has registered since the namenode started, by address.
    pub datanodes: Vec<DatanodeReport>,
    /// The members of the group, by name.
    pub namenodes: Vec<NamenodeReport>,
}

/// Disk space, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Space {
    /// The size of the file systems, less the reserved space.
    pub capacity: u64,
    /// What replicas hold.
    pub used: u64,
    /// What can still be written.
    pub remaining: u64,
}

/// How recently a datanode was heard from, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct DatanodeReport {
    /// Its stored UUID.
    pub id: String,
    /// Its RPC port, as `host:port`.
    pub address: String,
    /// Its port for WebHDFS and metrics, likewise.
    pub http_address: Option<String>,
    /// The same over TLS.
    pub https_address: Option<String>,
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
    /// The space of its working volumes.
    pub space: Space,
    /// The number of its volumes that have failed or hang.
    pub failed_volumes: u64,
    /// What it has received and sent.
    pub traffic: DatanodeTraffic,
    /// The progress of its retirement, if it is in `dfs.hosts.exclude`.
    pub retirement: Option<Retirement>,
    /// What it is moving to another datanode for the balancer.
    pub bytes_moving: u64,
}

/// The progress of a datanode that is to leave the cluster. HDFS calls that decommissioning.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retirement {
    /// Whether it can be stopped for good.
    pub is_complete: bool,
    /// Its blocks that do not have all their replicas elsewhere yet.
    pub blocks_left: u64,
    /// Files whose last block is still being written through it.
    pub open_files: u64,
    /// Why it cannot finish as things stand.
    pub obstacle: Option<String>,
}

/// A datanode's traffic since it started, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DatanodeTraffic {
    /// Received on the RDMA bulk path.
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

impl ClusterReport {
    /// For the namenode, which then fills in the counts.
    #[doc(hidden)]
    pub fn new(cluster_id: ClusterId, datanodes: Vec<DatanodeReport>) -> Self {
        let mut space = Space::default();
        for datanode in datanodes
            .iter()
            .filter(|datanode| datanode.health != Health::Dead && datanode.retirement.is_none())
        {
            space.capacity = space.capacity.saturating_add(datanode.space.capacity);
            space.used = space.used.saturating_add(datanode.space.used);
            space.remaining = space.remaining.saturating_add(datanode.space.remaining);
        }
        Self {
            cluster_id: cluster_id.to_string(),
            safe_mode: None,
            inodes: 0,
            blocks: 0,
            under_replicated_blocks: 0,
            corrupt_blocks: 0,
            missing_blocks: 0,
            open_files: 0,
            journal_syncs: 0,
            space,
            datanodes,
            namenodes: Vec::new(),
        }
    }
}

impl DatanodeReport {
    /// For the namenode, which then fills in the rest.
    #[doc(hidden)]
    pub fn new(datanode: &DatanodeAddress, health: Health, usage: &Usage) -> Self {
        Self {
            id: datanode.id.to_string(),
            address: datanode.address.clone(),
            http_address: None,
            https_address: None,
            host_name: String::new(),
            health,
            last_contact_ms: 0,
            replicas: 0,
            transport: String::new(),
            rdma_port: None,
            fallback: None,
            space: Space { capacity: usage.capacity, used: usage.used, remaining: usage.remaining },
            failed_volumes: usage.failed_volumes,
            retirement: None,
            bytes_moving: 0,
            traffic: DatanodeTraffic {
                bulk_bytes_received: usage.bulk_bytes_received,
                bulk_bytes_sent: usage.bulk_bytes_sent,
                bulk_bytes_copied: usage.bulk_bytes_copied,
                frame_bytes_received: usage.frame_bytes_received,
                frame_bytes_sent: usage.frame_bytes_sent,
            },
        }
    }

    /// Whether it is in `dfs.hosts.exclude`, and no block needs it any more.
    pub fn has_retired(&self) -> bool {
        self.retirement.as_ref().is_some_and(|retirement| retirement.is_complete)
    }
}

impl fmt::Display for Health {
    /// In lower case.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Live => "live",
            Self::Joining => "joining",
            Self::Stale => "stale",
            Self::Dead => "dead",
        })
    }
}
