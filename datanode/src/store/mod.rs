//! The data folder and the list of its replicas.
//!
//! A replica's name holds its block and stamp, and its folder its state, so each changes by one
//! rename: `verbline-writing/blk_7_12`, then `verbline-finalized/07/blk_7_12`.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use tokio::sync::Notify;
use verbline_conf::keys;
use verbline_disk::{DiskError, During, Folder, Space, sync_folder};
use verbline_protocol::{
    Block, BlockId, ErrorKind, FsError, FsResult, REPORT_PAGE, Replica, ReplicaState, Stamp,
};

use crate::identity::{self, Identity};
use crate::replica_file::{self, ReplicaFile};
use crate::{disk_failure, unreadable};

const WRITING: &str = "verbline-writing";
const FINALIZED: &str = "verbline-finalized";
const CORRUPT: &str = "verbline-corrupt";
/// Copies on their way in. Their source has the bytes, so they are dropped at the next start.
const COPYING: &str = "verbline-copying";
const FOLDERS: [&str; 4] = [WRITING, FINALIZED, CORRUPT, COPYING];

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
    /// Changed blocks, and whether a deletion was ordered for each.
    unreported: BTreeMap<BlockId, bool>,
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
        ReplicaState::Corrupt => CORRUPT.into(),
    }
}

fn already_has(id: BlockId) -> FsError {
    ErrorKind::AlreadyExists.because(format_args!("it already has a replica of {id}"))
}

fn remove(path: &Path) -> Result<(), DiskError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.during("delete", path),
    }
}

impl Catalog {
    /// Returns the replica that this one takes the place of.
    fn list(&mut self, replica: Replica) -> Option<Replica> {
        self.used += replica.block.length;
        self.replicas.insert(replica.block.id, replica).inspect(|old| self.used -= old.block.length)
    }
}

