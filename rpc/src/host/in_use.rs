//! The table of the devices that are open for connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::device::DeviceInUse;
use super::sysfs::DeviceEntry;
use crate::memory::Pool;

/// Only these devices stay open: some drivers cannot remove a device while a program holds it.
#[derive(Default)]
pub(super) struct DevicesInUse {
    /// By the device's file, such as `uverbs0`, since its name can change.
    by_file: Mutex<BTreeMap<String, Arc<DeviceInUse>>>,
    /// Counts the signs that one of them has changed, each of which outdates the last survey.
    changes: AtomicU64,
}

impl DevicesInUse {
    /// Returns the lost device that had the same file. Dropping that is slow.
    pub fn insert(&self, file: String, device: Arc<DeviceInUse>) -> Option<Arc<DeviceInUse>> {
        self.by_file.lock().insert(file, device)
    }

    /// The device, unless it is lost. It is given the name that `entry` has now.
    pub fn find_and_rename(&self, entry: &DeviceEntry) -> Option<Arc<DeviceInUse>> {
        let by_file = self.by_file.lock();
        let device =
            by_file.get(entry.file.as_ref()?).filter(|device| !device.lost.is_cancelled())?;
        device.rename(&entry.name);
        Some(Arc::clone(device))
    }

    pub fn all(&self) -> Vec<Arc<DeviceInUse>> {
        self.by_file.lock().values().cloned().collect()
    }

    /// The pool of the device with the most queue pairs.
    pub fn busiest_pool(&self) -> Option<Arc<Pool>> {
        let by_file = self.by_file.lock();
        let busiest = by_file.values().rev().max_by_key(|device| device.domain.queue_pair_count());
        busiest.map(|device| Arc::clone(&device.pool))
    }

    /// Lets go of the device if it is lost. Unregistering its pool is slow, so the caller does
    /// that, outside the lock, by dropping the result.
    pub fn remove_if_lost(&self, file: &str) -> Option<Arc<DeviceInUse>> {
        let mut by_file = self.by_file.lock();
        if by_file.get(file)?.lost.is_cancelled() { by_file.remove(file) } else { None }
    }

    pub fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    pub fn change_count(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }
}
