//! Who a datanode is, which cluster it belongs to, and how far it has seen that cluster's journal.

use std::path::PathBuf;

use parking_lot::Mutex;
use prost::Message;
use uuid::Uuid;
use verbline_disk::{DiskError, FileFormat};
use verbline_protocol::{ClusterId, DatanodeId, Position};

pub(crate) const FILE_NAME: &str = "verbline-identity";
const FORMAT: FileFormat = FileFormat { magic: *b"VRBLDNID", version: 1 };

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

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Knowledge {
    pub cluster: Option<ClusterId>,
    pub position: Position,
}

/// All methods block.
pub(crate) struct Identity {
    pub id: DatanodeId,
    path: PathBuf,
    /// Locked while the file is replaced, so writers that wait often find their work done.
    stored: Mutex<Knowledge>,
}

impl Identity {
    /// Reads the file, or makes a new identity if `may_create`.
    pub fn open(path: PathBuf, may_create: bool) -> Result<Self, DiskError> {
        let Some(stored) = FORMAT.load::<Stored>(&path)? else {
            if !may_create {
                return Err(DiskError::damaged(
                    &path,
                    0,
                    "it is missing, so the replicas beside it are of an unknown cluster",
                ));
            }
            let knowledge = Knowledge { cluster: None, position: Position::default() };
            let identity =
                Self { id: DatanodeId(Uuid::new_v4()), path, stored: Mutex::new(knowledge) };
            return identity.write(knowledge).map(|()| identity);
        };
        let uuid = |bytes: &[u8]| {
            Uuid::from_slice(bytes).map_err(|error| DiskError::damaged(&path, 0, error))
        };
        let cluster =
            (!stored.cluster.is_empty()).then(|| uuid(&stored.cluster)).transpose()?.map(ClusterId);
        let knowledge =
            Knowledge { cluster, position: Position { term: stored.term, index: stored.index } };
        Ok(Self { id: DatanodeId(uuid(&stored.datanode)?), path, stored: Mutex::new(knowledge) })
    }

    pub fn knowledge(&self) -> Knowledge {
        *self.stored.lock()
    }

    pub fn join(&self, cluster: ClusterId) -> Result<(), DiskError> {
        self.update(|known| Knowledge { cluster: known.cluster.or(Some(cluster)), ..known })
    }

    /// Durably notes that the journal has come as far as `position`.
    pub fn witness(&self, position: Position) -> Result<(), DiskError> {
        self.update(|known| Knowledge { position: known.position.max(position), ..known })
    }

    fn update(&self, change: impl FnOnce(Knowledge) -> Knowledge) -> Result<(), DiskError> {
        let mut stored = self.stored.lock();
        let changed = change(*stored);
        if changed != *stored {
            self.write(changed)?;
            *stored = changed;
        }
        Ok(())
    }

    fn write(&self, Knowledge { cluster, position }: Knowledge) -> Result<(), DiskError> {
        let cluster = cluster.map(|cluster| cluster.0.as_bytes().to_vec()).unwrap_or_default();
        FORMAT.store(
            &self.path,
            &Stored {
                datanode: self.id.0.as_bytes().to_vec(),
                cluster,
                term: position.term,
                index: position.index,
            },
            &[],
        )
    }
}
