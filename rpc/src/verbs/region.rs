//! Registered memory, and the protection domain that it belongs to.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::bindings::*;
use super::{Context, VerbError, created, destroyed};

pub(crate) struct ProtectionDomain {
    pub(super) context: Arc<Context>,
    pub(super) raw: NonNull<ibv_pd>,
    pub(super) queue_pairs: AtomicUsize,
    regions: AtomicUsize,
}

// SAFETY: protection domains may be used from any thread, concurrently.
unsafe impl Send for ProtectionDomain {}
// SAFETY: as above.
unsafe impl Sync for ProtectionDomain {}

impl ProtectionDomain {
    pub fn new(context: Arc<Context>) -> Result<Arc<Self>, VerbError> {
        // SAFETY: the context is open.
        let raw = created("ibv_alloc_pd", unsafe {
            (context.library.ibv_alloc_pd)(context.raw.as_ptr())
        })?;
        Ok(Arc::new(Self { context, raw, queue_pairs: 0.into(), regions: 0.into() }))
    }

    pub fn queue_pair_count(&self) -> usize {
        self.queue_pairs.load(Ordering::Relaxed)
    }

    pub fn region_count(&self) -> usize {
        self.regions.load(Ordering::Relaxed)
    }

    /// Registers one zeroed region, open to local access only, and cuts it into `count` buffers.
    /// `receipt` is dropped once the memory is unlocked again.
    pub fn register(
        self: &Arc<Self>,
        count: usize,
        buffer_size: usize,
        receipt: impl Send + Sync + 'static,
    ) -> Result<Vec<Buffer>, VerbError> {
        let mapping = Mapping::new(count.saturating_mul(buffer_size))?;
        // SAFETY: the domain is live, and the region keeps the mapping until it is deregistered.
        let raw = created("ibv_reg_mr", unsafe {
            (self.context.library.ibv_reg_mr)(
                self.raw.as_ptr(),
                mapping.start,
                mapping.length,
                IBV_ACCESS_LOCAL_WRITE.cast_signed(),
            )
        })?;
        self.regions.fetch_add(1, Ordering::Relaxed);
        let start = mapping.start.cast::<u8>();
        let region = Arc::new(Region {
            domain: Arc::clone(self),
            raw,
            // SAFETY: the region was just created.
            key: unsafe { raw.as_ref().lkey },
            start: start.addr(),
            memory: Some((mapping, Box::new(receipt))),
        });
        let buffers = (0..count).map(|index| Buffer {
            region: Arc::clone(&region),
            start: start.wrapping_add(index * buffer_size),
            length: buffer_size,
            lender: None,
        });
        Ok(buffers.collect())
    }
}

impl Drop for ProtectionDomain {
    fn drop(&mut self) {
        // SAFETY: every region and queue pair holds the domain, so none is left.
        destroyed("ibv_dealloc_pd", unsafe {
            (self.context.library.ibv_dealloc_pd)(self.raw.as_ptr())
        });
    }
}

/// Pages of their own, hidden from child processes: copy-on-write after a fork would move
/// them from under the device.
struct Mapping {
    start: *mut c_void,
    length: usize,
}

impl Mapping {
    fn new(length: usize) -> Result<Self, VerbError> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new anonymous mapping at an address that the kernel picks aliases nothing.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), length, access, MapFlags::PRIVATE) }
                .map_err(|errno| VerbError { verb: "mmap", cause: errno.into() })?;
        let mapping = Self { start, length };
        // SAFETY: the range is the mapping just made, and this advice keeps its contents.
        unsafe { mm::madvise(start, length, Advice::LinuxDontFork) }
            .map_err(|errno| VerbError { verb: "madvise", cause: errno.into() })?;
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every buffer holds the region that holds this mapping, so none is left.
        if let Err(errno) = unsafe { mm::munmap(self.start, self.length) } {
            tracing::warn!("munmap failed: {errno}; leaking {} bytes", self.length);
        }
    }
}

struct Region {
    domain: Arc<ProtectionDomain>,
    raw: NonNull<ibv_mr>,
    key: u32,
    start: usize,
    memory: Option<(Mapping, Box<dyn Send + Sync>)>,
}

// SAFETY: the pointers are used only in `drop`, which any thread may run.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: a work request that names this region holds one of its buffers, so none does.
        if destroyed("ibv_dereg_mr", unsafe {
            (self.domain.context.library.ibv_dereg_mr)(self.raw.as_ptr())
        }) {
            self.domain.regions.fetch_sub(1, Ordering::Relaxed);
        } else {
            std::mem::forget((self.memory.take(), Arc::clone(&self.domain)));
        }
    }
}

/// The only handle to one stretch of registered memory.
pub(crate) struct Buffer {
    region: Arc<Region>,
    start: *mut u8,
    length: usize,
    lender: Option<Arc<dyn Lender>>,
}

/// Gets a buffer back wherever that is dropped, also with a queue pair that is destroyed.
pub(crate) trait Lender: Send + Sync {
    fn take_back(&self, buffer: Buffer);
}

// SAFETY: a buffer owns its bytes as a `Box<[u8]>` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn belongs_to(&self, domain: &Arc<ProtectionDomain>) -> bool {
        Arc::ptr_eq(&self.region.domain, domain)
    }

    pub fn lent_by(mut self, lender: Arc<dyn Lender>) -> Self {
        self.lender = Some(lender);
        self
    }

    /// The address of its region, and where in that it starts.
    pub fn region_and_offset(&self) -> (usize, usize) {
        (self.region.start, self.start.addr() - self.region.start)
    }

    /// Keeps the bytes before `at`, and returns the others.
    pub fn split_off(&mut self, at: usize) -> Self {
        let length = self[at..].len();
        self.length = at;
        let start = self.start.wrapping_add(at);
        Self { region: Arc::clone(&self.region), start, length, lender: self.lender.clone() }
    }

    /// Takes in the buffer that follows this one in its region.
    pub fn append(&mut self, mut next: Self) {
        let follows = self.start.wrapping_add(self.length) == next.start;
        assert!(
            follows && Arc::ptr_eq(&self.region, &next.region),
            "only neighbours can be joined"
        );
        self.length += next.length;
        next.lender = None;
    }

    /// Names `range` of this buffer to the device.
    pub(super) fn element(&self, range: std::ops::Range<usize>) -> ibv_sge {
        let length = self[range.clone()].len();
        ibv_sge {
            addr: self.start.wrapping_add(range.start).expose_provenance() as u64,
            // Naming fewer bytes than asked is safe; no buffer in use is near this size.
            length: length.try_into().unwrap_or(u32::MAX),
            lkey: self.region.key,
        }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(lender) = self.lender.take() {
            let region = Arc::clone(&self.region);
            lender.take_back(Self { region, start: self.start, length: self.length, lender: None });
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the stretch is mapped, initialised, and overlaps no other buffer. The device
        // writes it only while a queue pair owns the buffer, and those do not read it.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}
