//! The data folder and the list of its replicas.
//!
//! A replica's name holds its block and stamp, and its folder its state, so each changes by one
//! rename: `verbline-writing/blk_7_12`, then `verbline-finalized/07/blk_7_12`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use tokio::sync::Notify;
use verbline_conf::keys;
use verbline_disk::{DiskError, During, Folder, Space, sync_folder};
use verbline_protocol::{
    Block, BlockId, ErrorKind, FsResult, REPORT_PAGE, Replica, ReplicaState, Stamp,
};

use crate::disk_failure;
use crate::identity::{self, Identity};
use crate::replica_file::{self, ReplicaFile};

const WRITING: &str = "verbline-writing";
const FINALIZED: &str = "verbline-finalized";

/// Methods that touch files block.
pub(crate) struct Store {
    pub identity: Identity,
    pub sync_on_close: bool,
    /// Signals that there are changes to report.
    pub changed: Notify,
    folder: Folder,
    /// Held while a folder of finalised replicas is made, so that no one uses it before it is durable.
    making_folder: Mutex<()>,
    catalog: Mutex<Catalog>,
}

#[derive(Default)]
struct Catalog {
    /// Replicas that no write has open.
    replicas: BTreeMap<BlockId, Replica>,
    /// Blocks whose file is being written or deleted, which nothing else may touch.
    busy: BTreeSet<BlockId>,
    unreported: BTreeSet<BlockId>,
    used: u64,
}

fn parse_name(name: &str) -> Option<(BlockId, Stamp)> {
    let (id, stamp) = name.strip_prefix("blk_")?.split_once('_')?;
    Some((BlockId(id.parse().ok()?), Stamp(stamp.parse().ok()?)))
}

/// Relative to the data folder.
fn folder_of(id: BlockId, state: ReplicaState) -> PathBuf {
    match state {
        ReplicaState::Finalized => Path::new(FINALIZED).join(format!("{:02x}", id.0 % 256)),
        ReplicaState::Writing | ReplicaState::RecoveredAtStart => WRITING.into(),
    }
}

impl Store {
    pub fn open(path: &Path, sync_on_close: bool) -> Result<Self, DiskError> {
        let is_own = |name: &str| {
            name.starts_with(identity::FILE_NAME) || [WRITING, FINALIZED].contains(&name)
        };
        let folder = Folder::open(path, "datanode", keys::DATA_FOLDER.name(), is_own)?;
        let is_new =
            folder.names_in("")?.iter().all(|name| ![WRITING, FINALIZED].contains(&name.as_str()));
        let identity = Identity::open(folder.path().join(identity::FILE_NAME), is_new)?;
        folder.create_inside(WRITING)?;
        folder.create_inside(FINALIZED)?;

        let store = Self {
            identity,
            sync_on_close,
            changed: Notify::new(),
            folder,
            making_folder: Mutex::default(),
            catalog: Mutex::default(),
        };
        store.scan(Path::new(WRITING), ReplicaState::RecoveredAtStart)?;
        for name in store.folder.names_in(FINALIZED)? {
            store.scan(&Path::new(FINALIZED).join(name), ReplicaState::Finalized)?;
        }
        Ok(store)
    }

    fn scan(&self, relative: &Path, state: ReplicaState) -> Result<(), DiskError> {
        let mut catalog = self.catalog.lock();
        for name in self.folder.names_in(relative)? {
            let path = self.folder.path().join(relative).join(&name);
            let Some((id, stamp)) =
                parse_name(&name).filter(|&(id, stamp)| self.path_of(id, stamp, state) == path)
            else {
                tracing::warn!("{} is not a replica, and is left alone", path.display());
                continue;
            };
            let length =
                replica_file::block_length(path.metadata().during("examine", &path)?.len());
            catalog.replicas.insert(id, Replica { block: Block { id, stamp, length }, state });
            catalog.used += length;
        }
        Ok(())
    }

    fn path_of(&self, id: BlockId, stamp: Stamp, state: ReplicaState) -> PathBuf {
        self.folder.path().join(folder_of(id, state)).join(format!("{id}_{stamp}"))
    }

    /// The file system's size, and the bytes in replicas.
    pub fn space(&self) -> FsResult<(Space, u64)> {
        Ok((self.folder.space().map_err(disk_failure)?, self.catalog.lock().used))
    }

    /// Starts a replica, which must later be passed to [`Self::release`].
    pub fn create(&self, id: BlockId, stamp: Stamp) -> FsResult<ReplicaFile> {
        {
            let mut catalog = self.catalog.lock();
            if catalog.replicas.contains_key(&id) || !catalog.busy.insert(id) {
                return Err(ErrorKind::AlreadyExists
                    .because(format_args!("it already has a replica of {id}")));
            }
        }
        ReplicaFile::create(self.path_of(id, stamp, ReplicaState::Writing), id).map_err(|error| {
            self.catalog.lock().busy.remove(&id);
            disk_failure(error)
        })
    }

    /// Makes an unfinished replica's bytes and name durable.
    pub fn sync(&self, file: &ReplicaFile) -> Result<(), DiskError> {
        file.sync().and_then(|()| sync_folder(&self.folder.path().join(WRITING)))
    }