impl Store {
    pub fn open(path: &Path, sync_on_close: bool) -> Result<Self, DiskError> {
        let is_own = |name: &str| name.starts_with(identity::FILE_NAME) || FOLDERS.contains(&name);
        let folder = Folder::open(path, "datanode", keys::DATA_FOLDER.name(), is_own)?;
        let is_new = folder.names_in("")?.iter().all(|name| !FOLDERS.contains(&name.as_str()));
        let identity = Identity::open(folder.path().join(identity::FILE_NAME), is_new)?;
        FOLDERS.iter().try_for_each(|name| folder.create_inside(name).map(drop))?;
        for name in folder.names_in(COPYING)?.iter().filter(|name| parse_name(name).is_some()) {
            remove(&folder.path().join(COPYING).join(name))?;
        }

        let store = Self {
            identity,
            sync_on_close,
            changed: Notify::new(),
            folder,
            making_folder: Mutex::default(),
            catalog: Mutex::default(),
        };
        store.scan(Path::new(WRITING), ReplicaState::RecoveredAtStart)?;
        store.scan(Path::new(CORRUPT), ReplicaState::Corrupt)?;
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
            // A crash can come between a copy's arrival and the removal of what it replaces.
            let found = Replica { block: Block { id, stamp, length }, state };
            let other = catalog.replicas.get(&id).copied();
            let (kept, replaced) = match other {
                Some(other) if other.block.stamp > stamp => (other, Some(found)),
                _ => (found, other),
            };
            catalog.list(kept);
            if let Some(replaced) = replaced.filter(|_| kept.state == ReplicaState::Finalized) {
                remove(&self.path_of(id, replaced.block.stamp, replaced.state))?;
            }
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
                return Err(already_has(id));
            }
        }
        self.create_file(self.path_of(id, stamp, ReplicaState::Writing), id)
    }

    /// Starts a copy of `block`, unless there is a good or a newer replica of it already. It must
    /// later be finalised and released, or else discarded.
    pub fn create_copy(&self, block: Block) -> FsResult<ReplicaFile> {
        let Block { id, stamp, .. } = block;
        {
            let mut catalog = self.catalog.lock();
            let is_needless = |old: &Replica| {
                old.block.stamp > stamp || *old == Replica { block, state: ReplicaState::Finalized }
            };
            if catalog.replicas.get(&id).is_some_and(is_needless) || !catalog.busy.insert(id) {
                return Err(already_has(id));
            }
        }
        self.create_file(self.folder.path().join(COPYING).join(format!("{id}_{stamp}")), id)
    }

    pub fn discard_copy(&self, file: &ReplicaFile, id: BlockId) -> Result<(), DiskError> {
        let removed = remove(file.path());
        self.catalog.lock().busy.remove(&id);
        removed
    }

    fn create_file(&self, path: PathBuf, id: BlockId) -> FsResult<ReplicaFile> {
        ReplicaFile::create(path, id).map_err(|error| {
            self.catalog.lock().busy.remove(&id);
            disk_failure(error)
        })
    }

    /// Makes an unfinished replica's bytes and name durable.
    pub fn sync(&self, file: &ReplicaFile) -> Result<(), DiskError> {
        file.sync().and_then(|()| sync_folder(&self.folder.path().join(WRITING)))
    }

    /// Moves a whole replica to its place. If that cannot be made durable, it stays unfinished.
    pub fn finalize(&self, file: &ReplicaFile, block: Block, sync: bool) -> Result<(), DiskError> {
        if sync {
            file.sync()?;
        }
        let folder = {
            let _alone = self.making_folder.lock();
            self.folder.create_inside(folder_of(block.id, ReplicaState::Finalized))?
        };
        let path = self.path_of(block.id, block.stamp, ReplicaState::Finalized);
        fs::rename(file.path(), &path).during("finalise", file.path())?;
        if sync && let Err(error) = sync_folder(&folder) {
            return fs::rename(&path, file.path()).during("take back", &path).and(Err(error));
        }
        let replaced =
            self.replica(block.id).map(|old| self.path_of(block.id, old.block.stamp, old.state));
        if let Some(Err(error)) = replaced.filter(|old| *old != path).map(|old| remove(&old)) {
            tracing::warn!("{error}; the next start will try again");
        }
        Ok(())
    }

    /// Lists a replica whose write has ended, and has it reported.
    pub fn release(&self, replica: Replica) {
        let mut catalog = self.catalog.lock();
        let id = replica.block.id;
        catalog.busy.remove(&id);
        catalog.list(replica);
        catalog.unreported.entry(id).or_default();
        self.changed.notify_one();
    }

    pub fn replica(&self, id: BlockId) -> Option<Replica> {
        self.catalog.lock().replicas.get(&id).copied()
    }

    /// Marks a finalised replica as corrupt, unless it has been replaced or deleted meanwhile.
    pub fn condemn(&self, block: Block) -> Result<(), DiskError> {
        let Block { id, stamp, .. } = block;
        {
            let mut catalog = self.catalog.lock();
            if catalog.replicas.get(&id) != Some(&Replica { block, state: ReplicaState::Finalized })
                || !catalog.busy.insert(id)
            {
                return Ok(());
            }
        }
        let (from, to) = (
            self.path_of(id, stamp, ReplicaState::Finalized),
            self.path_of(id, stamp, ReplicaState::Corrupt),
        );
        let moved = fs::rename(&from, &to).during("set aside", &from);
        // Even if the file cannot be moved, it must stop counting as good.
        self.release(Replica { block, state: ReplicaState::Corrupt });
        moved.and_then(|()| sync_folder(&self.folder.path().join(CORRUPT)))
    }

    /// Opens a replica that was once whole, and returns its length too.
    pub fn open_for_reading(&self, id: BlockId, stamp: Stamp) -> FsResult<(ReplicaFile, u64)> {
        let was_whole = |state| matches!(state, ReplicaState::Finalized | ReplicaState::Corrupt);
        let replica = self
            .replica(id)
            .filter(|replica| replica.block.stamp == stamp && was_whole(replica.state));
        let replica = replica.ok_or_else(|| {
            ErrorKind::NotFound
                .because(format_args!("it has no finished replica of {id} with stamp {stamp}"))
        })?;
        Ok((
            ReplicaFile::open(self.path_of(id, stamp, replica.state), id).map_err(unreadable)?,
            replica.block.length,
        ))
    }

    /// Deletes a replica if it has this stamp and is not being replaced. Either way, the namenode
    /// hears that the order is dealt with. A replica that a crash brings back is reported at the
    /// next start, so this needs no sync.
    pub fn delete(&self, id: BlockId, stamp: Stamp) -> Result<(), DiskError> {
        let replica = {
            let Catalog { replicas, busy, .. } = &mut *self.catalog.lock();
            let matches = replicas.get(&id).is_some_and(|replica| replica.block.stamp == stamp);
            (matches && busy.insert(id)).then(|| replicas.remove(&id)).flatten()
        };
        let removed =
            replica.map_or(Ok(()), |replica| remove(&self.path_of(id, stamp, replica.state)));
        let mut catalog = self.catalog.lock();
        if let Some(replica) = replica {
            catalog.busy.remove(&id);
            catalog.used -= replica.block.length;
        }
        catalog.unreported.insert(id, true);
        self.changed.notify_one();
        removed
    }

    pub fn random_block(&self) -> Option<BlockId> {
        let catalog = self.catalog.lock();
        catalog.replicas.keys().nth(fastrand::usize(..=catalog.replicas.len())).copied()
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

    /// Up to `limit` changes: the replicas as they are now, and the deletions dealt with.
    pub fn take_changes(&self, limit: usize) -> (Vec<Replica>, Vec<BlockId>) {
        let Catalog { replicas, unreported, .. } = &mut *self.catalog.lock();
        let (mut present, mut removed) = (Vec::new(), Vec::new());
        for (id, had_deletion) in std::iter::from_fn(|| unreported.pop_first()).take(limit / 2) {
            present.extend(replicas.get(&id));
            removed.extend(had_deletion.then_some(id));
        }
        (present, removed)
    }
}
