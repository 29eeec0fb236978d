//! One of a datanode's volumes: its queues, and its folder for as long as that works.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use verbline_disk::{Disk, DiskError, During, Queue};
use verbline_protocol::{ErrorKind, FsError, FsResult, VolumeFault, VolumeReport};

use super::data_folder::DataFolder;
use super::errors::{disk_failure, is_fault_of_disk};
use super::identity::Identity;
use super::pending_removal::PendingRemoval;
use super::space_ledger::SpaceLedger;

const READ_THREADS: usize = 32;
const WRITE_THREADS: usize = 64;

pub(super) struct Volume {
    pub index: usize,
    pub path: PathBuf,
    /// Apart from the writes, so that no read waits for a sync.
    pub reads: Queue,
    pub writes: Queue,
    /// One job at a time, for the identity's file and for checks.
    pub upkeep: Queue,
    pub space: Mutex<SpaceLedger>,
    pub removals: Mutex<VecDeque<PendingRemoval>>,
    pub removal_added: Notify,
    /// Asks for a check before its time.
    pub check_wanted: Notify,
    has_failed_call: AtomicBool,
    hung_after: Duration,
    state: Mutex<VolumeState>,
}

enum VolumeState {
    Open(Arc<DataFolder>),
    Closed {
        why: VolumeFault,
        /// The folder as it was open. The volume is not opened again while any job still holds it.
        earlier: Weak<DataFolder>,
    },
}

impl Volume {
    /// It starts closed.
    pub fn new(
        disk: &Disk,
        index: usize,
        path: &Path,
        hung_after: Duration,
    ) -> Result<Self, DiskError> {
        let path = std::path::absolute(path).during("find", path)?;
        let queue = |threads| disk.queue(&path, threads, Some(hung_after));
        Ok(Self {
            index,
            reads: queue(READ_THREADS)?,
            writes: queue(WRITE_THREADS)?,
            upkeep: queue(1)?,
            path,
            space: Mutex::default(),
            removals: Mutex::default(),
            removal_added: Notify::new(),
            check_wanted: Notify::new(),
            has_failed_call: false.into(),
            hung_after,
            state: Mutex::new(VolumeState::Closed { why: VolumeFault::Hung, earlier: Weak::new() }),
        })
    }

    pub fn queues(&self) -> [&Queue; 3] {
        [&self.reads, &self.writes, &self.upkeep]
    }

    pub fn folder(&self) -> FsResult<Arc<DataFolder>> {
        match &*self.state.lock() {
            VolumeState::Open(folder) => Ok(Arc::clone(folder)),
            VolumeState::Closed { why, .. } => Err(self.refusal(why.clone())),
        }
    }

    /// As [`Self::folder`], for work that had better not begin while any call hangs.
    pub fn answering_folder(&self) -> FsResult<Arc<DataFolder>> {
        let folder = self.folder()?;
        if self.is_hung() { Err(self.refusal(VolumeFault::Hung)) } else { Ok(folder) }
    }

    fn refusal(&self, why: VolumeFault) -> FsError {
        let kind =
            if why == VolumeFault::Hung { ErrorKind::DiskHung } else { ErrorKind::Unavailable };
        kind.because(self.report_of(Some(why)))
    }

    pub fn longest_wait(&self) -> Duration {
        self.queues().map(Queue::longest_wait).into_iter().max().unwrap_or_default()
    }

    pub fn is_hung(&self) -> bool {
        self.longest_wait() >= self.hung_after
    }

    /// Its replicas and space are left at 0.
    pub fn report(&self) -> VolumeReport {
        let why_closed = match &*self.state.lock() {
            VolumeState::Open(_) => None,
            VolumeState::Closed { why, .. } => Some(why.clone()),
        };
        self.report_of(why_closed.or_else(|| self.is_hung().then_some(VolumeFault::Hung)))
    }

    fn report_of(&self, fault: Option<VolumeFault>) -> VolumeReport {
        VolumeReport {
            path: self.path.clone(),
            fault,
            replicas: 0,
            space: Default::default(),
            longest_wait: self.longest_wait(),
        }
    }

    pub fn open(&self, folder: Arc<DataFolder>) {
        let mut state = self.state.lock();
        debug_assert!(matches!(*state, VolumeState::Closed { .. }), "a volume is opened twice");
        *state = VolumeState::Open(folder);
    }

    /// Returns whether it was open.
    pub fn close(&self, why: VolumeFault) -> bool {
        let mut state = self.state.lock();
        let was_open = matches!(*state, VolumeState::Open(_));
        let earlier = match &*state {
            VolumeState::Open(folder) => Arc::downgrade(folder),
            VolumeState::Closed { earlier, .. } => earlier.clone(),
        };
        *state = VolumeState::Closed { why, earlier };
        was_open
    }

    pub fn may_be_opened(&self) -> bool {
        let is_unused = match &*self.state.lock() {
            VolumeState::Open(_) => false,
            VolumeState::Closed { earlier, .. } => earlier.strong_count() == 0,
        };
        is_unused && !self.is_hung()
    }

    /// Queues a deletion for the volume's upkeep.
    pub fn remove_later(&self, removal: PendingRemoval) {
        self.removals.lock().push_back(removal);
        self.removal_added.notify_one();
    }

    /// Has the volume checked soon if the whole of it may have failed, and converts the error.
    pub fn note_failure(&self, error: DiskError) -> FsError {
        if matches!(error, DiskError::Io { .. }) && is_fault_of_disk(&error) {
            self.has_failed_call.store(true, Ordering::Relaxed);
            self.check_wanted.notify_one();
        }
        disk_failure(error)
    }

    /// Whether a call has failed since this was last asked.
    pub fn take_failed_call(&self) -> bool {
        self.has_failed_call.swap(false, Ordering::Relaxed)
    }

    /// Makes sure that the folder has durably stored all of `news`.
    pub async fn persist_identity(
        &self,
        folder: &Arc<DataFolder>,
        news: Identity,
    ) -> Result<(), DiskError> {
        if folder.has_stored(news) {
            return Ok(());
        }
        let folder = Arc::clone(folder);
        self.upkeep.run(move || folder.persist_identity(news)).await?
    }
}
