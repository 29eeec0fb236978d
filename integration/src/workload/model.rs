//! What the cluster must hold. It outlives the users' processes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

/// What the users do.
#[derive(Debug, Clone)]
pub struct Workload {
    pub block_sizes: Vec<u64>,
    pub replication: RangeInclusive<u16>,
    /// The longest pause between two steps of one user.
    pub think_time: Duration,
}

pub struct Model {
    pub workload: Workload,
    /// Only one writer changes each, so each of its states is known.
    pub(super) directories: Mutex<BTreeMap<String, Directory>>,
    /// Faults after which only synced bytes are promised, such as a power cut of a whole pipeline.
    pub losses: Era,
    /// Faults that may keep a datanode from a reader or from a writer.
    pub disturbances: Era,
    pub tally: Mutex<Tally>,
    is_resting: AtomicBool,
    pub(super) may_force: AtomicBool,
}

impl Model {
    pub fn new(workload: Workload) -> Arc<Self> {
        Arc::new(Self {
            workload,
            directories: Mutex::default(),
            losses: Era::default(),
            disturbances: Era::default(),
            tally: Mutex::default(),
            is_resting: false.into(),
            may_force: true.into(),
        })
    }

    /// While this is set, each user finishes what it is doing, and returns.
    pub fn set_resting(&self, is_resting: bool) {
        self.is_resting.store(is_resting, Ordering::Relaxed);
    }

    /// Whether users may close files by force.
    pub fn allow_force(&self, is_allowed: bool) {
        self.may_force.store(is_allowed, Ordering::Relaxed);
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting.load(Ordering::Relaxed)
    }

    pub fn files(&self) -> Vec<SharedFile> {
        self.directories.lock().values().flat_map(|directory| directory.files.clone()).collect()
    }

    /// Goes back to these files, as a restored namenode does. No user may be running.
    pub fn restore(&self, files: Vec<File>) {
        for (path, directory) in self.directories.lock().iter_mut() {
            let own = files.iter().filter(|file| file.path.starts_with(&format!("{path}/")));
            directory.files = own.map(|file| Arc::new(Mutex::new(file.clone()))).collect();
        }
    }

    pub(super) async fn think(&self, random: &mut Rng) {
        if !self.workload.think_time.is_zero() {
            tokio::time::sleep(self.workload.think_time.mul_f64(random.f64().powi(3))).await;
        }
    }
}

/// Tells whether a kind of fault has come between two moments.
#[derive(Default)]
pub struct Era(Mutex<EraState>);

#[derive(Default)]
struct EraState {
    begun: u64,
    ended: u64,
}

/// A stretch of time with no such fault.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Calm(u64);

impl Era {
    pub fn begin_fault(&self) {
        self.0.lock().begun += 1;
    }

    pub fn end_fault(&self) {
        self.0.lock().ended += 1;
    }

    pub(super) fn calm(&self) -> Option<Calm> {
        let state = self.0.lock();
        (state.begun == state.ended).then_some(Calm(state.begun))
    }

    pub(super) fn has_lasted(&self, calm: Option<Calm>) -> bool {
        calm.is_some() && calm == self.calm()
    }
}

#[derive(Default)]
pub(super) struct Directory {
    pub files: Vec<SharedFile>,
    /// A change whose outcome its writer has not heard.
    pub unsettled: Option<Change>,
}

#[derive(Clone)]
pub(super) enum Change {
    Create { path: String, block_size: u64, replication: u16 },
    Rename { file: SharedFile, to: String },
    Delete(SharedFile),
}

pub type SharedFile = Arc<Mutex<File>>;

#[derive(Clone, Default)]
pub struct File {
    pub inode: u64,
    pub path: String,
    pub replication: u16,
    pub(super) block_size: u64,
    /// Odd while the path may be wrong, and for good once the file is deleted.
    pub(super) moves: u64,
    /// All that has been handed to a writer.
    pub bytes: Vec<u8>,
    /// From before it is opened until its closed length is known.
    pub(super) is_open: bool,
    /// How much an `hsync` or a close has acknowledged.
    pub(super) synced: usize,
    /// How much an `hflush` has, or a reader has seen; promised while that calm lasts.
    pub(super) flushed: (usize, Option<Calm>),
    /// Whether an operator has accepted the loss of what is not synced.
    pub(super) is_forced: bool,
    /// While this lasts, what a reader sees is on every datanode of the pipeline.
    pub(super) undisturbed: Option<Calm>,
    /// The length at which each recovery has closed it. Later bytes are another writer's.
    pub(super) cuts: Vec<usize>,
}

/// The bytes that a file must have, as of one moment.
pub(super) struct Promise {
    synced: usize,
    flushed: (usize, Option<Calm>),
    recoveries: usize,
}

impl File {
    pub(super) fn promise(&self) -> Promise {
        Promise { synced: self.synced, flushed: self.flushed, recoveries: self.cuts.len() }
    }

    pub(super) fn close_at(&mut self, length: usize) {
        self.bytes.truncate(length);
        self.is_open = false;
        self.is_forced = false;
        self.synced = length;
        self.flushed = (0, None);
    }
}

impl Promise {
    /// What faults since have left of it.
    pub fn least_length(&self, file: &File, model: &Model) -> usize {
        let (flushed, calm) = self.flushed;
        let holds = model.losses.has_lasted(calm) && !file.is_forced;
        let promised = if holds { flushed.max(self.synced) } else { self.synced };
        promised.min(self.cut(file))
    }

    /// Where the first recovery since has ended the file.
    pub fn cut(&self, file: &File) -> usize {
        file.cuts.get(self.recoveries).copied().unwrap_or(usize::MAX)
    }
}

/// What a run did. A failed write or read is no violation, but the model learns less from it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub creates: u64,
    pub appends: u64,
    pub flushes: u64,
    pub syncs: u64,
    pub renames: u64,
    pub deletes: u64,
    pub recoveries: u64,
    pub forced_recoveries: u64,
    pub bytes_written: u64,
    pub failed_writes: u64,
    pub reads: u64,
    pub failed_reads: u64,
}
