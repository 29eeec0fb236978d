//! A disk in memory, for tests, that fails at a chosen step or has a lasting [`Trouble`]. A power
//! cut keeps any subset of the unsynced sectors, lengths and folder entries.

mod backend;
mod content;
mod state;
#[cfg(test)]
mod tests;
mod troubles;

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use self::content::FolderContent;
use self::state::DiskState;
pub use self::state::{Fault, Trouble};
use crate::Disk;
pub use crate::backend::Work;

/// Decides when a process's disk work runs, and how long each call takes. Without one, work runs at
/// once, in the thread that asks for it.
pub trait Scheduler: Send + Sync {
    /// Has `work` run, now or later.
    fn spawn(&self, work: Work);

    /// Returns when a call about `path` is to take effect.
    fn before_call(&self, path: &Path, kind: CallKind);
}

/// How long a call takes on a sound disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    /// The cache usually answers it.
    Cached,
    /// It waits for the device.
    Sync,
}

/// Clones are the same disk, as one process sees it.
#[derive(Clone)]
pub struct SimulatedDisk {
    state: Arc<Mutex<DiskState>>,
    scheduler: Option<Arc<dyn Scheduler>>,
}

impl SimulatedDisk {
    /// The disk as a process finds it that starts on `state`.
    fn for_new_process(mut state: DiskState) -> Self {
        for file in &mut state.files {
            file.descriptors = 0;
        }
        let state = DiskState { steps: 0, fault: None, has_crashed: false, ..state };
        Self { state: Arc::new(Mutex::new(state)), scheduler: None }
    }

    /// An empty one.
    pub fn new() -> Self {
        Self::with_seed(0)
    }

    /// An empty one, whose faults follow from `seed`.
    pub fn with_seed(seed: u64) -> Self {
        let folders = vec![FolderContent::default()];
        let random = Rng::with_seed(seed);
        Self::for_new_process(DiskState { folders, random, ..DiskState::default() })
    }

    /// For a process whose disk work `scheduler` runs.
    pub fn scheduled_by(&self, scheduler: Arc<dyn Scheduler>) -> Disk {
        Disk(Arc::new(Self { state: Arc::clone(&self.state), scheduler: Some(scheduler) }))
    }

    /// Ends the process: every further call on this disk fails. Returns the disk as the next
    /// process finds it.
    #[must_use]
    pub fn crash(&self) -> Self {
        let dead = DiskState { has_crashed: true, ..DiskState::default() };
        Self::for_new_process(std::mem::replace(&mut *self.state.lock(), dead))
    }

    /// For the code under test.
    pub fn disk(&self) -> Disk {
        Disk(Arc::new(self.clone()))
    }

    /// The disk as the next process finds it, cache and all.
    #[must_use]
    pub fn after_restart(&self) -> Self {
        Self::for_new_process(self.state.lock().clone())
    }

    /// The disk as it may be after a power cut; see [`Self::lose_power`].
    #[must_use]
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let next = self.after_restart();
        next.lose_power(seed);
        next
    }

    /// Loses some of what is unsynced. Seed 0 loses all of it, and seed 1 none.
    pub fn lose_power(&self, seed: u64) {
        let DiskState { files, folders, random, .. } = &mut *self.state.lock();
        *random = Rng::with_seed(random.u64(..) ^ seed);
        let mut chance =
            || if seed < 2 { seed as f64 } else { [0.2, 0.5, 0.8, 0.98][random.usize(..4)] };
        let of_sectors = chance();
        let of_names = chance();
        files.iter_mut().for_each(|file| file.lose_power(of_sectors, random));
        folders.iter_mut().for_each(|folder| folder.lose_power(of_names, random));
    }

    /// Runs `work` on a copy of this disk for each of its steps and each kind of fault there, and
    /// once with no fault. Each outcome goes to `check` with several disks that could be left:
    /// after a restart, and after power cuts. Returns the number of steps.
    pub fn at_every_step<T>(
        &self,
        mut work: impl FnMut(&Self) -> T,
        mut check: impl FnMut(&T, &Self),
    ) -> u64 {
        const POWER_CUTS: u64 = 8;
        for step in 0.. {
            for fault in [Fault::Crash, Fault::Failure] {
                let disk = self.after_restart();
                {
                    let mut state = disk.state.lock();
                    state.fault = Some((step, fault));
                    state.random = Rng::with_seed(step);
                }
                let outcome = work(&disk);
                let cuts = (0..POWER_CUTS).map(|seed| (Some(seed), disk.after_power_cut(seed)));
                for (cut, left) in std::iter::once((None, disk.after_restart())).chain(cuts) {
                    let _context = OnPanic(format!("{fault:?} at step {step}, power cut {cut:?}"));
                    check(&outcome, &left);
                }
                if disk.state.lock().steps <= step {
                    return step;
                }
            }
        }
        u64::MAX
    }
}

impl Default for SimulatedDisk {
    fn default() -> Self {
        Self::new()
    }
}

/// Says which case a failed assertion belongs to.
struct OnPanic(String);

impl Drop for OnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case: {}", self.0);
        }
    }
}
