//! The volumes' free space as last measured, and which of them takes a new replica.

use std::collections::HashSet;
use std::sync::Arc;

use verbline_disk::Space;
use verbline_protocol::{ErrorKind, FsError, FsResult, Usage, VolumeReport};

use super::Store;
use super::replica_file::block_length;
use super::space_ledger::SpaceLedger;
use super::volume::Volume;

/// A volume with a call that has taken this share of the time to a hang is the last choice.
const SLOW_SHARE: u32 = 10;

/// Space on one volume that is kept for a write.
pub(super) struct Promise {
    pub volume: Arc<Volume>,
    /// What the write may yet take.
    bytes: u64,
    /// How much of that the volume counts: all, or none while the write is idle.
    kept: u64,
}

impl Promise {
    pub fn new(volume: &Arc<Volume>, bytes: u64) -> Self {
        volume.space.lock().promised += bytes;
        Self { volume: Arc::clone(volume), bytes, kept: bytes }
    }

    /// Also keeps the rest again, if that was given up.
    pub fn use_up(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_sub(bytes);
        let mut ledger = self.volume.space.lock();
        ledger.written += bytes;
        ledger.promised = ledger.promised - self.kept + self.bytes;
        self.kept = self.bytes;
    }

    pub fn give_up(&mut self) {
        self.volume.space.lock().promised -= std::mem::take(&mut self.kept);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// A volume that answers.
struct Usable<'a> {
    volume: &'a Arc<Volume>,
    /// Less what is reserved.
    space: Space,
    /// What has been promised or written since.
    taken: u64,
}

/// Volumes on one device share its space, and each has measured it at another time.
fn room_of(own: &Usable<'_>, all: &[Usable<'_>]) -> u64 {
    let sharing = || all.iter().filter(|other| other.space.device == own.space.device);
    let available = sharing().map(|other| other.space.available).min().unwrap_or(0);
    sharing().fold(available, |room, other| room.saturating_sub(other.taken))
}

impl Store {
    fn usable_volumes(&self) -> Vec<Usable<'_>> {
        let reserved = self.settings.reserved_space;
        let answering = self.volumes.iter().filter(|volume| volume.answering_folder().is_ok());
        let usable = answering.filter_map(|volume| {
            let SpaceLedger { measured, promised, written } = *volume.space.lock();
            let space = measured.map(|space| Space {
                capacity: space.capacity.saturating_sub(reserved),
                available: space.available.saturating_sub(reserved),
                ..space
            })?;
            Some(Usable { volume, space, taken: promised.saturating_add(written) })
        });
        usable.collect()
    }

    pub fn volume_reports(&self) -> Vec<VolumeReport> {
        let usable = self.usable_volumes();
        let report = |(number, volume): (usize, &Arc<Volume>)| {
            let holdings = self.catalog.lock().holdings(number);
            let mut report = volume.report();
            report.replicas = holdings.replicas;
            report.space.used = holdings.bytes;
            if let Some(own) = usable.iter().find(|usable| Arc::ptr_eq(usable.volume, volume)) {
                report.space.capacity = own.space.capacity;
                report.space.remaining = own.space.available;
            }
            report
        };
        self.volumes.iter().enumerate().map(report).collect()
    }

    /// The traffic is left at 0.
    pub fn usage(&self) -> Usage {
        let mut usable = self.usable_volumes();
        let failed_volumes = (self.volumes.len() - usable.len()) as u64;
        let mut devices = HashSet::new();
        usable.retain(|usable| devices.insert(usable.space.device));
        let available = usable.iter().map(|usable| usable.space.available);
        Usage {
            capacity: usable
                .iter()
                .map(|usable| usable.space.capacity)
                .fold(0, u64::saturating_add),
            used: self.catalog.lock().used(),
            remaining: available.clone().fold(0, u64::saturating_add),
            largest_room: available.max().map_or(0, block_length),
            failed_volumes,
            ..Usage::default()
        }
    }

    /// Picks a volume that has room for a file of `size` bytes. The chance of each goes by its room.
    pub(super) fn promise(&self, size: u64) -> FsResult<Promise> {
        let _alone = self.choosing.lock();
        let usable = self.usable_volumes();
        // A replica beside an identity with no cluster could be taken for another cluster's.
        let has_joined = |volume: &Volume| {
            let stored = volume.folder().ok().and_then(|folder| folder.identity());
            stored.is_some_and(|stored| stored.cluster == self.cluster())
        };
        let draws = usable.iter().filter(|usable| has_joined(usable.volume)).filter_map(|own| {
            let room = Some(room_of(own, &usable)).filter(|&room| room >= size)?;
            let is_slow = own.volume.longest_wait() >= self.settings.hung_after / SLOW_SHARE;
            Some((is_slow, -(1.0 - fastrand::f64()).ln() / room as f64, own.volume))
        });
        match draws.min_by(|left, right| left.0.cmp(&right.0).then(left.1.total_cmp(&right.1))) {
            Some((_, _, volume)) => Ok(Promise::new(volume, size)),
            None => Err(no_room(&usable, size)),
        }
    }
}

fn no_room(usable: &[Usable<'_>], size: u64) -> FsError {
    match usable.iter().map(|usable| usable.space.available).max() {
        None => ErrorKind::DiskHung.because("none of its volumes answers"),
        Some(most) if most >= size => ErrorKind::RetryLater
            .because("its free space is kept for the blocks that it is writing"),
        Some(most) => ErrorKind::NoSpace.because(format_args!(
            "a block needs {size} bytes, and its emptiest volume has {most} beyond \
             dfs.datanode.du.reserved"
        )),
    }
}
