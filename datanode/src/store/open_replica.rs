//! A replica that is being written, and the order of syncs and renames that keeps it whole through
//! a power cut. All methods block, and so does dropping one.
//!
//! The caller holds the block's claim, verifies each packet first, and drops the replica after any
//! error. In return, no crash and no failed disk call loses a byte whose sync has returned:
//!
//! - **Append:** the data, then its checksums. Until then, the old checksum still vouches for the
//!   old bytes of its chunk.
//! - **Sync:** the marks, the file, the first time also its name, and the marks again. The next
//!   append overwrites the last checksum, and the marks keep it.
//! - **Reopen:** the file and then its marks are durable before it is renamed. A start cuts a
//!   `.writing` file, and only its marks set a floor to that.
//! - **Cut:** the marks are durable first, since they stand in for the checksum that it changes.
//! - **Finalise:** the file is durable before it is renamed, since a start trusts a final name.
//!
//! A failed disk call salvages the replica, which becomes `RecoveredAtStart`, or `Corrupt` if that
//! fails too. Dropping it enters its last state and length in the catalog, and then ends the claim.
//! An unfinished copy is deleted instead. `docs/replicas.md` has the states.

use std::sync::Arc;

use verbline_disk::{Access, DiskError, DiskFile};
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};
use verbline_protocol::{
    Block, BlockId, ErrorKind, FsError, FsResult, GenerationStamp, Packet, Replica, ReplicaState,
};

use super::catalog::{Entry, GrowingReplica};
use super::claim::{Claim, SharedCatalog};
use super::data_folder::DataFolder;
use super::errors::unreadable;
use super::name::Suffix;
use super::removal::set_aside;
use super::replica_file::ReplicaFile;
use super::space::SpacePromise;
use super::unreported::Change;
use super::volume::Volume;

/// An early sync waits for at least so many new bytes.
const EARLY_SYNC_STEP: u64 = if cfg!(test) { 1 << 20 } else { 8 << 20 };

/// What a write holds for as long as its replica is open.
pub(super) struct WriteResources {
    pub promise: SpacePromise,
    pub claim: Claim,
    /// It outlasts the claim, so that a volume is not opened again under either.
    pub folder: Arc<DataFolder>,
}

pub(super) struct OpenReplica {
    file: ReplicaFile,
    /// Its length is that of `stored` only once this is dropped.
    entry: Entry,
    /// What has been written to the file.
    stored: Prefix,
    /// What is durable. `None` until its bytes and name have been synced once.
    synced: Option<Prefix>,
    /// Its length when the last early sync began.
    synced_early: u64,
    is_syncing_early: bool,
    sync_on_close: bool,
    /// False once it is withdrawn, so that dropping it deletes its file.
    is_kept: bool,
    pub resources: WriteResources,
}

/// Why a replica is opened again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Extend { block_size: u64 },
    Finalize,
}

impl OpenReplica {
    /// `synced` is all that the file has.
    fn new(
        resources: WriteResources,
        entry: Entry,
        file: ReplicaFile,
        synced: Option<Prefix>,
        sync_on_close: bool,
    ) -> Self {
        let WriteResources { claim, promise, .. } = &resources;
        debug_assert_eq!(claim.id, entry.replica.block.id, "the claim is of another block");
        debug_assert_eq!(promise.volume.index, entry.volume, "the space is on another volume");
        let stored = synced.unwrap_or_default();
        Self {
            file,
            entry,
            stored,
            synced,
            synced_early: stored.length,
            is_syncing_early: false,
            sync_on_close,
            is_kept: true,
            resources,
        }
    }

    pub fn create(resources: WriteResources, entry: Entry, sync_on_close: bool) -> FsResult<Self> {
        let created = resources.folder.create(entry.name());
        let file = created.map_err(|error| resources.promise.volume.note_failure(error))?;
        let replica = Self::new(resources, entry, file, None, sync_on_close);
        if entry.suffix == Suffix::Writing {
            replica.publish(replica.stored);
        }
        Ok(replica)
    }

    /// Durably gives the replica of `entry` the stamp of `block`, and also returns as much of it
    /// as `block` has.
    pub fn reopen(
        resources: WriteResources,
        entry: Entry,
        block: Block,
        purpose: Purpose,
    ) -> FsResult<(Self, Prefix)> {
        let length = entry.replica.block.length;
        debug_assert!(block.length <= length, "a replica lacks bytes that it is reopened for");
        debug_assert_ne!(entry.replica.state, ReplicaState::Corrupt, "a corrupt replica stays so");
        let opened = resources.folder.open_replica(entry.name(), Access::Update).and_then(|file| {
            let required = file.read_prefix(block.length, length)?;
            let stored = file.read_prefix(length, length)?;
            Ok((required, stored, file))
        });
        let (required, stored, file) = opened.map_err(unreadable).inspect_err(|error| {
            if error.kind() == ErrorKind::Corrupt {
                set_aside(&resources.claim, entry, &resources.promise.volume, &resources.folder);
            }
        })?;
        // Its bytes may have been promised to be durable, whatever the settings say now.
        let sync_on_close = true;
        let mut replica = Self::new(resources, entry, file, Some(stored), sync_on_close);
        // No reader may see the bytes that are about to be cut off.
        replica.publish(if purpose == Purpose::Finalize { required } else { stored });
        replica.run_or_salvage(|replica| {
            replica.file.sync()?;
            replica.file.write_marks(stored, stored)?;
            replica.file.sync()?;
            replica.rename(block.stamp, Suffix::Writing)?;
            replica.sync_name()
        })?;
        Ok((replica, required))
    }

