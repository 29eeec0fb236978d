//! A buffer that is being filled, to become a [`Bulk`].

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, io};

use crate::Bulk;
use crate::bulk::BULK_THRESHOLD;
use crate::memory::{CHUNK_SIZE, Pool, PoolBuffer, recycle_on_drop, take_spare_buffer};

/// On the heap, spare capacity is zeroed this much at a time, and a full buffer grows by at least
/// this much.
const GROWTH_STEP: usize = 64 << 10;

/// A unique, growable buffer that becomes a [`Bulk`]; see
/// [`Endpoint::buffer`](crate::Endpoint::buffer).
///
/// Only the bytes written to it can be read. If it outgrows its capacity, it may move to the heap.
/// It is a [`BufMut`](bytes::BufMut) and an [`io::Write`], so encoders can fill it directly.
pub struct BulkMut {
    storage: MutStorage,
    length: usize,
}

enum MutStorage {
    /// Bytes beyond the buffer's length are spare capacity, and zeroed.
    Heap(Vec<u8>),
    Pool(PoolBuffer),
}

impl BulkMut {
    pub(crate) fn with_capacity(capacity: usize, pool: Option<Arc<Pool>>) -> Self {
        let pool = pool.filter(|_| (BULK_THRESHOLD..=CHUNK_SIZE).contains(&capacity));
        let storage = match pool.and_then(|pool| pool.take_for_application(capacity)) {
            Some(pool_buffer) => MutStorage::Pool(pool_buffer),
            None => MutStorage::Heap(
                take_spare_buffer(capacity).unwrap_or_else(|| Vec::with_capacity(capacity)),
            ),
        };
        Self { storage, length: 0 }
    }

    /// Appends `bytes`.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let start = self.length;
        let end = start + bytes.len();
        self.move_to_heap_unless_it_fits(end);
        match &mut self.storage {
            MutStorage::Heap(heap) if end > heap.len() => {
                heap.truncate(start);
                heap.extend_from_slice(bytes);
            }
            _ => self.whole_mut()[start..end].copy_from_slice(bytes),
        }
        self.length = end;
    }

    /// Sets the length, filling any new bytes with `value`.
    pub fn resize(&mut self, new_length: usize, value: u8) {
        let kept = new_length.min(self.length);
        self.move_to_heap_unless_it_fits(new_length);
        match &mut self.storage {
            MutStorage::Heap(heap) => {
                heap.truncate(kept);
                heap.resize(new_length, value);
            }
            MutStorage::Pool(pool_buffer) => pool_buffer.as_mut()[kept..new_length].fill(value),
        }
        self.length = new_length;
    }

    /// Makes the buffer immutable, without copying.
    pub fn freeze(self) -> Bulk {
        match self.storage {
            MutStorage::Heap(mut heap) => {
                heap.truncate(self.length);
                recycle_on_drop(heap).into()
            }
            MutStorage::Pool(mut pool_buffer) => {
                pool_buffer.shrink_to(self.length);
                Bulk::from_pool(pool_buffer, self.length)
            }
        }
    }

    /// At least one byte after the end. In the pool it has old contents, and must only be written.
    pub(crate) fn make_spare_capacity(&mut self) -> &mut [u8] {
        let length = self.length;
        self.move_to_heap_unless_it_fits(length + 1);
        if let MutStorage::Heap(heap) = &mut self.storage
            && heap.len() == length
        {
            let unused = heap.capacity() - length;
            let more = if unused > 0 { unused.min(GROWTH_STEP) } else { GROWTH_STEP };
            heap.resize(length + more, 0);
        }
        &mut self.whole_mut()[length..]
    }

    /// Appends the first `count` bytes of [`Self::make_spare_capacity`].
    pub(crate) fn advance_length(&mut self, count: usize) {
        assert!(count <= self.whole_mut().len() - self.length, "advanced beyond the chunk");
        self.length += count;
    }

    fn move_to_heap_unless_it_fits(&mut self, length: usize) {
        if let MutStorage::Pool(pool_buffer) = &self.storage
            && pool_buffer.as_ref().len() < length
        {
            let mut heap = Vec::with_capacity(length);
            heap.extend_from_slice(self);
            self.storage = MutStorage::Heap(heap);
        }
    }

    fn whole_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            MutStorage::Heap(heap) => heap,
            MutStorage::Pool(pool_buffer) => pool_buffer.as_mut(),
        }
    }
}

impl Deref for BulkMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            MutStorage::Heap(heap) => &heap[..self.length],
            MutStorage::Pool(pool_buffer) => &pool_buffer.as_ref()[..self.length],
        }
    }
}

impl DerefMut for BulkMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        let length = self.length;
        &mut self.whole_mut()[..length]
    }
}

impl io::Write for BulkMut {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for BulkMut {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "BulkMut({} bytes)", self.len())
    }
}
