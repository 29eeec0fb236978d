//! The files of one volume. All methods that touch them block, and hold no lock meanwhile.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use parking_lot::Mutex;
use verbline_conf::keys;
use verbline_disk::{Access, Disk, DiskError, During, Folder, Space};
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{Block, BlockId, Replica, ReplicaState};

use super::catalog::Entry;
use super::identity::{self, Identity};
use super::name::{BLOCKS, ReplicaName, Suffix, folder_of};
use super::read_cache::ReadCache;
use super::replica_file::{ReplicaFile, block_length};

pub(super) struct DataFolder {
    pub folder: Folder,
    /// Whether it had no folder of replicas when it was opened.
    pub was_blank: bool,
    pub read_cache: ReadCache,
    /// As stored. Only one job at a time may change it.
    identity: Mutex<Option<Identity>>,
    /// The folders of replicas whose own names have been synced.
    durable_folders: Mutex<BTreeSet<String>>,
}

/// The paths of everything directly inside [`BLOCKS`].
fn paths_in_blocks(folder: &Folder) -> Result<Vec<String>, DiskError> {
    let names = folder.names_in(BLOCKS)?;
    Ok(names.iter().map(|name| format!("{BLOCKS}/{name}")).collect())
}

/// The folders inside [`BLOCKS`] in which replicas are kept, in order. Other entries are left
/// alone.
fn replica_folders(folder: &Folder) -> Result<Vec<String>, DiskError> {
    let present = BTreeSet::from_iter(paths_in_blocks(folder)?);
    let possible = (0..256).map(|low_byte| folder_of(BlockId(low_byte)));
    Ok(possible.filter(|inner| present.contains(inner)).collect())
}

