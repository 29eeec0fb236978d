//! One device's registered buffers for bulk values.
//!
//! Registering memory takes a card up to milliseconds, so a thread of the pool's own does it, and
//! keeps some regions idle ahead of need.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::blocks::{Block, Blocks, REGION_SIZE, block_size};
use super::budget::Receipt;
use super::{Budget, Purpose, Size};
use crate::verbs::{Buffer, Lender, ProtectionDomain};

/// How long the pool counts as used up after the budget has had no room.
const REST_AT_THE_LIMIT: Duration = Duration::from_millis(100);
/// The same after the kernel has refused to lock more.
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(1);
/// Half as many regions as are in use are kept idle, but at least one and at most this many.
const MOST_SPARE_REGIONS: usize = 8;

/// Every endpoint's pools, since they all draw on the process's one limit.
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

pub(crate) struct Pool {
    domain: Arc<ProtectionDomain>,
    budget: Arc<Budget>,
    state: Mutex<State>,
    warned: AtomicBool,
}

struct State {
    blocks: Blocks<Buffer>,
    regions: usize,
    /// How many values the application holds in each region, by its address.
    held: FxHashMap<usize, usize>,
    is_growing: bool,
    rests_until: Option<Instant>,
    /// Of the transfers that wait for the next region.
    waiting: Vec<Waker>,
}

impl State {
    fn is_resting(&self) -> bool {
        self.rests_until.is_some_and(|end| Instant::now() < end)
    }

    fn lacks_spares(&self) -> bool {
        let idle = self.blocks.idle_regions();
        idle < ((self.regions - idle) / 2).clamp(1, MOST_SPARE_REGIONS)
    }
}

impl Pool {
    pub fn new(domain: Arc<ProtectionDomain>, budget: &Arc<Budget>) -> Arc<Self> {
        let state = State {
            blocks: Blocks::new(),
            regions: 0,
            held: FxHashMap::default(),
            is_growing: false,
            rests_until: None,
            waiting: Vec::new(),
        };
        let budget = Arc::clone(budget);
        let pool = Arc::new(Self { domain, budget, state: state.into(), warned: false.into() });
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        drop(pools);
        pool
    }

    /// A buffer for `length` bytes, with old contents, that comes back when it is dropped. This is
    /// pending only while the pool grows, and `None` if it cannot.
    pub fn poll_take(self: &Arc<Self>, length: usize, waker: &Waker) -> Poll<Option<Buffer>> {
        if let Some(buffer) = self.take_idle(length) {
            return Poll::Ready(Some(buffer));
        }
        let mut state = self.state.lock();
        if state.is_resting() || !self.start_growing(&mut state) {
            return Poll::Ready(None);
        }
        if !state.waiting.iter().any(|waiting| waiting.will_wake(waker)) {
            state.waiting.push(waker.clone());
        }
        Poll::Pending
    }

    /// A buffer for the application to fill. That cannot wait, so if the pool has not kept ahead,
    /// this registers a region itself.
    pub fn take_for_application(self: &Arc<Self>, length: usize) -> Option<Lease> {
        let buffer = self.take_idle(length).or_else(|| {
            let may_grow = self.budget.has_region_to_hold() && !self.state.lock().is_resting();
            may_grow.then(|| self.add_region(self.budget.charge(REGION_SIZE, Purpose::Pool)))?;
            self.take_idle(length)
        })?;
        self.hand_over(buffer).ok()
    }

    fn take_idle(self: &Arc<Self>, length: usize) -> Option<Buffer> {
        let mut state = self.state.lock();
        let buffer = state.blocks.take(length)?;
        if !state.is_growing && self.may_grow_ahead(&state) {
            self.start_growing(&mut state);
        }
        Some(buffer.lent_by(Arc::<Self>::clone(self)))
    }

    fn may_grow_ahead(&self, state: &State) -> bool {
        state.lacks_spares() && self.budget.has_room(REGION_SIZE) && !state.is_resting()
    }

