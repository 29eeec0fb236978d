//! A replica that is being written, and the order of syncs and renames that keeps it whole through
//! a power cut. All methods block, and so does dropping one.

use std::sync::Arc;

use verbline_disk::{Access, DiskError, DiskFile};
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};
use verbline_protocol::{
    Block, ErrorKind, FsResult, GenerationStamp, Packet, Replica, ReplicaState,
};

use super::catalog::{Entry, Growing};
use super::claim::Claim;
use super::data_folder::DataFolder;
use super::errors::unreadable;
use super::name::Suffix;
use super::removal::set_aside;
use super::replica_file::ReplicaFile;
use super::space::Promise;
use super::unreported::Change;

/// An early sync waits for at least so many new bytes.
const EARLY_SYNC_STEP: u64 = if cfg!(test) { 1 << 20 } else { 8 << 20 };

/// Where a replica is written, and the right to do so.
pub(super) struct Place {
    pub promise: Promise,
    pub claim: Claim,
    /// It outlasts the claim, so that a volume is not opened again under either.
    pub folder: Arc<DataFolder>,
}

pub(super) struct OpenReplica {
    file: ReplicaFile,
    /// Its length is that of `stored` only once this is dropped.
    entry: Entry,
    stored: Prefix,
    /// `None` until its bytes and name have been synced once.
    synced: Option<Prefix>,
    /// Its length when the last early sync began.
    synced_early: u64,
    is_syncing_early: bool,
    sync_on_close: bool,
    is_kept: bool,
    pub place: Place,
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
        place: Place,
        entry: Entry,
        file: ReplicaFile,
        synced: Option<Prefix>,
        sync_on_close: bool,
    ) -> Self {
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
            place,
        }
    }

    pub fn create(place: Place, entry: Entry, sync_on_close: bool) -> FsResult<Self> {
        let created = place.folder.create(entry.name());
        let file = created.map_err(|error| place.promise.volume.failure(error))?;
        let replica = Self::new(place, entry, file, None, sync_on_close);
        if entry.suffix == Suffix::Writing {
            replica.show(replica.stored);
        }
        Ok(replica)
    }

    /// Durably gives the replica of `entry` the stamp of `block`, and also returns as much of it
    /// as `block` has.
    pub fn reopen(
        place: Place,
        entry: Entry,
        block: Block,
        purpose: Purpose,
    ) -> FsResult<(Self, Prefix)> {
        let length = entry.replica.block.length;
        let opened = place.folder.open_replica(entry.name(), Access::Update).and_then(|file| {
            Ok((file.prefix(block.length, length)?, file.prefix(length, length)?, file))
        });
        let (required, stored, file) = opened.map_err(unreadable).inspect_err(|error| {
            if error.kind() == ErrorKind::Corrupt {
                set_aside(&place.claim, entry, &place.promise.volume, &place.folder);
            }
        })?;
        let mut replica = Self::new(place, entry, file, Some(stored), true);
        // No reader may see the bytes that are about to be cut off.
        replica.show(if purpose == Purpose::Finalize { required } else { stored });
        replica.or_salvage(|replica| {
            replica.file.file.sync()?;
            replica.file.set_marks(stored, stored)?;
            replica.file.file.sync()?;
            replica.rename(block.stamp, Suffix::Writing)?;
            replica.sync_name()
        })?;
        Ok((replica, required))
    }

    pub fn stored(&self) -> Prefix {
        self.stored
    }

    /// Lists it, and lets readers see this much. Returns the entry that it had, or that it replaces.
    fn show(&self, visible: Prefix) -> Option<Entry> {
        let mut catalog = self.place.claim.catalog.lock();
        catalog.growing.insert(self.place.claim.id, Growing { file: self.file.clone(), visible });
        catalog.list(self.entry)
    }

    fn sync_name(&self) -> Result<(), DiskError> {
        self.place.folder.sync_name(self.place.claim.id)
    }

    /// Renames the file, and lists it as still being written.
    fn rename(&mut self, stamp: GenerationStamp, suffix: Suffix) -> Result<(), DiskError> {
        let block = Block { id: self.place.claim.id, stamp, length: self.stored.length };
        let replica = Replica { block, state: ReplicaState::Writing };
        let entry = Entry { replica, suffix, ..self.entry };
        self.place.folder.rename_open(&mut self.file, entry.name())?;
        let was_copy = std::mem::replace(&mut self.entry, entry).suffix == Suffix::Copy;
        if !was_copy {
            self.place.claim.catalog.lock().list(entry);
        } else if let Some(old) = self.show(self.stored).filter(|old| !old.is_same_file(&entry)) {
            self.place.claim.catalog.lock().add_spare(Entry { is_replaced: true, ..old });
        }
        Ok(())
    }

    /// After a failure, nothing in the cache can be trusted: the replica becomes what the disk has.
    fn or_salvage(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), DiskError>,
    ) -> FsResult<()> {
        self.place.promise.volume.folder()?;
        let outcome = work(self).and_then(|()| self.file.file.check_named());
        let Err(error) = outcome else { return Ok(()) };
        self.salvage();
        Err(self.place.promise.volume.failure(error))
    }

    fn salvage(&mut self) {
        // A finalised replica that was to be reopened has not been changed yet.
        if self.entry.suffix != Suffix::Copy && self.entry.replica.state != ReplicaState::Finalized
        {
            // A first sync that fails may have given up on the header too.
            let header = if self.synced.is_none() {
                self.file.write_header(self.place.claim.id)
            } else {
                Ok(())
            };
            self.entry.replica.state = match header.and_then(|()| self.file.salvage(self.stored)) {
                Ok(end) => {
                    self.stored = end;
                    ReplicaState::RecoveredAtStart
                }
                Err(_) => ReplicaState::Corrupt,
            };
        }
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
        self.is_syncing_early = false;
        self.or_salvage(|_| outcome)
    }

    /// Returns the replica unless the packet was its last.
    pub fn write(mut self, packet: &Packet) -> FsResult<Option<Self>> {
        let end = packet.after.length + packet.chunks.data.len() as u64;
        if packet.last && end < self.stored.length {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "{} cannot end at {end}: it has {} bytes",
                self.place.claim.id, self.stored.length
            )));
        }
        self.append(packet.after, &packet.chunks.data, &packet.chunks.checksums)?;
        if packet.sync {
            self.sync()?;
        }
        if packet.last { self.finalize().map(|()| None) } else { Ok(Some(self)) }
    }

    /// Adds what is new of `data`, which follows `after` and has been verified.
    fn append(&mut self, after: Prefix, data: &[u8], checksums: &[u8]) -> FsResult<()> {
        let known = self
            .stored
            .length
            .checked_sub(after.length)
            .and_then(|known| usize::try_from(known).ok());
        let (old, new) = match known.map(|known| data.split_at_checked(known)) {
            Some(None) => return Ok(()),
            Some(Some((old, new))) if after.followed_by(old) == self.stored => (old, new),
            _ => {
                return Err(ErrorKind::Corrupt.because(format_args!(
                    "a packet does not follow on from the {} bytes that it has of {}",
                    self.stored.length, self.place.claim.id
                )));
            }
        };
        let checksums = if new.is_empty() {
            &[]
        } else {
            &checksums[(after.tail_length() + old.len()) / CHUNK * WIDTH..]
        };
        let start = self.stored.length;
        self.or_salvage(|replica| replica.file.write(start, new, checksums))?;
        self.stored = self.stored.extended(new.len(), checksums);
        self.place.promise.use_up(new.len() as u64);
        Ok(())
    }

    /// Makes its bytes and name durable.
    fn sync(&mut self) -> FsResult<()> {
        self.or_salvage(|replica| {
            replica.file.set_marks(replica.synced.unwrap_or_default(), replica.stored)?;
            replica.file.file.sync()?;
            if replica.synced.replace(replica.stored).is_none() {
                replica.sync_name()?;
                // From here on, the namenode counts on this replica.
                replica.place.claim.catalog.note_change(replica.place.claim.id, Change::Updated);
            }
            replica.file.set_marks(replica.stored, replica.stored)
        })
    }

    /// A copy lets the namenode delete another replica, and a name without `.writing` is not
    /// salvaged, so only a replica of which nothing was promised may go unsynced.
    pub fn must_sync_at_end(&self) -> bool {
        self.sync_on_close || self.synced.is_some() || self.entry.suffix == Suffix::Copy
    }

    /// Drops what it has after `end`, and finalises it.
    pub fn finalize_at(mut self, end: Prefix) -> FsResult<()> {
        if end != self.stored {
            self.or_salvage(|replica| {
                replica.file.set_marks(end, end)?;
                replica.file.file.sync()?;
                replica.stored = end;
                replica.file.cut(end)
            })?;
        }
        self.finalize()
    }

    fn finalize(mut self) -> FsResult<()> {
        let must_sync = self.must_sync_at_end();
        self.or_salvage(|replica| {
            if must_sync {
                replica.file.file.sync()?;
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
            self.place.claim.catalog.lock().unlist(self.place.claim.id);
            self.is_kept = false;
        }
    }
}

impl Drop for OpenReplica {
    fn drop(&mut self) {
        if self.is_syncing_early {
            // Nobody will hear whether that has failed.
            self.salvage();
        }
        if self.is_kept && self.entry.suffix != Suffix::Copy {
            self.entry.replica.block.length = self.stored.length;
            let mut catalog = self.place.claim.catalog.lock();
            // With its length, or a report in between would have it finalised and short.
            let growing = catalog.growing.remove(&self.place.claim.id);
            catalog.list(self.entry);
            drop(catalog);
            drop(growing);
        } else if let Err(error) = self.place.folder.remove(self.entry.name()) {
            tracing::warn!("{}", self.place.promise.volume.failure(error));
        }
    }
}
