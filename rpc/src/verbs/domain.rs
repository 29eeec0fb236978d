//! A protection domain, and the keys with which its queue pairs reach memory.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::bindings::*;
use super::{DeviceContext, VerbError, created, destroyed};

pub(crate) struct ProtectionDomain {
    pub(super) context: Arc<DeviceContext>,
    pub(super) raw: NonNull<ibv_pd>,
    pub(super) queue_pairs: AtomicUsize,
    regions: AtomicUsize,
}

// SAFETY: protection domains may be used from any thread, concurrently.
unsafe impl Send for ProtectionDomain {}
// SAFETY: as above.
unsafe impl Sync for ProtectionDomain {}

impl ProtectionDomain {
    pub fn new(context: Arc<DeviceContext>) -> Result<Arc<Self>, VerbError> {
        // SAFETY: the context is open.
        let raw = created("ibv_alloc_pd", unsafe {
            (context.library.ibv_alloc_pd)(context.raw.as_ptr())
        })?;
        Ok(Arc::new(Self { context, raw, queue_pairs: 0.into(), regions: 0.into() }))
    }

    pub fn queue_pair_count(&self) -> usize {
        self.queue_pairs.load(Ordering::Relaxed)
    }

    /// How many registrations it has: what libibverbs calls memory regions.
    pub fn region_count(&self) -> usize {
        self.regions.load(Ordering::Relaxed)
    }

    /// Whether a fork leaves any registered memory in place, and not only the library's own.
    pub fn is_fork_safe(&self) -> bool {
        self.context.library.is_fork_safe
    }
}

impl Drop for ProtectionDomain {
    fn drop(&mut self) {
        // SAFETY: every key and queue pair holds the domain, so none is left.
        destroyed("ibv_dealloc_pd", unsafe {
            (self.context.library.ibv_dealloc_pd)(self.raw.as_ptr())
        });
    }
}

/// One registration of some memory with one domain, open to local access only.
///
/// It pins the pages, but gives no right to their bytes: the card touches only those that a work
/// request names, and the request owns them.
pub(crate) struct MemoryKey {
    domain: Arc<ProtectionDomain>,
    raw: NonNull<ibv_mr>,
    value: u32,
    receipt: Option<Box<dyn Send + Sync>>,
}

// SAFETY: the pointer is used only in `drop`, which any thread may run.
unsafe impl Send for MemoryKey {}
// SAFETY: as above.
unsafe impl Sync for MemoryKey {}

impl MemoryKey {
    /// This blocks. `receipt` is dropped once the memory is unlocked again.
    pub fn new(
        domain: &Arc<ProtectionDomain>,
        addresses: Range<usize>,
        receipt: impl Send + Sync + 'static,
    ) -> Result<Arc<Self>, VerbError> {
        let library = domain.context.library;
        let start = ptr::with_exposed_provenance_mut(addresses.start);
        let length = addresses.len();
        // SAFETY: the domain is live, and the kernel checks the range.
        let raw = created("ibv_reg_mr", unsafe {
            match library.reg_mr_iova2 {
                // A completion still means that all the data is visible. The library drops this
                // flag where the kernel does not know it.
                Some(register) => register(
                    domain.raw.as_ptr(),
                    start,
                    length,
                    addresses.start as u64,
                    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING,
                ),
                None => (library.ibv_reg_mr)(
                    domain.raw.as_ptr(),
                    start,
                    length,
                    IBV_ACCESS_LOCAL_WRITE.cast_signed(),
                ),
            }
        })?;
        domain.regions.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(Self {
            domain: Arc::clone(domain),
            raw,
            // SAFETY: the registration was just made.
            value: unsafe { raw.as_ref().lkey },
            receipt: Some(Box::new(receipt)),
        }))
    }

    pub fn is_for(&self, domain: &Arc<ProtectionDomain>) -> bool {
        Arc::ptr_eq(&self.domain, domain)
    }

    /// Names `bytes` to the card, which refuses any that this key does not cover.
    #[inline]
    pub(super) fn element(&self, bytes: *const [u8]) -> ibv_sge {
        ibv_sge {
            addr: bytes.cast::<u8>().expose_provenance() as u64,
            // Naming fewer bytes than asked is safe; no request is near this size.
            length: bytes.len().try_into().unwrap_or(u32::MAX),
            lkey: self.value,
        }
    }
}

impl Drop for MemoryKey {
    fn drop(&mut self) {
        // SAFETY: a work request that names this key holds it, so none does.
        if destroyed("ibv_dereg_mr", unsafe {
            (self.domain.context.library.ibv_dereg_mr)(self.raw.as_ptr())
        }) {
            self.domain.regions.fetch_sub(1, Ordering::Relaxed);
        } else {
            // The pages are still pinned, so they stay charged to the budget.
            std::mem::forget(self.receipt.take());
            std::mem::forget(Arc::clone(&self.domain));
        }
    }
}
