//! The library's own registered memory.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut, Range};
use std::ptr;
use std::sync::Arc;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::bindings::ibv_sge;
use super::{MemoryKey, ProtectionDomain, VerbError};

/// Of x86-64, and of ARM with small pages.
const HUGE_PAGE: usize = 2 << 20;

impl ProtectionDomain {
    /// Registers one zeroed mapping, and cuts it into `count` buffers. `receipt` is dropped once
    /// the memory is unlocked again.
    pub fn register(
        self: &Arc<Self>,
        count: usize,
        buffer_size: usize,
        receipt: impl Send + Sync + 'static,
    ) -> Result<Vec<Buffer>, VerbError> {
        let length = count.saturating_mul(buffer_size);
        let (mapping, start) = Mapping::new(length)?;
        let address = start.expose_provenance();
        let key = MemoryKey::new(self, address..address + length, receipt)?;
        let slab = Arc::new(Slab { key, start: address, _mapping: mapping });
        let buffers = (0..count).map(|index| Buffer {
            slab: Arc::clone(&slab),
            start: start.wrapping_add(index * buffer_size),
            length: buffer_size,
            lender: None,
        });
        Ok(buffers.collect())
    }
}

/// Pages of their own, hidden from child processes: copy-on-write after a fork would move
/// them from under the device.
struct Mapping {
    start: *mut c_void,
    length: usize,
}

// SAFETY: the pointer is used only in `drop`, which any thread may run.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Returns it with where the `wanted` bytes start. If they fill huge pages they are aligned for
    /// those, which are quicker to pin and take fewer of the card's translations.
    fn new(wanted: usize) -> Result<(Self, *mut u8), VerbError> {
        let is_huge = wanted.is_multiple_of(HUGE_PAGE);
        let length = if is_huge { wanted + HUGE_PAGE } else { wanted };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new anonymous mapping at an address that the kernel picks aliases nothing.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), length, access, MapFlags::PRIVATE) }
                .map_err(|errno| VerbError { verb: "mmap", cause: errno.into() })?;
        let mapping = Self { start, length };
        // SAFETY: the range is the mapping just made, and this advice keeps its contents.
        unsafe { mm::madvise(start, length, Advice::LinuxDontFork) }
            .map_err(|errno| VerbError { verb: "madvise", cause: errno.into() })?;
        if !is_huge {
            return Ok((mapping, start.cast()));
        }
        let aligned = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        // SAFETY: as above. A kernel without huge pages refuses, and small ones do as well.
        let _ = unsafe { mm::madvise(aligned, wanted, Advice::LinuxHugepage) };
        Ok((mapping, aligned.cast()))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every buffer holds the slab that holds this mapping, so none is left.
        if let Err(errno) = unsafe { mm::munmap(self.start, self.length) } {
            tracing::warn!("munmap failed: {errno}; leaking {} bytes", self.length);
        }
    }
}

/// A mapping that is registered. The key is dropped first, so it is unregistered before `munmap`.
struct Slab {
    key: Arc<MemoryKey>,
    start: usize,
    _mapping: Mapping,
}

/// Where a buffer starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlabPosition {
    /// The address of its slab.
    pub slab: usize,
    pub offset: usize,
}

/// The only handle to one stretch of registered memory.
pub(crate) struct Buffer {
    slab: Arc<Slab>,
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
    pub fn key(&self) -> &Arc<MemoryKey> {
        &self.slab.key
    }

    pub fn lent_by(mut self, lender: Arc<dyn Lender>) -> Self {
        self.lender = Some(lender);
        self
    }

    pub fn position(&self) -> SlabPosition {
        SlabPosition { slab: self.slab.start, offset: self.start.addr() - self.slab.start }
    }

    /// Keeps the bytes before `at`, and returns the others.
    pub fn split_off(&mut self, at: usize) -> Self {
        let length = self[at..].len();
        self.length = at;
        let start = self.start.wrapping_add(at);
        Self { slab: Arc::clone(&self.slab), start, length, lender: self.lender.clone() }
    }

    /// Takes in the buffer that follows this one in its slab.
    pub fn append(&mut self, mut next: Self) {
        let follows = self.start.wrapping_add(self.length) == next.start;
        assert!(follows && Arc::ptr_eq(&self.slab, &next.slab), "only neighbours can be joined");
        self.length += next.length;
        next.lender = None;
    }

    /// Names `range` of this buffer to the device.
    #[inline]
    pub(super) fn element(&self, range: Range<usize>) -> ibv_sge {
        let length = self[range.clone()].len();
        self.slab
            .key
            .element(ptr::slice_from_raw_parts(self.start.wrapping_add(range.start), length))
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(lender) = self.lender.take() {
            let slab = Arc::clone(&self.slab);
            lender.take_back(Self { slab, start: self.start, length: self.length, lender: None });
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
