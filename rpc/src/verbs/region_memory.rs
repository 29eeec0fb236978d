//! The application's memory behind a [`Region`](crate::Region). Its bytes are reached only through
//! a claim, which is a read or write lock on a range. Work requests hold claims too.

use std::ops::{Deref, DerefMut, Range};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::MemoryKeys;
use super::claims::{Access, Claims};

pub(crate) struct RegionMemory {
    bytes: NonNull<[u8]>,
    /// It is not touched again until it is dropped, so `bytes` stays borrowed from it.
    owner: NonNull<dyn Send>,
    claims: Mutex<Claims>,
    /// Notified whenever a claim ends or becomes weaker.
    pub released: Notify,
    pub keys: Arc<MemoryKeys>,
}

// SAFETY: the owner is `Send`, and the claims order all access to the bytes.
unsafe impl Send for RegionMemory {}
// SAFETY: as above; nothing reaches the owner through `&self`.
unsafe impl Sync for RegionMemory {}

impl RegionMemory {
    pub fn new(owner: impl AsMut<[u8]> + Send + 'static) -> Arc<Self> {
        let mut owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: the box was just leaked, and is freed only in `drop`.
        let bytes = NonNull::from(unsafe { owner.as_mut() }.as_mut());
        let start = bytes.as_ptr().cast::<u8>().expose_provenance();
        Arc::new(Self {
            bytes,
            owner,
            claims: Mutex::default(),
            released: Notify::new(),
            keys: MemoryKeys::new(start..start + bytes.len()),
        })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// `None` while a writer holds any of the bytes.
    pub fn try_read(self: &Arc<Self>, range: Range<usize>) -> Option<ReadClaim> {
        self.try_claim(range, Access::Read).map(ReadClaim)
    }

    /// `None` while anyone holds any of the bytes.
    pub fn try_write(self: &Arc<Self>, range: Range<usize>) -> Option<WriteClaim> {
        self.try_claim(range, Access::Write).map(WriteClaim)
    }

    fn try_claim(self: &Arc<Self>, range: Range<usize>, access: Access) -> Option<Claim> {
        assert!(range.start <= range.end && range.end <= self.len(), "a claim is within bounds");
        let is_granted = self.claims.lock().try_claim(range.clone(), access);
        is_granted.then(|| Claim { memory: Arc::clone(self), range })
    }
}

impl Drop for RegionMemory {
    fn drop(&mut self) {
        self.keys.clear();
        // SAFETY: the owner came from a box, and every claim holds this memory, so none is left.
        drop(unsafe { Box::from_raw(self.owner.as_ptr()) });
    }
}

struct Claim {
    memory: Arc<RegionMemory>,
    range: Range<usize>,
}

impl Claim {
    fn bytes(&self) -> *mut [u8] {
        let start = self.memory.bytes.as_ptr().cast::<u8>().wrapping_add(self.range.start);
        ptr::slice_from_raw_parts_mut(start, self.range.len())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.range.is_empty() {
            self.memory.claims.lock().release(self.range.clone());
            self.memory.released.notify_waiters();
        }
    }
}

/// Bytes that nobody writes while this exists.
pub(crate) struct ReadClaim(Claim);

impl ReadClaim {
    pub fn memory(&self) -> &Arc<RegionMemory> {
        &self.0.memory
    }
}

impl Deref for ReadClaim {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is within the memory, and no writer can claim it.
        unsafe { &*self.0.bytes() }
    }
}

/// Bytes that nobody else reads or writes while this exists.
pub(crate) struct WriteClaim(Claim);

impl WriteClaim {
    pub fn memory(&self) -> &Arc<RegionMemory> {
        &self.0.memory
    }

    /// Keeps the bytes before `at`, and returns the others.
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(at <= self.len(), "a claim is split within its bounds");
        let middle = self.0.range.start + at;
        let end = std::mem::replace(&mut self.0.range.end, middle);
        Self(Claim { memory: Arc::clone(&self.0.memory), range: middle..end })
    }

    /// Returns the bytes before `at`, and keeps the others.
    pub fn split_to(&mut self, at: usize) -> Self {
        let rest = self.split_off(at);
        std::mem::replace(self, rest)
    }

    /// Takes in the bytes that follow these, or gives `next` back if they are others.
    pub fn try_append(&mut self, mut next: Self) -> Result<(), Self> {
        if !Arc::ptr_eq(&self.0.memory, &next.0.memory) || self.0.range.end != next.0.range.start {
            return Err(next);
        }
        self.0.range.end = std::mem::take(&mut next.0.range).end;
        Ok(())
    }

    pub fn downgrade(self) -> ReadClaim {
        self.0.memory.claims.lock().downgrade(self.0.range.clone());
        self.0.memory.released.notify_waiters();
        ReadClaim(self.0)
    }

    /// For the card to write to.
    pub(super) fn as_raw(&self) -> *mut [u8] {
        self.0.bytes()
    }
}

impl Deref for WriteClaim {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is within the memory, and nobody else can claim it. The card writes it
        // only while a queue pair owns this claim, and those do not read it.
        unsafe { &*self.0.bytes() }
    }
}

impl DerefMut for WriteClaim {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the access exclusive.
        unsafe { &mut *self.0.bytes() }
    }
}