    fn id(&self) -> BlockId {
        self.resources.claim.id
    }

    fn catalog(&self) -> &SharedCatalog {
        &self.resources.claim.catalog
    }

    pub fn volume(&self) -> &Volume {
        &self.resources.promise.volume
    }

    pub fn stored(&self) -> Prefix {
        self.stored
    }

    /// Enters it in the catalog, and lets readers see `visible`. Returns the entry that this
    /// replaces.
    fn publish(&self, visible: Prefix) -> Option<Entry> {
        let mut catalog = self.catalog().lock();
        catalog.set_growing(self.id(), GrowingReplica { file: self.file.clone(), visible });
        catalog.insert(self.entry)
    }

    fn sync_name(&self) -> Result<(), DiskError> {
        self.resources.folder.sync_name(self.id())
    }

    /// Renames the file, and lists it as still being written. A copy enters the catalog only here,
    /// and the replica that it replaces becomes a spare.
    fn rename(&mut self, stamp: GenerationStamp, suffix: Suffix) -> Result<(), DiskError> {
        let block = Block { id: self.id(), stamp, length: self.stored.length };
        let replica = Replica { block, state: ReplicaState::Writing };
        let entry = Entry { replica, suffix, ..self.entry };
        self.resources.folder.rename_open(&mut self.file, entry.name())?;
        let was_copy = std::mem::replace(&mut self.entry, entry).suffix == Suffix::Copy;
        if !was_copy {
            self.catalog().lock().insert(entry);
        } else if let Some(old) = self.publish(self.stored).filter(|old| !old.is_same_file(&entry))
        {
            self.catalog().lock().add_spare(Entry { is_replaced: true, ..old });
        }
        Ok(())
    }

