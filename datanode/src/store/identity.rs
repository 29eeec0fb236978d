//! Who a datanode is, which cluster it belongs to, and how far it has seen that cluster's journal.
//! Each volume has a copy.

use prost::Message;
use uuid::Uuid;
use verbline_disk::{DiskError, FileFormat, Folder};
use verbline_protocol::{BlockId, ClusterId, DatanodeId, JournalPosition};

pub(super) const FILE_NAME: &str = "verbline-identity";
/// Its version stands for the whole volume, whose replicas are not opened at start: it is raised
/// before any other file there is written in a newer format.
pub(super) const FORMAT: FileFormat = FileFormat { magic: *b"VRBLDNID", version: 1 };

#[derive(Clone, PartialEq, Message)]
struct StoredIdentity {
    #[prost(bytes, tag = 1)]
    datanode: Vec<u8>,
    /// Empty until the first registration.
    #[prost(bytes, tag = 2)]
    cluster: Vec<u8>,
    #[prost(uint64, tag = 3)]
    epoch: u64,
    #[prost(uint64, tag = 4)]
    index: u64,
    /// This and the next two are the [`VolumeSet`]. No replica's bytes depend on them.
    #[prost(uint64, tag = 5)]
    volume_changes: u64,
    #[prost(uint64, tag = 6)]
    volume_count: u64,
    #[prost(uint64, optional, tag = 7)]
    last_block_before_change: Option<u64>,
}

/// What a datanode remembers of its volumes. One that is taken away, or comes back empty, may have
/// had any earlier block. Of two such records, the greater is the newer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct VolumeSet {
    /// The starts that have found other volumes than the start before.
    pub changes: u64,
    /// 0 if it was never stored.
    pub count: u64,
    /// The namenode's last block at the first registration after the latest change.
    pub last_block_before_change: Option<BlockId>,
}

impl VolumeSet {
    /// The highest block whose replica may be on a volume that is gone.
    pub fn last_possibly_lost_block(self) -> BlockId {
        let unknown = if self.changes == 0 { 0 } else { u64::MAX };
        self.last_block_before_change.unwrap_or(BlockId(unknown))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Identity {
    pub id: DatanodeId,
    pub cluster: Option<ClusterId>,
    pub position: JournalPosition,
    pub(super) volumes: VolumeSet,
}

impl Identity {
    /// One that knows nothing else.
    pub(super) fn of(id: DatanodeId) -> Self {
        Self {
            id,
            cluster: None,
            position: JournalPosition::default(),
            volumes: VolumeSet::default(),
        }
    }

    /// All that either knows; `None` if they are of different datanodes or clusters.
    pub(super) fn merged(self, other: Self) -> Option<Self> {
        let cluster = self.cluster.or(other.cluster);
        (self.id == other.id && other.cluster.or(cluster) == cluster).then(|| Self {
            cluster,
            position: self.position.max(other.position),
            volumes: self.volumes.max(other.volumes),
            ..self
        })
    }

    pub(super) fn load(folder: &Folder) -> Result<Option<Self>, DiskError> {
        let Some(stored) = FORMAT.load::<StoredIdentity>(folder, FILE_NAME)? else {
            return Ok(None);
        };
        let uuid = |bytes: &[u8]| {
            Uuid::from_slice(bytes)
                .map_err(|error| DiskError::damaged(&folder.path().join(FILE_NAME), 0, error))
        };
        let cluster =
            if stored.cluster.is_empty() { None } else { Some(ClusterId(uuid(&stored.cluster)?)) };
        Ok(Some(Self {
            id: DatanodeId(uuid(&stored.datanode)?),
            cluster,
            position: JournalPosition { epoch: stored.epoch, index: stored.index },
            volumes: VolumeSet {
                changes: stored.volume_changes,
                count: stored.volume_count,
                last_block_before_change: stored.last_block_before_change.map(BlockId),
            },
        }))
    }

    pub(super) fn store(self, folder: &Folder) -> Result<(), DiskError> {
        let cluster = self.cluster.map(|cluster| cluster.0.as_bytes().to_vec()).unwrap_or_default();
        let stored = StoredIdentity {
            datanode: self.id.0.as_bytes().to_vec(),
            cluster,
            epoch: self.position.epoch,
            index: self.position.index,
            volume_changes: self.volumes.changes,
            volume_count: self.volumes.count,
            last_block_before_change: self.volumes.last_block_before_change.map(|block| block.0),
        };
        FORMAT.store(folder, FILE_NAME, &stored, &[])
    }
}
