//! Registers with one device the memory that is not its own: the application's regions, and the
//! slabs of other devices' pools.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::{Budget, PoolBuffer, Purpose, charge_with_eviction};
use crate::verbs::{KeyLookup, MemoryKey, MemoryKeys, ProtectionDomain, RegionMemory};
use crate::{Error, ErrorKind};

pub(crate) struct Registrar {
    domain: Arc<ProtectionDomain>,
    budget: Arc<Budget>,
    /// The memory that has a key of this device, so that those keys can be dropped with it.
    registered: Mutex<Vec<Weak<MemoryKeys>>>,
    warned: AtomicBool,
}

impl Registrar {
    pub fn new(domain: &Arc<ProtectionDomain>, budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            domain: Arc::clone(domain),
            budget: Arc::clone(budget),
            registered: Mutex::default(),
            warned: false.into(),
        })
    }

    /// Registers a region, unless that has been done. This blocks.
    pub fn register(&self, memory: &RegionMemory) -> Result<(), Error> {
        let _registering = memory.keys.registering.lock();
        if memory.len() == 0 || memory.keys.has(&self.domain) {
            return Ok(());
        }
        self.record_key(&memory.keys, self.register_region(&memory.keys)?);
        Ok(())
    }

    /// The region's key. If it has none, this starts a thread that registers it, and is pending
    /// until then. `None` if it cannot be registered.
    pub fn poll_region_key(
        self: &Arc<Self>,
        memory: &Arc<RegionMemory>,
        waker: &Waker,
    ) -> Poll<Option<Arc<MemoryKey>>> {
        self.poll_key(&memory.keys, memory, waker, |registrar, keys| {
            registrar.register_region(keys).inspect_err(|cause| registrar.warn_once(cause)).ok()
        })
    }

    /// The same for a buffer of any device's pool.
    pub fn poll_pool_key(
        self: &Arc<Self>,
        pool_buffer: &Arc<PoolBuffer>,
        waker: &Waker,
    ) -> Poll<Option<Arc<MemoryKey>>> {
        let own_key = PoolBuffer::as_ref(pool_buffer).key();
        if own_key.is_for(&self.domain) {
            return Poll::Ready(Some(Arc::clone(own_key)));
        }
        let Some(keys) = pool_buffer.keys_for_other_devices() else { return Poll::Ready(None) };
        self.poll_key(&keys, pool_buffer, waker, Self::register_slab)
    }

    /// `owner` keeps the memory alive while a thread runs `make_key`.
    fn poll_key(
        self: &Arc<Self>,
        keys: &Arc<MemoryKeys>,
        owner: &Arc<impl Send + Sync + 'static>,
        waker: &Waker,
        make_key: fn(&Self, &MemoryKeys) -> Option<Arc<MemoryKey>>,
    ) -> Poll<Option<Arc<MemoryKey>>> {
        match keys.look_up_or_wait(&self.domain, waker) {
            KeyLookup::Ready(key) => return Poll::Ready(Some(key)),
            KeyLookup::Refused => return Poll::Ready(None),
            KeyLookup::Pending => return Poll::Pending,
            KeyLookup::Missing => {}
        }
        let registrar = Arc::clone(self);
        let wanted = Arc::clone(keys);
        let owner = Arc::clone(owner);
        let register = move || {
            let registering = wanted.registering.lock();
            if !wanted.has(&registrar.domain) {
                match make_key(&registrar, &wanted) {
                    Some(key) => registrar.record_key(&wanted, key),
                    None => wanted.settle(&registrar.domain, None),
                }
            }
            drop(registering);
            drop(owner);
        };
        if std::thread::Builder::new().name("verbline-register".into()).spawn(register).is_err() {
            keys.settle(&self.domain, None);
        }
        Poll::Pending
    }

    fn register_region(&self, keys: &MemoryKeys) -> Result<Arc<MemoryKey>, Error> {
        if !self.domain.is_fork_safe() {
            let text = "on this kernel, a fork could move a region's pages from under the card";
            return Err(Error::new(ErrorKind::KernelUnsupported, text)
                .advice("set RDMAV_FORK_SAFE=1 in the environment, or use Linux 5.12 or later"));
        }
        let page = rustix::param::page_size();
        let pinned = keys.addresses.end.next_multiple_of(page) - keys.addresses.start / page * page;
        let receipt = charge_with_eviction(&self.budget, pinned, Purpose::Region);
        let receipt = receipt.ok_or_else(|| self.budget.no_room_for_region(pinned))?;
        MemoryKey::new(&self.domain, keys.addresses.clone(), receipt).map_err(|error| {
            if matches!(error.errno(), Some(libc::ENOMEM | libc::EPERM)) {
                return self.budget.no_room_for_region(pinned).fact(error);
            }
            let text = format!("the card cannot use the region's memory: {error}");
            Error::new(ErrorKind::DeviceFailed, text)
                .advice("use ordinary or shared memory; most files' pages cannot be pinned")
        })
    }

    /// Leaves a quarter of the pools' limit free: to copy a value costs less than to have no buffer
    /// to receive into.
    fn register_slab(&self, keys: &MemoryKeys) -> Option<Arc<MemoryKey>> {
        let size = keys.addresses.len();
        if !self.budget.pools_may_grow_by(size + self.budget.pool_limit() / 4) {
            return None;
        }
        let receipt = self.budget.try_charge(size, Purpose::Pool).ok()?;
        MemoryKey::new(&self.domain, keys.addresses.clone(), receipt).ok()
    }

    fn record_key(&self, keys: &Arc<MemoryKeys>, key: Arc<MemoryKey>) {
        let mut registered = self.registered.lock();
        if registered.len() == registered.capacity() {
            registered.retain(|keys| keys.strong_count() > 0);
        }
        registered.push(Arc::downgrade(keys));
        drop(registered);
        keys.settle(&self.domain, Some(key));
    }

    fn warn_once(&self, cause: &Error) {
        if !self.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("the bytes of a region are being copied, because {cause}");
        }
    }
}

/// A device that is lost can be removed only once nothing is registered with it.
impl Drop for Registrar {
    fn drop(&mut self) {
        for keys in self.registered.get_mut().iter().filter_map(Weak::upgrade) {
            keys.forget(&self.domain);
        }
    }
}