    /// False if the system has no thread for it.
    fn start_growing(self: &Arc<Self>, state: &mut State) -> bool {
        if !state.is_growing {
            let pool = Arc::clone(self);
            let thread = std::thread::Builder::new().name("verbline-pool".into());
            state.is_growing = thread.spawn(move || pool.grow()).is_ok();
        }
        state.is_growing
    }

    fn grow(&self) {
        loop {
            let mut state = self.state.lock();
            let is_awaited = !state.waiting.is_empty();
            if !is_awaited && !self.may_grow_ahead(&state) {
                state.is_growing = false;
                return;
            }
            drop(state);
            // Only a real need takes idle memory away from other pools.
            self.add_region(if is_awaited {
                self.budget.charge(REGION_SIZE, Purpose::Pool)
            } else {
                self.budget.try_charge(REGION_SIZE, Purpose::Pool).ok()
            });
        }
    }

    /// Registers the region that `receipt` is for, and tells whoever waits how that went.
    fn add_region(&self, receipt: Option<Receipt>) {
        let registered = receipt.map(|receipt| self.domain.register(1, REGION_SIZE, receipt));
        let mut state = self.state.lock();
        match registered {
            Some(Ok(regions)) => {
                state.regions += regions.len();
                regions.into_iter().for_each(|region| state.blocks.give_back(region));
            }
            Some(Err(error)) => {
                tracing::debug!("the bulk pool cannot grow: {error}");
                state.rests_until = Some(Instant::now() + REST_AFTER_REFUSAL);
            }
            None => state.rests_until = Some(Instant::now() + REST_AT_THE_LIMIT),
        }
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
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

    /// Unregisters one idle region of a pool under `budget`, or else of any; false if there is none.
    pub fn give_up_idle_region(budget: Option<&Budget>) -> bool {
        let pools: Vec<_> = POOLS.lock().iter().filter_map(Weak::upgrade).collect();
        let mut pools = pools
            .iter()
            .filter(|pool| budget.is_none_or(|budget| std::ptr::eq(budget, &*pool.budget)));
        let region = pools.find_map(|pool| {
            let mut state = pool.state.lock();
            state.blocks.take(REGION_SIZE).inspect(|_| state.regions -= 1)
        });
        region.is_some()
    }

    /// Wraps a buffer for the application, unless that would then have values in over half of the
    /// pool's regions: the others keep transfers on the bulk path however many values it keeps.
    pub fn hand_over(self: &Arc<Self>, buffer: Buffer) -> Result<Lease, Buffer> {
        let (region, _) = buffer.position();
        match self.state.lock().held.entry(region) {
            Entry::Occupied(mut values) => *values.get_mut() += 1,
            Entry::Vacant(values) if self.budget.try_hold_region() => {
                values.insert(1);
            }
            Entry::Vacant(_) => return Err(buffer),
        }
        Ok(Lease { buffer, pool: Arc::clone(self) })
    }
}

impl Lender for Pool {
    fn take_back(&self, buffer: Buffer) {
        self.state.lock().blocks.give_back(buffer);
    }
}

impl Block for Buffer {
    fn position(&self) -> (usize, usize) {
        self.region_and_offset()
    }

    fn size(&self) -> usize {
        self.len()
    }

    fn halve(&mut self) -> Self {
        self.split_off(self.len() / 2)
    }

    fn join(&mut self, next: Self) {
        self.append(next);
    }
}

/// A pool buffer that the application holds.
pub(crate) struct Lease {
    buffer: Buffer,
    pool: Arc<Pool>,
}

impl Lease {
    /// Gives back what the first `length` bytes do not need.
    pub fn shrink_to(&mut self, length: usize) {
        while self.buffer.len() > block_size(length) {
            self.buffer.halve();
        }
    }
}

impl AsRef<Buffer> for Lease {
    fn as_ref(&self) -> &Buffer {
        &self.buffer
    }
}

impl AsMut<Buffer> for Lease {
    fn as_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (region, _) = self.buffer.position();
        if let Entry::Occupied(mut values) = self.pool.state.lock().held.entry(region) {
            *values.get_mut() -= 1;
            if *values.get() == 0 {
                values.remove();
                self.pool.budget.release_region();
            }
        }
    }
}
