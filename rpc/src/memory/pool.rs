//! One device's registered buffers for bulk values. Nothing ever waits for one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Budget, Purpose, Size};
use crate::verbs::{Buffer, ProtectionDomain};

pub(crate) const POOL_BUFFER_SIZE: usize = 1 << 20;
/// How long the pool counts as used up after the kernel refuses to lock more.
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// Every endpoint's pools, since they all draw on the process's one limit.
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

pub(crate) struct Pool {
    domain: Arc<ProtectionDomain>,
    budget: Arc<Budget>,
    idle: Mutex<Vec<Buffer>>,
    refused_at: Mutex<Option<Instant>>,
    warned: AtomicBool,
}

impl Pool {
    pub fn new(domain: Arc<ProtectionDomain>, budget: &Arc<Budget>) -> Arc<Self> {
        let pool = Arc::new(Self {
            domain,
            budget: Arc::clone(budget),
            idle: Mutex::default(),
            refused_at: Mutex::default(),
            warned: false.into(),
        });
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        drop(pools);
        pool
    }

    /// An idle buffer with old contents, or a new one if the budget allows. A buffer that is
    /// dropped instead of given back is unregistered, and its memory is free again.
    pub fn take(&self) -> Option<Buffer> {
        let idle = self.idle.lock().pop();
        idle.or_else(|| self.grow())
    }

    fn grow(&self) -> Option<Buffer> {
        if self.refused_at.lock().is_some_and(|when| when.elapsed() < REST_AFTER_REFUSAL) {
            return None;
        }
        let receipt = self.budget.charge(POOL_BUFFER_SIZE, Purpose::Pool)?;
        match self.domain.register(1, POOL_BUFFER_SIZE, receipt) {
            Ok(mut buffers) => buffers.pop(),
            Err(error) => {
                tracing::debug!("the bulk pool cannot grow: {error}");
                *self.refused_at.lock() = Some(Instant::now());
                None
            }
        }
    }

    pub fn warn_once_of_shortage(&self) {
        if !self.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "the pool of bulk buffers is used up, at {} of at most {}, so some large values \
                 are copied through the slower fragment path; raise ipc.rdma.memory and the \
                 locked-memory limit",
                Size(self.budget.used_by_pools()),
                Size(self.budget.pool_limit()),
            );
        }
    }

    pub fn give_back(&self, buffer: Buffer) {
        self.idle.lock().push(buffer);
    }

    /// Unregisters one idle buffer of a pool under `budget`, or else of any; false if there is none.
    pub fn give_up_idle_buffer(budget: Option<&Budget>) -> bool {
        let pools: Vec<_> = POOLS.lock().iter().filter_map(Weak::upgrade).collect();
        let mut pools = pools
            .iter()
            .filter(|pool| budget.is_none_or(|budget| std::ptr::eq(budget, &*pool.budget)));
        pools.find_map(|pool| pool.idle.lock().pop()).is_some()
    }

    /// Wraps a buffer that the library holds for one transfer.
    pub fn lease(self: &Arc<Self>, buffer: Buffer) -> Lease {
        Lease { buffer: Some(buffer), pool: Arc::clone(self), held_by_application: false }
    }

    /// Wraps a buffer for the application, unless that would let it hold over half the pool:
    /// the other half keeps transfers on the bulk path however many values it keeps.
    pub fn hand_over(self: &Arc<Self>, buffer: Buffer) -> Result<Lease, Buffer> {
        let allowed = self.budget.pool_limit() / POOL_BUFFER_SIZE / 2;
        let one_more = |held| (held < allowed).then_some(held + 1);
        match self.budget.held_buffers.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more)
        {
            Ok(_) => Ok(Lease {
                buffer: Some(buffer),
                pool: Arc::clone(self),
                held_by_application: true,
            }),
            Err(_) => Err(buffer),
        }
    }
}

/// A pool buffer that returns to its pool when dropped.
pub(crate) struct Lease {
    /// `None` only while dropping.
    buffer: Option<Buffer>,
    pool: Arc<Pool>,
    held_by_application: bool,
}

impl AsRef<Buffer> for Lease {
    fn as_ref(&self) -> &Buffer {
        self.buffer.as_ref().expect("a lease keeps its buffer until it is dropped")
    }
}

impl AsMut<Buffer> for Lease {
    fn as_mut(&mut self) -> &mut Buffer {
        self.buffer.as_mut().expect("a lease keeps its buffer until it is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.held_by_application {
            self.pool.budget.held_buffers.fetch_sub(1, Ordering::Relaxed);
        }
        if let Some(buffer) = self.buffer.take() {
            self.pool.give_back(buffer);
        }
    }
}