    /// Runs `work`, unless the volume is closed, and checks that the file still has its name. After
    /// a failure nothing in the cache can be trusted, so the replica becomes what the disk has.
    fn run_or_salvage(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), DiskError>,
    ) -> FsResult<()> {
        self.volume().folder()?;
        let outcome = work(self).and_then(|()| self.file.file.check_named());
        let Err(error) = outcome else { return Ok(()) };
        self.salvage();
        Err(self.volume().note_failure(error))
    }

    fn salvage(&mut self) {
        // A copy is deleted. A finalised replica that was to be reopened has not been changed yet.
        if self.entry.suffix == Suffix::Copy || self.entry.replica.state == ReplicaState::Finalized
        {
            return;
        }
        // A first sync that fails may have given up on the header too.
        let header = if self.synced.is_none() { self.file.write_header(self.id()) } else { Ok(()) };
        self.entry.replica.state = match header.and_then(|()| self.file.salvage(self.stored)) {
            Ok(end) => {
                self.stored = end;
                ReplicaState::RecoveredAtStart
            }
            Err(_) => ReplicaState::Corrupt,
        };
    }

    /// The file to sync beside the next writes, if that is due, so that the last sync has little
    /// left to do. It promises nothing. This does not block.
    ///
    /// The kernel reports a failure only once, so [`Self::end_early_sync`] must have the outcome
    /// before any other sync begins.
    pub fn begin_early_sync(&mut self) -> Option<DiskFile> {
        let synced = self.synced_early.max(self.synced.unwrap_or_default().length);
        let is_due = self.must_sync_at_end() && self.stored.length >= synced + EARLY_SYNC_STEP;
        if !is_due || self.is_syncing_early {
            return None;
        }
        self.is_syncing_early = true;
        self.synced_early = self.stored.length;
        Some(self.file.file.clone())
    }

    pub fn end_early_sync(&mut self, outcome: Result<(), DiskError>) -> FsResult<()> {
        debug_assert!(self.is_syncing_early, "no early sync has begun");
        self.is_syncing_early = false;
        self.run_or_salvage(|_| outcome)
    }

    /// Returns the replica unless the packet was its last.
    pub fn write(mut self, packet: &Packet) -> FsResult<Option<Self>> {
        debug_assert_eq!(
            self.entry.replica.state,
            ReplicaState::Writing,
            "a replica that has failed or is finalised takes no packet"
        );
        let end = packet.after.length + packet.chunks.data.len() as u64;
        if packet.last && end < self.stored.length {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "{} cannot end at {end}: it has {} bytes",
                self.id(),
                self.stored.length
            )));
        }
        self.append(packet.after, &packet.chunks.data, &packet.chunks.checksums)?;
        if packet.sync {
            self.sync()?;
        }
        if packet.last {
            self.finalize()?;
            return Ok(None);
        }
        Ok(Some(self))
    }

    /// Adds what is new of `data`, which follows `after` and has been verified. After a recovery,
    /// a packet may repeat some or all of its bytes.
    fn append(&mut self, after: Prefix, data: &[u8], checksums: &[u8]) -> FsResult<()> {
        let Some(repeated) = self.stored.length.checked_sub(after.length) else {
            return Err(self.does_not_follow());
        };
        if repeated > data.len() as u64 {
            return Ok(());
        }
        let (old, new) = data.split_at(repeated as usize);
        if after.followed_by(old) != self.stored {
            return Err(self.does_not_follow());
        }
        let checksums = if new.is_empty() {
            &[]
        } else {
            &checksums[(after.tail_length() + old.len()) / CHUNK * WIDTH..]
        };
        let start = self.stored.length;
        self.run_or_salvage(|replica| replica.file.write(start, new, checksums))?;
        self.stored = self.stored.extended(new.len(), checksums);
        self.resources.promise.use_up(new.len() as u64);
        Ok(())
    }

    fn does_not_follow(&self) -> FsError {
        ErrorKind::Corrupt.because(format_args!(
            "a packet does not follow on from the {} bytes that it has of {}",
            self.stored.length,
            self.id()
        ))
    }

    /// Makes its bytes and name durable.
    fn sync(&mut self) -> FsResult<()> {
        debug_assert!(!self.is_syncing_early, "the early sync could swallow this one's failure");
        debug_assert!(
            self.synced.is_none_or(|synced| synced.length <= self.stored.length),
            "a replica has lost synced bytes"
        );
        self.run_or_salvage(|replica| {
            replica.file.write_marks(replica.synced.unwrap_or_default(), replica.stored)?;
            replica.file.sync()?;
            if replica.synced.replace(replica.stored).is_none() {
                replica.sync_name()?;
                // From here on, the namenode counts on this replica.
                replica.catalog().note_change(replica.id(), Change::Updated);
            }
            replica.file.write_marks(replica.stored, replica.stored)
        })
    }

    /// Only a replica of which nothing was promised may be finalised without a sync. A file with a
    /// final name is not salvaged at a start, and a copy lets the namenode delete another replica.
    pub fn must_sync_at_end(&self) -> bool {
        self.sync_on_close || self.synced.is_some() || self.entry.suffix == Suffix::Copy
    }

    /// Drops what it has after `end`, and finalises it.
    pub fn finalize_at(mut self, end: Prefix) -> FsResult<()> {
        debug_assert!(end.length <= self.stored.length, "a cut cannot add bytes");
        if end != self.stored {
            self.run_or_salvage(|replica| {
                replica.file.write_marks(end, end)?;
                replica.file.sync()?;
                replica.stored = end;
                replica.file.cut(end)
            })?;
        }
        self.finalize()
    }

    fn finalize(mut self) -> FsResult<()> {
        debug_assert!(!self.is_syncing_early, "the early sync could swallow this one's failure");
        let must_sync = self.must_sync_at_end();
        self.run_or_salvage(|replica| {
            if must_sync {
                replica.file.sync()?;
            }
            replica.rename(replica.entry.replica.block.stamp, Suffix::Finalized)?;
            if must_sync {
                replica.sync_name()?;
            }
            replica.entry.replica.state = ReplicaState::Finalized;
            Ok(())
        })
    }

    /// Gives up on a write that has had no packet, leaving no new replica behind.
    pub fn withdraw(mut self) {
        if self.entry.suffix == Suffix::Writing && self.synced.is_none() {
            debug_assert_eq!(self.stored.length, 0, "a write with bytes cannot be withdrawn");
            self.catalog().lock().remove(self.id());
            self.is_kept = false;
        }
    }
}

impl Drop for OpenReplica {
    fn drop(&mut self) {
        if self.is_syncing_early {
            // Nobody will hear whether the early sync has failed, so assume that it has.
            self.salvage();
        }
        if self.is_kept && self.entry.suffix != Suffix::Copy {
            self.entry.replica.block.length = self.stored.length;
            let mut catalog = self.catalog().lock();
            // Both under one lock, or a report in between could have it finalised but short.
            let growing = catalog.growing.remove(&self.id());
            catalog.insert(self.entry);
            drop(catalog);
            drop(growing);
        } else if let Err(error) = self.resources.folder.remove(self.entry.name()) {
            tracing::warn!("{}", self.volume().note_failure(error));
        }
    }
}
