//! What is known of a cluster. As JSON, this is the output of `dfsadmin -report --json`, so a
//! field's name never changes.

use std::fmt;

use serde::Serialize;
use verbline_protocol as wire;

/// The cluster at one moment. The counts of ailing blocks follow a change within a heartbeat or two.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ClusterReport {
    /// Set by the format.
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
    /// That of all datanodes that are not dead.
    pub space: Space,
    /// Every datanode that has registered since the namenode started, by address.
    pub datanodes: Vec<DatanodeReport>,
}

/// Disk space, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DatanodeReport {
    /// Its stored UUID.
    pub id: String,
    /// Its RPC port, as `host:port`.
    pub address: String,
    /// Its port for WebHDFS and metrics, likewise.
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
    /// That of its working volumes.
    pub space: Space,
    /// The number of its volumes that have failed.
    pub failed_volumes: u64,
    /// What it has received and sent.
    pub traffic: DatanodeTraffic,
}

/// A datanode's traffic since it started, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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
    pub(crate) fn new(report: wire::ClusterReport) -> Self {
        let datanodes: Vec<_> = report.datanodes.into_iter().map(DatanodeReport::new).collect();
        let sum = |part: fn(Space) -> u64| {
            datanodes
                .iter()
                .filter(|node| node.health != Health::Dead)
                .map(|node| part(node.space))
                .fold(0, u64::saturating_add)
        };
        Self {
            cluster_id: report.cluster_id.to_string(),
            safe_mode: report.safe_mode,
            inodes: report.inodes,
            blocks: report.blocks,
            under_replicated_blocks: report.ailing.under_replicated,
            corrupt_blocks: report.ailing.corrupt,
            missing_blocks: report.ailing.missing,
            open_files: report.open_files,
            journal_syncs: report.journal_syncs,
            space: Space {
                capacity: sum(|space| space.capacity),
                used: sum(|space| space.used),
                remaining: sum(|space| space.remaining),
            },
            datanodes,
        }
    }
}

impl DatanodeReport {
    fn new(node: wire::DatanodeReport) -> Self {
        let usage = node.usage;
        Self {
            id: node.id.to_string(),
            address: node.address,
            http_address: node.http_address,
            host_name: node.host_name,
            health: match node.health {
                wire::Health::Live => Health::Live,
                wire::Health::Joining => Health::Joining,
                wire::Health::Stale => Health::Stale,
                wire::Health::Dead => Health::Dead,
            },
            last_contact_ms: node.last_contact_ms,
            replicas: node.replicas,
            transport: node.transport,
            rdma_port: node.rdma_port,
            fallback: node.fallback,
            space: Space { capacity: usage.capacity, used: usage.used, remaining: usage.remaining },
            failed_volumes: usage.failed_volumes,
            traffic: DatanodeTraffic {
                bulk_bytes_received: usage.bulk_bytes_received,
                bulk_bytes_sent: usage.bulk_bytes_sent,
                bulk_bytes_copied: usage.bulk_bytes_copied,
                frame_bytes_received: usage.frame_bytes_received,
                frame_bytes_sent: usage.frame_bytes_sent,
            },
        }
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
