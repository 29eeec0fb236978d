//! Deletes replicas, and sets bad ones aside. A replica that a crash brings back is reported at the
//! next start, so a deletion needs no sync.

use std::convert::Infallible;
use std::sync::Arc;

use verbline_protocol::{Block, BlockId, GenerationStamp, Replica, ReplicaState};

use super::Store;
use super::catalog::Entry;
use super::claim::Claim;
use super::data_folder::DataFolder;
use super::errors::disk_failure;
use super::name::Suffix;
use super::pending_removal::PendingRemoval;
use super::unreported::Change;
use super::volume::Volume;

const REMOVALS_PER_JOB: usize = 100;

impl Store {
    /// Deletes a replica if it has this stamp and is not being changed. It stops counting at once,
    /// and its volume removes the file in its own time. Either way, the namenode hears that the
    /// order is dealt with.
    pub fn delete(&self, id: BlockId, stamp: GenerationStamp) {
        match self.catalog.claim(id) {
            Ok((claim, Some(entry))) if entry.replica.block.stamp == stamp => {
                self.catalog.lock().remove(id);
                self.volumes[entry.volume].remove_later(PendingRemoval::new(claim, entry));
            }
            _ => self.catalog.note_change(id, Change::Removed),
        }
    }

    pub(super) fn remove_outdated(&self, volume: &Volume) {
        let outdated = self.catalog.lock().outdated_on(volume.index);
        for spare in outdated {
            if let Ok((claim, Some(listed))) = self.catalog.claim(spare.replica.block.id)
                && spare.is_outdated_by(&listed)
            {
                self.catalog.lock().forget_spare(spare);
                volume.remove_later(PendingRemoval::new(claim, spare));
            }
        }
    }

    pub(super) async fn keep_removing(&self, volume: &Arc<Volume>) -> Infallible {
        loop {
            volume.removal_added.notified().await;
            while self.remove_some(volume).await {}
        }
    }

    /// False if there were none to remove.
    pub(super) async fn remove_some(&self, volume: &Arc<Volume>) -> bool {
        let some: Vec<_> = {
            let mut removals = volume.removals.lock();
            let count = removals.len().min(REMOVALS_PER_JOB);
            removals.drain(..count).collect()
        };
        if some.is_empty() {
            return false;
        }
        let Ok(folder) = volume.folder() else { return true };
        // On a full disk the position cannot be stored, and deleting is the way out.
        let _ = volume.persist_identity(&folder, self.identity()).await;
        let own_volume = Arc::clone(volume);
        let remove_all = move || {
            for mut removal in some {
                if let Err(error) = removal.carry_out(&folder) {
                    tracing::warn!("{}", own_volume.note_failure(error));
                }
            }
        };
        // A hang is logged for the whole volume.
        let _ = volume.writes.run(remove_all).await;
        true
    }

    /// Marks a finalised replica as corrupt, unless it has changed meanwhile.
    pub async fn mark_corrupt(&self, block: Block) {
        let Ok((claim, Some(entry))) = self.catalog.claim(block.id) else { return };
        let volume = Arc::clone(&self.volumes[entry.volume]);
        if entry.replica == (Replica { block, state: ReplicaState::Finalized })
            && let Ok(folder) = volume.folder()
        {
            let queue = volume.writes.clone();
            let renamed = queue.run(move || set_aside(&claim, entry, &volume, &folder)).await;
            if let Err(error) = renamed {
                tracing::warn!("{}", disk_failure(error));
            }
        }
    }
}

/// Even if its file cannot be renamed, the replica stops counting as good. This blocks.
pub(super) fn set_aside(claim: &Claim, entry: Entry, volume: &Volume, folder: &DataFolder) {
    let replica = Replica { state: ReplicaState::Corrupt, ..entry.replica };
    claim.catalog.lock().insert(Entry { replica, ..entry });
    let aside = Entry { replica, suffix: Suffix::Corrupt, ..entry };
    let renamed = folder.rename(entry.name(), aside.name()).and_then(|()| {
        claim.catalog.lock().insert(aside);
        folder.sync_name(claim.id)
    });
    if let Err(error) = renamed {
        tracing::warn!("{}", volume.note_failure(error));
    }
}
