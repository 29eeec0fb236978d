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
pub(super) struct SpacePromise {
    pub volume: Arc<Volume>,
    /// What the write may yet take.
    bytes: u64,
    /// How much of that the volume counts: all, or none while the write is idle.
    kept: u64,
}

impl SpacePromise {
    pub fn new(volume: &Arc<Volume>, bytes: u64) -> Self {
        volume.space.lock().promised += bytes;
        Self { volume: Arc::clone(volume), bytes, kept: bytes }
    }

    /// Counts `bytes` as written. If the rest was given up, it is kept again.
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

impl Drop for SpacePromise {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// A volume that answers.
struct UsableVolume<'a> {
    volume: &'a Arc<Volume>,
    /// Less `dfs.datanode.du.reserved`.
    space: Space,
    /// What has been promised or written since.
    taken: u64,
}

/// One volume's entry in the weighted random choice for a new replica.
struct Draw<'a> {
    volume: &'a Arc<Volume>,
    is_slow: bool,
    /// Exponentially distributed, with the volume's free space as its rate. So the chance of having
    /// the lowest is in proportion to that space.
    lot: f64,
}

/// What a new write may take on `own`. Volumes on one device share its space, and each has
/// measured it at another time.
fn unpromised_space(own: &UsableVolume<'_>, all: &[UsableVolume<'_>]) -> u64 {
    let sharing = || all.iter().filter(|other| other.space.device == own.space.device);
    let available = sharing().map(|other| other.space.available).min().unwrap_or(0);
    sharing().fold(available, |left, other| left.saturating_sub(other.taken))
}

impl Store {
    fn usable_volumes(&self) -> Vec<UsableVolume<'_>> {
        let reserved = self.settings.reserved_space;
        let answering = self.volumes.iter().filter(|volume| volume.answering_folder().is_ok());
        let usable = answering.filter_map(|volume| {
            let SpaceLedger { measured, promised, written } = *volume.space.lock();
            let space = measured.map(|space| Space {
                capacity: space.capacity.saturating_sub(reserved),
                available: space.available.saturating_sub(reserved),
                ..space
            })?;
            Some(UsableVolume { volume, space, taken: promised.saturating_add(written) })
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

    /// Keeps space for a file of `size` bytes on a random volume, weighted by free space.
    pub(super) fn promise_space(&self, size: u64) -> FsResult<SpacePromise> {
        let _alone = self.choosing.lock();
        let usable = self.usable_volumes();
        // A replica beside an identity with no cluster could be taken for another cluster's.
        let has_joined = |volume: &Volume| {
            let stored = volume.folder().ok().and_then(|folder| folder.identity());
            stored.is_some_and(|stored| stored.cluster == self.cluster())
        };
        let joined = usable.iter().filter(|usable| has_joined(usable.volume));
        let draws = joined.filter_map(|own| {
            let free = unpromised_space(own, &usable);
            (free >= size).then(|| Draw {
                volume: own.volume,
                is_slow: own.volume.longest_wait() >= self.settings.hung_after / SLOW_SHARE,
                lot: -(1.0 - fastrand::f64()).ln() / free as f64,
            })
        });
        let winner = draws.min_by(|left, right| {
            left.is_slow.cmp(&right.is_slow).then(left.lot.total_cmp(&right.lot))
        });
        match winner {
            Some(draw) => Ok(SpacePromise::new(draw.volume, size)),
            None => Err(no_space(&usable, size)),
        }
    }
}

fn no_space(usable: &[UsableVolume<'_>], size: u64) -> FsError {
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
