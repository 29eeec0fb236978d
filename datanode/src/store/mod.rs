//! The replicas on a datanode's volumes.
//!
//! Each disk call runs in a queue of the volume that it concerns, and holds no lock. So a volume
//! that hangs holds up only those who need it, and those for a bounded time.

mod catalog;
mod changes;
mod claim;
mod data_folder;
mod errors;
mod identity;
mod name;
mod open_replica;
mod pending_removal;
mod read_cache;
mod reading;
mod removal;
mod replica_file;
mod replica_view;
mod salvage;
mod space;
mod space_ledger;
mod start;
#[cfg(test)]
mod tests;
mod unreported;
mod upkeep;
mod volume;
mod volumes;
mod writer;
mod writing;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use verbline_disk::Disk;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    BlockId, ClusterId, DatanodeId, ErrorKind, FsResult, GenerationStamp, Replica,
};

pub(crate) use self::changes::{ChangeBatch, Changes};
use self::claim::{SharedCatalog, being_changed};
use self::errors::no_replica;
use self::identity::Identity;
pub(crate) use self::reading::ReplicaReader;
pub(crate) use self::replica_view::ReplicaView;
use self::unreported::Change;
use self::volume::Volume;
pub(crate) use self::writer::ReplicaWriter;

pub(crate) struct StoreSettings {
    pub folders: Vec<PathBuf>,
    pub reserved_space: u64,
    /// Kept open for reading, on all volumes together.
    pub cached_replicas: usize,
    /// `None` means all but one.
    pub tolerated_failures: Option<usize>,
    pub sync_on_close: bool,
    /// The time between two checks of a volume.
    pub check_interval: Duration,
    /// A volume with a call that has taken this long is passed over.
    pub hung_after: Duration,
    /// After this long, its replicas count as lost.
    pub failed_after: Duration,
}

pub(crate) struct Store {
    pub id: DatanodeId,
    /// A latch, which is cancelled once too many volumes have failed.
    pub broken: CancellationToken,
    settings: StoreSettings,
    disk: Disk,
    /// The newest. Each volume stores it in its own time.
    identity: Mutex<Identity>,
    /// That of the identity, once a volume has stored it.
    cluster: OnceLock<ClusterId>,
    /// Up to this block, a replica may have been on a volume that is gone.
    last_possibly_lost_block: Mutex<BlockId>,
    volumes: Vec<Arc<Volume>>,
    /// Held while a volume is chosen, so that two writes are not promised the same space.
    choosing: Mutex<()>,
    catalog: Arc<SharedCatalog>,
}

impl Store {
    /// The replica, if it has this stamp or a later one, with the length that readers may see.
    pub fn replica(&self, id: BlockId, stamp: GenerationStamp) -> Option<Replica> {
        Some(self.catalog.lock().get(id)?.replica).filter(|replica| replica.block.stamp >= stamp)
    }

    /// The index of the volume that has the replica.
    pub fn volume_of(&self, id: BlockId) -> Option<usize> {
        self.catalog.lock().get(id).map(|entry| entry.volume)
    }

    /// As [`Self::replica`], but `None` promises that the block's write never came here. A datanode
    /// that has lost a volume cannot know that, and fails instead. So does a replica with an older
    /// stamp.
    pub fn visible_replica(
        &self,
        id: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<Option<Replica>> {
        let catalog = self.catalog.lock();
        let entry = catalog.get(id);
        let has_all_volumes = catalog.has_all_volumes();
        drop(catalog);
        match entry.map(|entry| entry.replica) {
            None if !has_all_volumes => Err(ErrorKind::Unavailable
                .because(format_args!("its replica of {id} may be on a volume that has failed"))),
            None if id <= *self.last_possibly_lost_block.lock() => Err(ErrorKind::Unavailable
                .because(format_args!(
                    "its replica of {id} may be on a volume that is gone, or has come back empty"
                ))),
            Some(replica) if replica.block.stamp < stamp => Err(no_replica(id, stamp)),
            replica => Ok(replica),
        }
    }

    /// Fails while a disk call may yet change the replica, as one that hangs may.
    pub fn check_unclaimed(&self, id: BlockId) -> FsResult<()> {
        if self.catalog.lock().is_claimed(id) { Err(being_changed(id)) } else { Ok(()) }
    }

    /// Lets readers see `prefix` of a replica that is being written.
    pub fn make_visible(&self, id: BlockId, stamp: GenerationStamp, prefix: Prefix) {
        let mut catalog = self.catalog.lock();
        let Some(entry) = catalog.get(id) else { return };
        let visible = entry.replica.block;
        // After a recovery, a writer repeats packets that readers may have seen already.
        if visible.stamp == stamp && visible.length < prefix.length {
            catalog.growing.entry(id).and_modify(|growing| growing.visible = prefix);
        }
    }

    /// Has the namenode hear of the block's replica, which has it plan for the block afresh.
    pub fn queue_report(&self, id: BlockId) {
        self.catalog.note_change(id, Change::Updated);
    }

    pub fn random_block(&self) -> Option<BlockId> {
        self.catalog.lock().random_block()
    }

    /// One page of the replicas, in order, as they are now.
    pub fn page(&self, after: Option<BlockId>) -> Vec<Replica> {
        self.catalog.lock().page(after).map(|entry| entry.replica).collect()
    }

    /// Those of that page which are on `volume`, and the page's last block, if it has one.
    pub fn page_of_volume(
        &self,
        volume: usize,
        after: Option<BlockId>,
    ) -> (Vec<Replica>, Option<BlockId>) {
        let page: Vec<_> = self.catalog.lock().page(after).collect();
        let own = page.iter().filter(|entry| entry.volume == volume).map(|entry| entry.replica);
        (own.collect(), page.last().map(|entry| entry.replica.block.id))
    }
}
