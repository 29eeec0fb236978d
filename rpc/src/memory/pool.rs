//! One device's registered buffers for bulk values.
//!
//! Registering memory takes a card up to milliseconds, so a thread of the pool's own does it, and
//! keeps some chunks idle ahead of need.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::buddy::{BuddyAllocator, CHUNK_SIZE, Extent, extent_size};
use super::budget::{LimitOwner, Receipt};
use super::{Budget, Purpose, Size};
use crate::PerProcess;
use crate::verbs::{Buffer, Lender, MemoryKeys, ProtectionDomain, SlabPosition};

/// How long the pool counts as used up after the budget has had no room.
const BACK_OFF_AT_THE_LIMIT: Duration = Duration::from_millis(100);
/// The same after the kernel has refused to lock more.
const BACK_OFF_AFTER_REFUSAL: Duration = Duration::from_secs(1);
/// Half as many chunks as are in use are kept idle, but at least one and at most this many.
const MOST_SPARE_CHUNKS: usize = 8;
/// A pool grows chunk by chunk until it has this many, so that a short program registers little.
const CHUNKS_IN_SMALL_SLABS: usize = 4;
const MOST_CHUNKS_IN_SLAB: usize = 8;
/// Under a smaller limit all slabs are small, since only a whole one can be given up.
const LIMIT_FOR_LARGE_SLABS: usize = 64 << 20;

/// Every endpoint's pools, since they all draw on the process's one limit.
static POOLS: PerProcess<Mutex<Vec<Weak<Pool>>>> = PerProcess::new();

pub(crate) struct Pool {
    domain: Arc<ProtectionDomain>,
    budget: Arc<Budget>,
    state: Mutex<PoolState>,
    warned: AtomicBool,
}

struct PoolState {
    allocator: BuddyAllocator<Buffer>,
    /// By address: each slab's keys for other devices.
    slabs: FxHashMap<usize, Arc<MemoryKeys>>,
    chunks: usize,
    /// How many values the application holds in each chunk, by its address.
    values_by_chunk: FxHashMap<usize, usize>,
    is_growing: bool,
    backs_off_until: Option<Instant>,
    /// The wakers of the transfers that wait for the next slab.
    waiting: Vec<Waker>,
}

impl PoolState {
    fn is_backing_off(&self) -> bool {
        self.backs_off_until.is_some_and(|end| Instant::now() < end)
    }

    fn lacks_spares(&self) -> bool {
        let idle = self.allocator.idle_chunks();
        idle < ((self.chunks - idle) / 2).clamp(1, MOST_SPARE_CHUNKS)
    }

    /// Takes out a slab that is not in use. Its keys must be dropped before its buffers.
    fn take_idle_slab(&mut self) -> Option<(Arc<MemoryKeys>, Vec<Buffer>)> {
        let (address, buffers) = self.slabs.iter().find_map(|(&address, keys)| {
            Some((address, self.allocator.take_slab(address, keys.addresses.len() / CHUNK_SIZE)?))
        })?;
        self.chunks -= buffers.len();
        Some((self.slabs.remove(&address)?, buffers))
    }
}

/// The size by which a pool of `chunks` grows: about half of that, in whole huge pages.
fn next_slab_size(chunks: usize, pool_limit: usize) -> usize {
    if chunks < CHUNKS_IN_SMALL_SLABS || pool_limit < LIMIT_FOR_LARGE_SLABS {
        return CHUNK_SIZE;
    }
    (chunks / 2).next_multiple_of(2).min(MOST_CHUNKS_IN_SLAB) * CHUNK_SIZE
}

fn chunk_address(buffer: &Buffer) -> usize {
    let SlabPosition { slab, offset } = buffer.position();
    slab + offset / CHUNK_SIZE * CHUNK_SIZE
}

