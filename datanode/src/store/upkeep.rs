//! Looks after one volume: checks and measures it, passes it over while it is sick, and uses it
//! again once it works.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::time::{sleep, timeout};
use verbline_disk::DiskError;
use verbline_protocol::{Block, Replica, ReplicaState, VolumeFault};

use super::Store;
use super::catalog::Entry;
use super::data_folder::DataFolder;
use super::errors::is_fault_of_disk;
use super::identity::Identity;
use super::start::sickness_of;
use super::volume::Volume;

/// A failed volume is tried again after this many intervals, since that lists all its replicas.
const CHECKS_PER_RETRY: u32 = 10;
/// Replicas that are listed under one hold of the catalog's lock.
const ADOPTIONS_AT_ONCE: usize = 10_000;

impl Store {
    pub async fn keep_volume(self: Arc<Self>, index: usize) -> Infallible {
        let volume = &self.volumes[index];
        tokio::select! {
            never = self.keep_checking(volume) => never,
            never = self.watch_for_hangs(volume) => never,
            never = self.keep_removing(volume) => never,
        }
    }

    async fn keep_checking(&self, volume: &Volume) -> Infallible {
        let interval = self.settings.check_interval;
        loop {
            if volume.folder().is_ok() {
                let _ = timeout(interval, volume.check_wanted.notified()).await;
                self.check_volume(volume).await;
            } else {
                sleep(interval * CHECKS_PER_RETRY).await;
                self.try_to_reopen(volume).await;
            }
        }
    }

    async fn watch_for_hangs(&self, volume: &Volume) -> Infallible {
        let mut was_hung = false;
        loop {
            sleep(self.settings.check_interval).await;
            let is_hung = volume.is_hung();
            let path = volume.path.display();
            match (was_hung, is_hung) {
                (false, true) => tracing::error!(
                    "the volume {path} has not answered for {:?}, and is passed over until it does",
                    self.settings.hung_after
                ),
                (true, false) => tracing::warn!("the volume {path} answers again"),
                _ => {}
            }
            was_hung = is_hung;
            if is_hung && volume.longest_wait() >= self.settings.failed_after {
                self.give_up_on(volume, VolumeFault::Hung);
            }
        }
    }

    /// Checks that an open volume is still there, and after a failed call, that it takes data.
    pub(super) async fn check_volume(&self, volume: &Volume) {
        let Ok(folder) = volume.folder() else { return };
        let has_failed_call = volume.take_failed_call();
        let news = self.identity();
        let written = volume.space.lock().written;
        let checked = volume.upkeep.run(move || {
            folder.probe()?;
            let space = folder.space()?;
            let stored = if has_failed_call { folder.probe_by_writing() } else { Ok(()) };
            Ok((space, stored.and_then(|()| folder.persist_identity(news))))
        });
        let outcome = checked.await.flatten().and_then(|(space, stored)| {
            volume.space.lock().note_measurement(space, written);
            stored
        });
        match outcome {
            Err(DiskError::Hung { .. }) => {}
            Err(error) if is_fault_of_disk(&error) => self.give_up_on(volume, sickness_of(&error)),
            Ok(()) | Err(_) => {
                self.remove_outdated(volume);
                self.salvage_again(volume).await;
            }
        }
    }

    /// Does as a start would for the unfinished replicas that a full or failing disk has left
    /// unusable.
    async fn salvage_again(&self, volume: &Volume) {
        let unsalvaged = self.catalog.lock().unsalvaged_on(volume.index);
        for id in unsalvaged {
            let Ok(folder) = volume.answering_folder() else { return };
            let Ok((claim, Some(entry))) = self.catalog.claim(id) else { continue };
            let is_due = entry.is_unsalvaged() && entry.volume == volume.index;
            let salvage = move || {
                let block = Block { length: folder.salvage(entry.name())?, ..entry.replica.block };
                let replica = Replica { block, state: ReplicaState::RecoveredAtStart };
                claim.catalog.lock().insert(Entry { replica, ..entry });
                Ok::<_, DiskError>(())
            };
            if is_due && let Err(error) = volume.writes.run(salvage).await.flatten() {
                tracing::debug!("{error}");
            }
        }
    }

    pub(super) async fn try_to_reopen(&self, volume: &Volume) {
        if !volume.may_be_opened() {
            return;
        }
        let disk = self.disk.clone();
        let path = volume.path.clone();
        let identity = self.identity();
        let reopened = async {
            let opening = volume.upkeep.run(move || DataFolder::reopen(&disk, &path, identity));
            self.take_into_use(volume, opening.await??).await
        };
        match reopened.await {
            Ok(found) => {
                for entry in &found {
                    self.queue_report(entry.replica.block.id);
                }
                let path = volume.path.display();
                tracing::warn!("the volume {path} works again, and has {} replicas", found.len());
            }
            Err(error) if is_fault_of_disk(&error) => self.give_up_on(volume, sickness_of(&error)),
            Err(_) => {}
        }
    }

    /// Scans a closed volume's folder, enters its replicas in the catalog, and opens the volume.
    /// Returns the replicas.
    pub(super) async fn take_into_use(
        &self,
        volume: &Volume,
        folder: DataFolder,
    ) -> Result<Vec<Entry>, DiskError> {
        let identity = self.identity();
        let index = volume.index;
        let scanning = volume.upkeep.run(move || {
            persist_identity_if_possible(&folder, identity)?;
            let found = folder.scan(index)?;
            Ok((folder.space()?, found, folder))
        });
        let (space, found, folder) = scanning.await.flatten()?;
        {
            let mut ledger = volume.space.lock();
            let written = ledger.written;
            ledger.note_measurement(space, written);
        }
        self.catalog.lock().begin_adopting(index);
        for some in found.chunks(ADOPTIONS_AT_ONCE) {
            self.catalog.lock().adopt(some);
            tokio::task::yield_now().await;
        }
        // Only now, or a new file could take the name of a replica that has yet to be adopted.
        volume.open(Arc::new(folder));
        self.catalog.lock().end_adopting(index);
        Ok(found)
    }
}

/// On a full disk, an identity that is only out of date must not keep a volume from being read.
fn persist_identity_if_possible(folder: &DataFolder, identity: Identity) -> Result<(), DiskError> {
    match folder.persist_identity(identity) {
        Err(error) if error.is_out_of_space() && folder.identity().is_some() => Ok(()),
        outcome => outcome,
    }
}
