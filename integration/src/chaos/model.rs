//! What the cluster must hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use verbline_client::FileStatus;

#[derive(Default)]
pub(super) struct Model {
    pub files: Mutex<Vec<SharedFile>>,
    pub tally: Mutex<Tally>,
    pub is_over: AtomicBool,
}

impl Model {
    pub fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }
}

pub(super) type SharedFile = Arc<Mutex<File>>;

/// Only one writer changes it, so each of its states is known.
pub(super) struct File {
    pub created: FileStatus,
    pub path: String,
    /// Odd while the path may be wrong, and for good once the file is deleted.
    pub moves: u64,
    /// All that has been handed to a writer.
    pub bytes: Vec<u8>,
    /// How much of that a flush or a close has acknowledged.
    pub acknowledged: usize,
    /// The length at which each recovery has closed it. Later bytes are another writer's.
    pub cuts: Vec<usize>,
}

/// What a run did. A failed write or read is no violation, but the model learns less from it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub creates: u64,
    pub appends: u64,
    pub flushes: u64,
    pub renames: u64,
    pub deletes: u64,
    pub recoveries: u64,
    pub bytes_written: u64,
    pub failed_writes: u64,
    pub reads: u64,
    pub failed_reads: u64,
}