/// Whether any of the `inner_folders` has an entry, be it a replica or not.
fn has_any_entry(folder: &Folder, inner_folders: &[String]) -> Result<bool, DiskError> {
    for inner in inner_folders {
        if !folder.names_in(inner)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl DataFolder {
    pub fn open(disk: &Disk, path: &Path) -> Result<Self, DiskError> {
        let is_own = |name: &str| name.starts_with(identity::FILE_NAME) || name == BLOCKS;
        let folder = disk.open_folder(
            path,
            "datanode",
            keys::DATA_FOLDERS.name(),
            &[identity::FORMAT],
            is_own,
        )?;
        let identity = Identity::load(&folder)?;
        let was_blank = folder.names_in("")?.iter().all(|name| name != BLOCKS);
        // A start that was emptied half way leaves folders with nothing in them.
        let was_blank =
            was_blank || identity.is_none() && !has_any_entry(&folder, &paths_in_blocks(&folder)?)?;
        if identity.is_none() && !was_blank {
            return Err(DiskError::damaged(
                &folder.path().join(identity::FILE_NAME),
                0,
                "it is missing, so the replicas beside it are of an unknown cluster",
            ));
        }
        let identity = Mutex::new(identity);
        Ok(Self {
            folder,
            was_blank,
            read_cache: ReadCache::default(),
            identity,
            durable_folders: Mutex::default(),
        })
    }

    /// Opens a folder that has failed, if it is back and takes data. An empty one may be only the
    /// place where a disk is to be mounted, so that waits for the next start.
    pub fn reopen(disk: &Disk, path: &Path, own: Identity) -> Result<Self, DiskError> {
        if !disk.has_folder(path)? {
            return Err(io::ErrorKind::NotFound.into()).during("open", path);
        }
        let folder = Self::open(disk, path)?;
        let problem = match folder.identity() {
            None => "it is missing; an empty folder is taken into use at the next start",
            Some(found) if found.merged(own).is_none() => "it is another datanode's",
            Some(_) if folder.was_blank => {
                "the replicas beside it are gone; start the datanode again"
            }
            Some(_) => {
                return match folder.probe_by_writing() {
                    Err(error) if !error.is_out_of_space() => Err(error),
                    _ => Ok(folder),
                };
            }
        };
        Err(DiskError::damaged(&path.join(identity::FILE_NAME), 0, problem))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn space(&self) -> Result<Space, DiskError> {
        self.folder.space()
    }

    pub fn identity(&self) -> Option<Identity> {
        *self.identity.lock()
    }

    /// Whether `news` adds nothing to what it has stored.
    pub fn has_stored(&self, news: Identity) -> bool {
        self.identity().is_some_and(|stored| stored.merged(news) == Some(stored))
    }

    /// Durably adds `news` to the identity.
    pub fn persist_identity(&self, news: Identity) -> Result<(), DiskError> {
        let stored = self.identity();
        let merged = stored.and_then(|stored| stored.merged(news)).unwrap_or(news);
        if Some(merged) != stored {
            // An empty folder in the volume's place must not get its identity.
            if stored.is_some() {
                self.check_present()?;
            }
            merged.store(&self.folder)?;
            *self.identity.lock() = Some(merged);
        }
        Ok(())
    }

    /// Fails if the folder has been deleted, moved or emptied since it was opened.
    pub fn check_present(&self) -> Result<(), DiskError> {
        self.folder.length(identity::FILE_NAME).map(drop)
    }

    /// Checks that the volume is still there, and is still this datanode's. It closes the replicas
    /// that were kept open: an open file would hide that it has been deleted, and keep its space.
    pub fn probe(&self) -> Result<Identity, DiskError> {
        self.read_cache.clear();
        self.check_present()?;
        let stored = self.identity();
        let found = Identity::load(&self.folder)?;
        let confirmed = stored.filter(|stored| found.is_some_and(|found| found.id == stored.id));
        confirmed.ok_or_else(|| {
            DiskError::damaged(&self.folder.path().join(identity::FILE_NAME), 0, "it is gone")
        })
    }

    /// As [`Self::probe`], and checks that it takes data, by writing its identity again.
    pub fn probe_by_writing(&self) -> Result<(), DiskError> {
        self.probe()?.store(&self.folder)
    }

    pub fn create(&self, name: ReplicaName) -> Result<ReplicaFile, DiskError> {
        self.check_present()?;
        let folder = folder_of(name.id);
        let create = || ReplicaFile::create(&self.folder, &name.to_string(), name.id);
        let file = match create() {
            // It is the first there, or a cleaner has pruned the empty folder.
            Err(error) if error.is_not_found() => {
                self.durable_folders.lock().remove(&folder);
                self.folder.create_inside(&folder)?;
                create()?
            }
            created => created?,
        };
        // Another job may have made the folder, and not have synced it.
        if !self.durable_folders.lock().contains(&folder) {
            self.folder.sync(BLOCKS).inspect_err(|_| drop(self.remove(name)))?;
            self.durable_folders.lock().insert(folder);
        }
        Ok(file)
    }

    pub fn rename(&self, from: ReplicaName, to: ReplicaName) -> Result<(), DiskError> {
        let renamed = self.folder.rename(&from.to_string(), &to.to_string());
        self.read_cache.forget(to.id);
        renamed
    }

    pub fn rename_open(&self, replica: &mut ReplicaFile, to: ReplicaName) -> Result<(), DiskError> {
        let renamed = self.folder.rename_open(&mut replica.file, &to.to_string());
        self.read_cache.forget(to.id);
        renamed
    }

    pub fn open_replica(
        &self,
        name: ReplicaName,
        access: Access,
    ) -> Result<ReplicaFile, DiskError> {
        ReplicaFile::open(&self.folder, &name.to_string(), name.id, access)
    }

    /// Makes the names in the block's folder durable.
    pub fn sync_name(&self, id: BlockId) -> Result<(), DiskError> {
        self.folder.sync(&folder_of(id))
    }

    pub fn remove(&self, name: ReplicaName) -> Result<(), DiskError> {
        let removed = self.folder.remove(&name.to_string());
        self.read_cache.forget(name.id);
        removed
    }

    /// For a folder that has just been opened. Stray entries beside the replicas' folders do not
    /// count.
    pub fn has_replicas(&self) -> Result<bool, DiskError> {
        if self.was_blank {
            return Ok(false);
        }
        has_any_entry(&self.folder, &replica_folders(&self.folder)?)
    }

    /// Finds the replicas, makes their names durable, and mends those that a crash left unfinished.
    pub fn scan(&self, volume: usize) -> Result<Vec<Entry>, DiskError> {
        self.folder.create_inside(BLOCKS)?;
        self.folder.sync(BLOCKS)?;
        let mut found = Vec::new();
        for folder in replica_folders(&self.folder)? {
            // A process that was killed may have left names that are visible but not durable.
            self.folder.sync(&folder)?;
            for file_name in self.folder.names_in(&folder)? {
                let path = format!("{folder}/{file_name}");
                match ReplicaName::parse(&path) {
                    Some(name) => {
                        let entry = |replica| Entry::new(replica, volume, name.suffix);
                        found.extend(self.recover(name)?.map(entry));
                    }
                    None => tracing::warn!(
                        "{} is not a replica, and is left alone",
                        self.folder.path().join(path).display()
                    ),
                }
            }
            self.durable_folders.lock().insert(folder);
        }
        Ok(found)
    }

    /// Cuts an unfinished replica to what is good, durably, and returns that length.
    pub fn salvage(&self, name: ReplicaName) -> Result<u64, DiskError> {
        let file = ReplicaFile::open_unfinished(&self.folder, &name.to_string(), name.id)?;
        Ok(file.salvage(Prefix::default())?.length)
    }

    /// The replica in a file that a start has found. It salvages an unfinished one, and deletes a
    /// copy.
    fn recover(&self, name: ReplicaName) -> Result<Option<Replica>, DiskError> {
        let stored = || self.folder.length(&name.to_string()).map(block_length);
        let (length, state) = match name.suffix {
            Suffix::Copy => {
                self.remove(name)?;
                return Ok(None);
            }
            Suffix::Finalized => (stored()?, ReplicaState::Finalized),
            Suffix::Corrupt => (stored()?, ReplicaState::Corrupt),
            Suffix::Writing => match self.salvage(name) {
                Ok(length) => (length, ReplicaState::RecoveredAtStart),
                Err(error @ DiskError::TooNew { .. }) => return Err(error),
                Err(error) => {
                    tracing::error!("an unfinished replica cannot be recovered for now: {error}");
                    (stored()?, ReplicaState::Corrupt)
                }
            },
        };
        Ok(Some(Replica { block: Block { id: name.id, stamp: name.stamp, length }, state }))
    }
}
