//! Counts locked memory against the endpoint's setting and the process's limit, so that
//! running out is a refusal with figures instead of an errno.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::{CHUNK_SIZE, Size};
use crate::{Error, ErrorKind, PerProcess};

/// The budget where nothing else sets one.
const DEFAULT_LIMIT: usize = 512 << 20;

const RAISE_SETTING: &str = "raise ipc.rdma.memory";
const RAISE_ULIMIT: &str = "raise the limit: `ulimit -l unlimited` (memlock in \
                            /etc/security/limits.conf), or LimitMEMLOCK=infinity under systemd";

/// What all endpoints together have locked: `RLIMIT_MEMLOCK` is per process.
static LOCKED_BY_PROCESS: PerProcess<AtomicUsize> = PerProcess::new();
static POOLED_BY_PROCESS: PerProcess<AtomicUsize> = PerProcess::new();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Connection,
    Pool,
    /// The application's own memory.
    Region,
}

/// Whose limit a counter is held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LimitOwner {
    Endpoint,
    Process,
}

/// One of the counts of locked bytes that a charge adds to.
struct LimitedCount<'a> {
    bytes: &'a AtomicUsize,
    limit: usize,
    owner: LimitOwner,
}

/// One endpoint's account of locked memory.
pub(crate) struct Budget {
    setting: Option<usize>,
    /// `None` if the process may lock any amount.
    process_limit: Option<usize>,
    used: AtomicUsize,
    used_by_pools: AtomicUsize,
    used_by_regions: AtomicUsize,
    /// The pools' chunks in which the application holds values.
    held_chunks: AtomicUsize,
}

/// Gives its bytes back to the budget when dropped.
pub(crate) struct Receipt {
    budget: Arc<Budget>,
    bytes: usize,
    purpose: Purpose,
}

fn kernel_limit() -> Option<usize> {
    getrlimit(Resource::Memlock).current?.try_into().ok()
}

fn process_limit() -> Option<usize> {
    let exempt =
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
    kernel_limit().filter(|_| !exempt)
}

fn add_within(counter: &AtomicUsize, bytes: usize, limit: usize) -> bool {
    let add = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit);
    counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
}

