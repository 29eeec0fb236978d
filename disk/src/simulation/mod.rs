//! A disk in memory that fails at a chosen step, for tests. A power cut keeps any subset of the
//! unsynced sectors, lengths and folder entries.

mod backend;
mod content;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use self::content::{File, Folder};
use crate::Disk;

/// What happens at one step, which is an operation that changes the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process ends: this step and all later ones fail.
    Crash,
    /// This step alone fails. A write leaves part of its bytes, and a sync gives up on some.
    Failure,
}

/// Clones are the same disk, as one process sees it.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Clone)]
struct State {
    files: Vec<File>,
    /// The first is the root.
    folders: Vec<Folder>,
    random: Rng,
    steps: u64,
    fault: Option<(u64, Fault)>,
}

impl State {
    fn check_alive(&self) -> io::Result<()> {
        match self.fault {
            Some((step, Fault::Crash)) if self.steps > step => {
                Err(io::Error::other("the process has crashed"))
            }
            _ => Ok(()),
        }
    }

    /// Counts a step. If it is to fail, `harm` runs in its place.
    fn step(&mut self, harm: impl FnOnce(&mut Self)) -> io::Result<()> {
        self.steps += 1;
        self.check_alive()?;
        if self.fault == Some((self.steps - 1, Fault::Failure)) {
            harm(self);
            return Err(rustix::io::Errno::IO.into());
        }
        Ok(())
    }
}

impl SimulatedDisk {
    /// An empty one.
    pub fn new() -> Self {
        let folders = vec![Folder::default()];
        Self(Arc::new(Mutex::new(State {
            files: Vec::new(),
            folders,
            random: Rng::with_seed(0),
            steps: 0,
            fault: None,
        })))
    }

    /// For the code under test.
    pub fn disk(&self) -> Disk {
        Disk(Arc::new(self.clone()))
    }

    /// The disk as the next process finds it, cache and all.
    #[must_use]
    pub fn after_restart(&self) -> Self {
        Self(Arc::new(Mutex::new(State { steps: 0, fault: None, ..self.0.lock().clone() })))
    }

    /// The disk as it may be after a power cut. Seed 0 keeps nothing that is unsynced, and seed 1 all.
    #[must_use]
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let next = self.after_restart();
        {
            let State { files, folders, random, .. } = &mut *next.0.lock();
            *random = Rng::with_seed(random.u64(..) ^ seed);
            let mut chance =
                || if seed < 2 { seed as f64 } else { [0.2, 0.5, 0.8, 0.98][random.usize(..4)] };
            let (of_sectors, of_names) = (chance(), chance());
            files.iter_mut().for_each(|file| file.lose_power(of_sectors, random));
            folders.iter_mut().for_each(|folder| folder.lose_power(of_names, random));
        }
        next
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
                    let mut state = disk.0.lock();
                    (state.fault, state.random) = (Some((step, fault)), Rng::with_seed(step));
                }
                let outcome = work(&disk);
                let cuts = (0..POWER_CUTS).map(|seed| (Some(seed), disk.after_power_cut(seed)));
                for (cut, left) in std::iter::once((None, disk.after_restart())).chain(cuts) {
                    let _context = OnPanic(format!("{fault:?} at step {step}, power cut {cut:?}"));
                    check(&outcome, &left);
                }
                if disk.0.lock().steps <= step {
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