/// Takes `bytes` from `budget`. While a limit is in the way, it unregisters idle slabs of the pools
/// that count against that limit.
pub(crate) fn charge_with_eviction(
    budget: &Arc<Budget>,
    bytes: usize,
    purpose: Purpose,
) -> Option<Receipt> {
    if purpose == Purpose::Region && !budget.regions_may_grow_by(bytes) {
        return None;
    }
    loop {
        let has_evicted = match budget.try_charge(bytes, purpose) {
            Ok(receipt) => return Some(receipt),
            Err(LimitOwner::Endpoint) => Pool::give_up_idle_slab(Some(budget)),
            Err(LimitOwner::Process) => Pool::give_up_idle_slab(None),
        };
        if !has_evicted {
            return None;
        }
    }
}

impl Pool {
    pub fn new(domain: Arc<ProtectionDomain>, budget: &Arc<Budget>) -> Arc<Self> {
        let state = PoolState {
            allocator: BuddyAllocator::new(),
            slabs: FxHashMap::default(),
            chunks: 0,
            values_by_chunk: FxHashMap::default(),
            is_growing: false,
            backs_off_until: None,
            waiting: Vec::new(),
        };
        let budget = Arc::clone(budget);
        let pool = Arc::new(Self { domain, budget, state: state.into(), warned: false.into() });
        let mut pools = POOLS.get().lock();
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
        if state.is_backing_off() || !self.start_growing(&mut state) {
            return Poll::Ready(None);
        }
        if !state.waiting.iter().any(|waiting| waiting.will_wake(waker)) {
            state.waiting.push(waker.clone());
        }
        Poll::Pending
    }

    /// A buffer for the application to fill. It cannot wait, so if the pool has not kept ahead,
    /// this registers a chunk itself.
    pub fn take_for_application(self: &Arc<Self>, length: usize) -> Option<PoolBuffer> {
        let buffer = self.take_idle(length).or_else(|| {
            let may_grow =
                self.budget.may_hold_another_chunk() && !self.state.lock().is_backing_off();
            if !may_grow {
                return None;
            }
            self.add_slab(charge_with_eviction(&self.budget, CHUNK_SIZE, Purpose::Pool));
            self.take_idle(length)
        })?;
        self.hand_over(buffer).ok()
    }

    fn take_idle(self: &Arc<Self>, length: usize) -> Option<Buffer> {
        let mut state = self.state.lock();
        let buffer = state.allocator.take(length)?;
        if !state.is_growing && self.may_grow_ahead(&state) {
            self.start_growing(&mut state);
        }
        Some(buffer.lent_by(Arc::<Self>::clone(self)))
    }

    fn may_grow_ahead(&self, state: &PoolState) -> bool {
        state.lacks_spares() && self.budget.pools_may_grow_by(CHUNK_SIZE) && !state.is_backing_off()
    }