    /// Moves a whole replica to its place. If that cannot be made durable, it stays unfinished.
    pub fn finalize(&self, file: &ReplicaFile, block: Block) -> Result<(), DiskError> {
        if self.sync_on_close {
            file.sync()?;
        }
        let folder = {
            let _alone = self.making_folder.lock();
            self.folder.create_inside(folder_of(block.id, ReplicaState::Finalized))?
        };
        let path = self.path_of(block.id, block.stamp, ReplicaState::Finalized);
        fs::rename(file.path(), &path).during("finalise", file.path())?;
        if self.sync_on_close
            && let Err(error) = sync_folder(&folder)
        {
            return fs::rename(&path, file.path()).during("take back", &path).and(Err(error));
        }
        Ok(())
    }

    /// Lists a replica whose write has ended, and has it reported.
    pub fn release(&self, replica: Replica) {
        let mut catalog = self.catalog.lock();
        let Block { id, length, .. } = replica.block;
        catalog.busy.remove(&id);
        catalog.replicas.insert(id, replica);
        catalog.used += length;
        catalog.unreported.insert(id);
        self.changed.notify_one();
    }

    /// Opens a finalised replica, and returns its length too.
    pub fn open_for_reading(&self, id: BlockId, stamp: Stamp) -> FsResult<(ReplicaFile, u64)> {
        let replica = self.catalog.lock().replicas.get(&id).copied();
        let replica = replica.filter(|replica| {
            (replica.block.stamp, replica.state) == (stamp, ReplicaState::Finalized)
        });
        let replica = replica.ok_or_else(|| {
            ErrorKind::NotFound
                .because(format_args!("it has no finished replica of {id} with stamp {stamp}"))
        })?;
        Ok((
            ReplicaFile::open(self.path_of(id, stamp, replica.state), id).map_err(disk_failure)?,
            replica.block.length,
        ))
    }

    /// Deletes a replica if it has this stamp. One that a crash brings back is reported at the
    /// next start and deleted again, so this needs no sync.
    pub fn delete(&self, id: BlockId, stamp: Stamp) -> Result<(), DiskError> {
        let replica = {
            let mut catalog = self.catalog.lock();
            let Some(&replica) =
                catalog.replicas.get(&id).filter(|replica| replica.block.stamp == stamp)
            else {
                return Ok(());
            };
            catalog.replicas.remove(&id);
            catalog.busy.insert(id);
            replica
        };
        let path = self.path_of(id, stamp, replica.state);
        let removed = fs::remove_file(&path).or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
        });
        let mut catalog = self.catalog.lock();
        catalog.busy.remove(&id);
        catalog.used -= replica.block.length;
        catalog.unreported.insert(id);
        self.changed.notify_one();
        removed.during("delete", &path)
    }

    /// One page of the replicas, in order, as they are now.
    pub fn page(&self, after: Option<BlockId>) -> Vec<Replica> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.catalog
            .lock()
            .replicas
            .range((start, Bound::Unbounded))
            .take(REPORT_PAGE)
            .map(|(_, replica)| *replica)
            .collect()
    }

    /// One page of the blocks that have changed, as they are now: those present and those gone.
    pub fn take_changes(&self) -> (Vec<Replica>, Vec<BlockId>) {
        let Catalog { replicas, unreported, .. } = &mut *self.catalog.lock();
        let (mut present, mut removed) = (Vec::new(), Vec::new());
        for id in std::iter::from_fn(|| unreported.pop_first()).take(REPORT_PAGE) {
            match replicas.get(&id) {
                Some(replica) => present.push(*replica),
                None => removed.push(id),
            }
        }
        (present, removed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(store: &Store, id: u64, state: ReplicaState) -> Replica {
        let block = Block { id: BlockId(id), stamp: Stamp(5), length: 3 };
        let file = store.create(block.id, block.stamp).unwrap();
        file.write(0, b"abc", &[0; 4]).unwrap();
        if state == ReplicaState::Finalized {
            store.finalize(&file, block).unwrap();
        }
        store.release(Replica { block, state });
        Replica { block, state }
    }

    #[test]
    fn replicas_keep_their_state_across_a_restart_and_go_only_on_a_matching_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), true).unwrap();
        let (id, whole, partial) = (
            store.identity.id,
            write(&store, 1, ReplicaState::Finalized),
            write(&store, 2, ReplicaState::Writing),
        );
        assert_eq!(
            store.create(BlockId(1), Stamp(6)).err().unwrap().kind(),
            ErrorKind::AlreadyExists
        );
        drop(store);

        let store = Store::open(folder.path(), true).unwrap();
        assert_eq!(
            (store.identity.id, store.page(None)),
            (id, vec![whole, Replica { state: ReplicaState::RecoveredAtStart, ..partial }])
        );
        assert!(store.open_for_reading(BlockId(2), Stamp(5)).is_err());
        store.delete(BlockId(1), Stamp(4)).unwrap();
        store.delete(BlockId(2), Stamp(5)).unwrap();
        assert_eq!(
            (store.page(None), store.take_changes(), store.space().unwrap().1),
            (vec![whole], (vec![], vec![BlockId(2)]), 3)
        );
    }

    #[test]
    fn replicas_without_their_identity_are_not_adopted() {
        let folder = tempfile::tempdir().unwrap();
        write(&Store::open(folder.path(), true).unwrap(), 1, ReplicaState::Finalized);
        fs::remove_file(folder.path().join(identity::FILE_NAME)).unwrap();
        assert!(
            Store::open(folder.path(), true).err().unwrap().to_string().contains("unknown cluster")
        );
    }
}
