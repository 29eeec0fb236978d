//! Registers with one device the memory that is not its own: the application's regions, and the
//! slabs of other devices' pools.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::{Budget, PoolBuffer, Purpose, charge_with_eviction};
use crate::verbs::{Key, Keys, LentMemory, Lookup, ProtectionDomain};
use crate::{Error, ErrorKind};

pub(crate) struct Registrar {
    domain: Arc<ProtectionDomain>,
    budget: Arc<Budget>,
    /// The memory that has a key of this device.
    guests: Mutex<Vec<Weak<Keys>>>,
    warned: AtomicBool,
}

impl Registrar {
    pub fn new(domain: &Arc<ProtectionDomain>, budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            domain: Arc::clone(domain),
            budget: Arc::clone(budget),
            guests: Mutex::default(),
            warned: false.into(),
        })
    }

    /// Registers a region, unless that has been done. This blocks.
    pub fn register(&self, memory: &LentMemory) -> Result<(), Error> {
        let _alone = memory.keys.registering.lock();
        if memory.len() == 0 || memory.keys.has(&self.domain) {
            return Ok(());
        }
        self.admit(&memory.keys, self.key_for_region(&memory.keys)?);
        Ok(())
    }

    /// Pending while the region is being registered, and `None` if it cannot be.
    pub fn poll_region_key(
        self: &Arc<Self>,
        memory: &Arc<LentMemory>,
        waker: &Waker,
    ) -> Poll<Option<Arc<Key>>> {
        self.poll_key(&memory.keys, memory, waker, |registrar, keys| {
            registrar.key_for_region(keys).inspect_err(|cause| registrar.warn_once(cause)).ok()
        })
    }

    /// The same for a buffer of any device's pool.
    pub fn poll_pool_key(
        self: &Arc<Self>,
        pooled: &Arc<PoolBuffer>,
        waker: &Waker,
    ) -> Poll<Option<Arc<Key>>> {
        let own_key = PoolBuffer::as_ref(pooled).key();
        if own_key.is_for(&self.domain) {
            return Poll::Ready(Some(Arc::clone(own_key)));
        }
        let Some(keys) = pooled.other_keys() else { return Poll::Ready(None) };
        self.poll_key(&keys, pooled, waker, Self::key_for_slab)
    }

    /// `owner` keeps the memory alive while a thread runs `make_key`.
    fn poll_key(
        self: &Arc<Self>,
        keys: &Arc<Keys>,
        owner: &Arc<impl Send + Sync + 'static>,
        waker: &Waker,
        make_key: fn(&Self, &Keys) -> Option<Arc<Key>>,
    ) -> Poll<Option<Arc<Key>>> {
        match keys.look_up(&self.domain, waker) {
            Lookup::Ready(key) => return Poll::Ready(Some(key)),
            Lookup::Refused => return Poll::Ready(None),
            Lookup::Coming => return Poll::Pending,
            Lookup::Missing => {}
        }
        let registrar = Arc::clone(self);
        let wanted = Arc::clone(keys);
        let owner = Arc::clone(owner);
        let register = move || {
            let alone = wanted.registering.lock();
            if !wanted.has(&registrar.domain) {
                match make_key(&registrar, &wanted) {
                    Some(key) => registrar.admit(&wanted, key),
                    None => wanted.settle(&registrar.domain, None),
                }
            }
            drop(alone);
            drop(owner);
        };
        if std::thread::Builder::new().name("verbline-register".into()).spawn(register).is_err() {
            keys.settle(&self.domain, None);
        }
        Poll::Pending
    }

    fn key_for_region(&self, keys: &Keys) -> Result<Arc<Key>, Error> {
        if !self.domain.is_fork_safe() {
            let text = "on this kernel, a fork could move a region's pages from under the card";
            return Err(Error::new(ErrorKind::KernelUnsupported, text)
                .advice("set RDMAV_FORK_SAFE=1 in the environment, or use Linux 5.12 or later"));
        }
        let page = rustix::param::page_size();
        let pinned = keys.addresses.end.next_multiple_of(page) - keys.addresses.start / page * page;
        let receipt = charge_with_eviction(&self.budget, pinned, Purpose::Region);
        let receipt = receipt.ok_or_else(|| self.budget.no_room_for_region(pinned))?;
        Key::new(&self.domain, keys.addresses.clone(), receipt).map_err(|error| {
            if matches!(error.errno(), Some(libc::ENOMEM | libc::EPERM)) {
                return self.budget.no_room_for_region(pinned).fact(error);
            }
            let text = format!("the card cannot use the region's memory: {error}");
            Error::new(ErrorKind::DeviceFailed, text)
                .advice("use ordinary or shared memory; most files' pages cannot be pinned")
        })
    }

    /// A copy costs less than a pool that has no room to receive in, so a quarter of it stays free.
    fn key_for_slab(&self, keys: &Keys) -> Option<Arc<Key>> {
        let size = keys.addresses.len();
        if !self.budget.pools_may_grow_by(size + self.budget.pool_limit() / 4) {
            return None;
        }
        let receipt = self.budget.try_charge(size, Purpose::Pool).ok()?;
        Key::new(&self.domain, keys.addresses.clone(), receipt).ok()
    }

    fn admit(&self, keys: &Arc<Keys>, key: Arc<Key>) {
        let mut guests = self.guests.lock();
        if guests.len() == guests.capacity() {
            guests.retain(|guest| guest.strong_count() > 0);
        }
        guests.push(Arc::downgrade(keys));
        drop(guests);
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
        for keys in self.guests.get_mut().iter().filter_map(Weak::upgrade) {
            keys.forget(&self.domain);
        }
    }
}
