//! Who a datanode is, which cluster it belongs to, and how far it has seen that cluster's journal.
//! Each volume has a copy.

use prost::Message;
use uuid::Uuid;
use verbline_disk::{DiskError, FileFormat, Folder};
use verbline_protocol::{ClusterId, DatanodeId, Position};

pub(super) const FILE_NAME: &str = "verbline-identity";
/// Its version stands for the whole volume, whose replicas are not opened at start: it is raised
/// before any other file there is written in a newer format.
pub(super) const FORMAT: FileFormat = FileFormat { magic: *b"VRBLDNID", version: 1 };

#[derive(Clone, PartialEq, Message)]
struct Stored {
    #[prost(bytes, tag = 1)]
    datanode: Vec<u8>,
    /// Empty until the first registration.
    #[prost(bytes, tag = 2)]
    cluster: Vec<u8>,
    #[prost(uint64, tag = 3)]
    term: u64,
    #[prost(uint64, tag = 4)]
    index: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Identity {
    pub id: DatanodeId,
    pub cluster: Option<ClusterId>,
    pub position: Position,
}

impl Identity {
    pub(super) fn random() -> Self {
        Self { id: DatanodeId(Uuid::new_v4()), cluster: None, position: Position::default() }
    }

    /// All that either knows; `None` if they are of different datanodes or clusters.
    pub(super) fn merged(self, other: Self) -> Option<Self> {
        let cluster = self.cluster.or(other.cluster);
        (self.id == other.id && other.cluster.or(cluster) == cluster).then(|| Self {
            cluster,
            position: self.position.max(other.position),
            ..self
        })
    }

    pub(super) fn load(folder: &Folder) -> Result<Option<Self>, DiskError> {
        let Some(stored) = FORMAT.load::<Stored>(folder, FILE_NAME)? else { return Ok(None) };
        let uuid = |bytes: &[u8]| {
            Uuid::from_slice(bytes)
                .map_err(|error| DiskError::damaged(&folder.path().join(FILE_NAME), 0, error))
        };
        let cluster =
            (!stored.cluster.is_empty()).then(|| uuid(&stored.cluster)).transpose()?.map(ClusterId);
        Ok(Some(Self {
            id: DatanodeId(uuid(&stored.datanode)?),
            cluster,
            position: Position { term: stored.term, index: stored.index },
        }))
    }

    pub(super) fn store(self, folder: &Folder) -> Result<(), DiskError> {
        let cluster = self.cluster.map(|cluster| cluster.0.as_bytes().to_vec()).unwrap_or_default();
        let stored = Stored {
            datanode: self.id.0.as_bytes().to_vec(),
            cluster,
            term: self.position.term,
            index: self.position.index,
        };
        FORMAT.store(folder, FILE_NAME, &stored, &[])
    }
}