impl Budget {
    pub fn new(setting: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            setting,
            process_limit: process_limit(),
            used: 0.into(),
            used_by_pools: 0.into(),
            used_by_regions: 0.into(),
            held_chunks: 0.into(),
        })
    }

    /// The limit if the process could lock any amount.
    pub fn wanted(&self) -> usize {
        self.setting.unwrap_or(DEFAULT_LIMIT)
    }

    pub fn limit(&self) -> usize {
        self.wanted().min(self.process_limit.unwrap_or(usize::MAX))
    }

    pub fn pool_limit(&self) -> usize {
        self.limit() / 2
    }

    /// The rest is kept for connections and their pools.
    fn region_limit(&self) -> usize {
        self.limit() / 4 * 3
    }

    pub fn used_by_regions(&self) -> usize {
        self.used_by_regions.load(Ordering::Relaxed)
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn used_by_pools(&self) -> usize {
        self.used_by_pools.load(Ordering::Relaxed)
    }

    /// Whether regions could have `bytes` more, if the pools gave up all that they have.
    pub(super) fn regions_may_grow_by(&self, bytes: usize) -> bool {
        self.used_by_regions() + bytes <= self.region_limit()
    }

    /// Takes `bytes`, or says whose limit is in the way. A refusal charges nothing.
    pub(super) fn try_charge(
        self: &Arc<Self>,
        bytes: usize,
        purpose: Purpose,
    ) -> Result<Receipt, LimitOwner> {
        for (charged, count) in self.counts(purpose).enumerate() {
            if !add_within(count.bytes, bytes, count.limit) {
                for earlier in self.counts(purpose).take(charged) {
                    earlier.bytes.fetch_sub(bytes, Ordering::Relaxed);
                }
                return Err(count.owner);
            }
        }
        Ok(Receipt { budget: Arc::clone(self), bytes, purpose })
    }

    /// Whether a pool could have `bytes` more at this moment.
    pub(super) fn pools_may_grow_by(&self, bytes: usize) -> bool {
        self.counts(Purpose::Pool)
            .all(|count| count.bytes.load(Ordering::Relaxed) + bytes <= count.limit)
    }

    fn most_held_chunks(&self) -> usize {
        self.pool_limit() / CHUNK_SIZE / 2
    }

    pub(super) fn may_hold_another_chunk(&self) -> bool {
        self.held_chunks.load(Ordering::Relaxed) < self.most_held_chunks()
    }

    pub(super) fn try_hold_chunk(&self) -> bool {
        add_within(&self.held_chunks, 1, self.most_held_chunks())
    }

    pub(super) fn release_chunk(&self) {
        let before = self.held_chunks.fetch_sub(1, Ordering::Relaxed);
        debug_assert!(before > 0, "only a chunk that is held is released");
    }

    /// The counts that memory for `purpose` adds to: the two totals, and then the purpose's own.
    fn counts(&self, purpose: Purpose) -> impl Iterator<Item = LimitedCount<'_>> {
        let of_endpoint = |bytes, limit| LimitedCount { bytes, limit, owner: LimitOwner::Endpoint };
        let of_process = |bytes, limit| LimitedCount { bytes, limit, owner: LimitOwner::Process };
        let process_limit = self.process_limit.unwrap_or(usize::MAX);
        let totals = [
            of_endpoint(&self.used, self.limit()),
            of_process(LOCKED_BY_PROCESS.get(), process_limit),
        ];
        let own = match purpose {
            Purpose::Connection => [None, None],
            Purpose::Pool => [
                Some(of_endpoint(&self.used_by_pools, self.pool_limit())),
                Some(of_process(POOLED_BY_PROCESS.get(), process_limit / 2)),
            ],
            Purpose::Region => {
                [Some(of_endpoint(&self.used_by_regions, self.region_limit())), None]
            }
        };
        totals.into_iter().chain(own.into_iter().flatten())
    }

    /// The diagnosis for a region of `needed` bytes that cannot be registered.
    pub(super) fn no_room_for_region(&self, needed: usize) -> Error {
        let text = format!(
            "a region needs {} of locked memory on each device that it is used with, but regions \
             may have {}, and have {}",
            Size(needed),
            Size(self.region_limit()),
            Size(self.used_by_regions())
        );
        let allowed = kernel_limit().map_or("unlimited".into(), |limit| Size(limit).to_string());
        let error = Error::new(ErrorKind::LockedMemory, text).fact(format_args!(
            "that is three quarters of the smaller of ipc.rdma.memory ({}) and `ulimit -l` \
             ({allowed}); {} are locked in all",
            Size(self.wanted()),
            Size(self.used())
        ));
        error.advice(if self.limit() < self.wanted() { RAISE_ULIMIT } else { RAISE_SETTING })
    }

    /// The diagnosis for a connection that needs `needed` bytes and cannot have them.
    pub fn shortfall(&self, needed: usize) -> Error {
        let by_setting = self.limit() < self.process_limit.unwrap_or(usize::MAX)
            && self.used() + needed > self.limit();
        // In a user namespace, a process can look exempt from the kernel's limit and not be.
        let (used, allowed) = match kernel_limit() {
            Some(limit) if !by_setting => (LOCKED_BY_PROCESS.get().load(Ordering::Relaxed), limit),
            _ => (self.used(), self.limit()),
        };
        let error = Error::new(
            ErrorKind::LockedMemory,
            format_args!(
                "an RDMA connection needs {} of locked memory, but {} are allowed and {} are in \
                 use",
                Size(needed),
                Size(allowed),
                Size(used)
            ),
        );
        error.advice(if by_setting { RAISE_SETTING } else { RAISE_ULIMIT })
    }
}

impl Receipt {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        for count in self.budget.counts(self.purpose) {
            count.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_gets_half_and_a_refusal_charges_nothing() {
        let budget = Budget::new(Some(4096));
        let pool = budget.try_charge(2048, Purpose::Pool).unwrap();
        assert!(budget.try_charge(1, Purpose::Pool).is_err());
        assert_eq!(budget.used(), 2048);

        let _connection = budget.try_charge(2048, Purpose::Connection).unwrap();
        assert!(budget.try_charge(1024, Purpose::Connection).is_err());
        assert_eq!(
            budget.shortfall(1024).to_string(),
            "an RDMA connection needs 1 KiB of locked memory, but 4 KiB are allowed and 4 KiB are \
             in use\n  try: raise ipc.rdma.memory"
        );
        drop(pool);
        assert_eq!((budget.used(), budget.used_by_pools()), (2048, 0));
    }
}