    /// Starts the thread that grows the pool, unless it runs. False if it cannot be started.
    fn start_growing(self: &Arc<Self>, state: &mut PoolState) -> bool {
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
            let size = next_slab_size(state.chunks, self.budget.pool_limit());
            drop(state);
            let receipt = self.budget.try_charge(size, Purpose::Pool).ok().or_else(|| {
                // Only a real need takes idle memory away from other pools.
                if is_awaited {
                    charge_with_eviction(&self.budget, CHUNK_SIZE, Purpose::Pool)
                } else {
                    self.budget.try_charge(CHUNK_SIZE, Purpose::Pool).ok()
                }
            });
            self.add_slab(receipt);
        }
    }

    /// Registers the slab that `receipt` is for, or backs off if the budget gave none. Then it
    /// wakes whoever waits.
    fn add_slab(&self, receipt: Option<Receipt>) {
        let registered = receipt
            .map(|receipt| self.domain.register(receipt.bytes() / CHUNK_SIZE, CHUNK_SIZE, receipt));
        let mut state = self.state.lock();
        match registered {
            Some(Ok(chunks)) => {
                let address = chunks[0].position().slab;
                state
                    .slabs
                    .insert(address, MemoryKeys::new(address..address + chunks.len() * CHUNK_SIZE));
                state.chunks += chunks.len();
                chunks.into_iter().for_each(|chunk| state.allocator.give_back(chunk));
            }
            Some(Err(error)) => {
                tracing::debug!("the bulk pool cannot grow: {error}");
                state.backs_off_until = Some(Instant::now() + BACK_OFF_AFTER_REFUSAL);
            }
            None => state.backs_off_until = Some(Instant::now() + BACK_OFF_AT_THE_LIMIT),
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

    /// Unregisters one idle slab of a pool under `budget`, or else of any; false if there is none.
    pub fn give_up_idle_slab(budget: Option<&Budget>) -> bool {
        let pools: Vec<_> = POOLS.get().lock().iter().filter_map(Weak::upgrade).collect();
        let mut pools = pools
            .iter()
            .filter(|pool| budget.is_none_or(|budget| std::ptr::eq(budget, &*pool.budget)));
        // The slab is dropped, and so unregistered, only after its pool's lock is released.
        pools.find_map(|pool| pool.state.lock().take_idle_slab()).is_some()
    }

    /// Lets the application keep `buffer`, unless it would then hold values in over half of the
    /// chunks that pools may have. The other half keeps the bulk path working.
    pub fn hand_over(self: &Arc<Self>, buffer: Buffer) -> Result<PoolBuffer, Buffer> {
        match self.state.lock().values_by_chunk.entry(chunk_address(&buffer)) {
            Entry::Occupied(mut values) => *values.get_mut() += 1,
            Entry::Vacant(values) if self.budget.try_hold_chunk() => {
                values.insert(1);
            }
            Entry::Vacant(_) => return Err(buffer),
        }
        Ok(PoolBuffer { buffer, pool: Arc::clone(self) })
    }
}

impl Lender for Pool {
    fn take_back(&self, buffer: Buffer) {
        self.state.lock().allocator.give_back(buffer);
    }
}

impl Extent for Buffer {
    fn position(&self) -> SlabPosition {
        Buffer::position(self)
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

/// A buffer of the pool that is the storage of a [`Bulk`](crate::Bulk) or a
/// [`BulkMut`](crate::BulkMut). While it exists, its chunk counts as held by the application.
pub(crate) struct PoolBuffer {
    buffer: Buffer,
    pool: Arc<Pool>,
}

impl PoolBuffer {
    /// The keys with which devices other than the pool's own reach its slab.
    pub fn keys_for_other_devices(&self) -> Option<Arc<MemoryKeys>> {
        let slab = self.buffer.position().slab;
        self.pool.state.lock().slabs.get(&slab).cloned()
    }

    /// Gives back the halves that the first `length` bytes do not need.
    pub fn shrink_to(&mut self, length: usize) {
        while self.buffer.len() > extent_size(length) {
            // Dropping a half returns it to the pool.
            drop(self.buffer.halve());
        }
    }
}

impl AsRef<Buffer> for PoolBuffer {
    fn as_ref(&self) -> &Buffer {
        &self.buffer
    }
}

impl AsMut<Buffer> for PoolBuffer {
    fn as_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

impl Drop for PoolBuffer {
    fn drop(&mut self) {
        let chunk = chunk_address(&self.buffer);
        if let Entry::Occupied(mut values) = self.pool.state.lock().values_by_chunk.entry(chunk) {
            *values.get_mut() -= 1;
            if *values.get() == 0 {
                values.remove();
                self.pool.budget.release_chunk();
            }
        }
    }
}

#[test]
fn a_pool_starts_small_and_then_grows_by_huge_pages_where_its_limit_is_roomy() {
    let sizes = |limit| [0, 3, 4, 6, 10, 16, 200].map(|chunks| next_slab_size(chunks, limit) >> 20);
    assert_eq!(sizes(256 << 20), [1, 1, 2, 4, 6, 8, 8]);
    assert_eq!(sizes(4 << 20), [1; 7]);
}
