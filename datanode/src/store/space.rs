//! The volumes' free space, and which of them takes a new replica. All methods block.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use verbline_disk::Space;
use verbline_protocol::{ErrorKind, FsResult, Usage};

use super::Store;
use super::replica_file::block_length;
use super::volume::Volume;

/// Space on one volume that is kept for a write.
pub(super) struct Promise {
    store: Arc<Store>,
    pub volume: usize,
    bytes: u64,
}

impl Promise {
    pub fn new(store: &Arc<Store>, volume: usize, bytes: u64) -> Self {
        store.volumes[volume].promised.fetch_add(bytes, Ordering::Relaxed);
        Self { store: Arc::clone(store), volume, bytes }
    }

    pub fn use_up(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes);
        self.store.volumes[self.volume].promised.fetch_sub(bytes, Ordering::Relaxed);
        self.bytes -= bytes;
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.use_up(self.bytes);
    }
}

impl Store {
    /// Each healthy volume's space, less what is reserved.
    fn spaces(&self) -> Vec<(usize, Space)> {
        let reserved = self.settings.reserved_space;
        let measure = |(index, volume): (usize, &Volume)| {
            let space = volume.folder.space().map_err(|error| self.failure(index, error)).ok()?;
            Some((
                index,
                Space {
                    capacity: space.capacity.saturating_sub(reserved),
                    available: space.available.saturating_sub(reserved),
                    ..space
                },
            ))
        };
        self.healthy().filter_map(measure).collect()
    }

    /// Also checks that each volume is still there. The traffic is left at 0.
    pub fn usage(&self) -> Usage {
        (0..self.volumes.len()).for_each(|volume| self.probe(volume, false));
        let (mut spaces, mut devices) = (self.spaces(), HashSet::new());
        spaces.retain(|(_, space)| devices.insert(space.device));
        let available = spaces.iter().map(|(_, space)| space.available);
        Usage {
            capacity: spaces.iter().map(|(_, space)| space.capacity).fold(0, u64::saturating_add),
            used: self.catalog.lock().used(),
            remaining: available.clone().fold(0, u64::saturating_add),
            largest_room: available.max().map_or(0, block_length),
            failed_volumes: self.failures().len() as u64,
            ..Usage::default()
        }
    }

    /// Picks a volume that has room for a file of `size` bytes. The chance of each goes by its room.
    pub(super) fn promise(self: &Arc<Self>, size: u64) -> FsResult<Promise> {
        let spaces = self.spaces();
        let _alone = self.choosing.lock();
        let room = |space: &Space| {
            let sharing = spaces.iter().filter(|(_, other)| other.device == space.device);
            sharing.fold(space.available, |room, (index, _)| {
                room.saturating_sub(self.volumes[*index].promised.load(Ordering::Relaxed))
            })
        };
        let roomy = spaces
            .iter()
            .map(|(index, space)| (*index, room(space)))
            .filter(|(_, room)| *room >= size);
        let draws = roomy.map(|(index, room)| (index, -(1.0 - fastrand::f64()).ln() / room as f64));
        match (
            draws.min_by(|left, right| left.1.total_cmp(&right.1)),
            spaces.iter().map(|(_, space)| space.available).max().unwrap_or(0),
        ) {
            (Some((volume, _)), _) => Ok(Promise::new(self, volume, size)),
            (None, most) if most >= size => Err(ErrorKind::RetryLater
                .because("its free space is kept for the blocks that it is writing")),
            (None, most) => Err(ErrorKind::NoSpace.because(format_args!(
                "a block needs {size} bytes, and its emptiest volume has {most} beyond \
                 dfs.datanode.du.reserved"
            ))),
        }
    }
}
