//! A buffer that is being filled, to become a [`Bulk`].

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, io};

use crate::Bulk;
use crate::bulk::BULK_THRESHOLD;
use crate::memory::{CHUNK_SIZE, Pool, PoolBuffer, recycled, spare};

/// On the heap, room is zeroed this much at a time, and a full buffer grows by at least this much.
const ROOM_STEP: usize = 64 << 10;

/// A unique, growable buffer that becomes a [`Bulk`]; see [`Endpoint::buffer`](crate::Endpoint::buffer).
///
/// Only the bytes written to it can be read. If it outgrows its capacity, it may move to the heap.
/// It is a [`BufMut`](bytes::BufMut) and an [`io::Write`], so encoders can fill it directly.
pub struct BulkMut {
    storage: Storage,
    length: usize,
}

enum Storage {
    /// Bytes beyond the buffer's length are zeroed room.
    Heap(Vec<u8>),
    Registered(PoolBuffer),
}

impl BulkMut {
    pub(crate) fn with_capacity(capacity: usize, pool: Option<Arc<Pool>>) -> Self {
        let pool = pool.filter(|_| (BULK_THRESHOLD..=CHUNK_SIZE).contains(&capacity));
        let storage = match pool.and_then(|pool| pool.take_for_application(capacity)) {
            Some(pooled) => Storage::Registered(pooled),
            None => Storage::Heap(spare(capacity).unwrap_or_else(|| Vec::with_capacity(capacity))),
        };
        Self { storage, length: 0 }
    }

    /// Appends `bytes`.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let start = self.length;
        let end = start + bytes.len();
        self.leave_pool_if_under(end);
        match &mut self.storage {
            Storage::Heap(heap) if end > heap.len() => {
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
        self.leave_pool_if_under(new_length);
        match &mut self.storage {
            Storage::Heap(heap) => {
                heap.truncate(kept);
                heap.resize(new_length, value);
            }
            Storage::Registered(pooled) => pooled.as_mut()[kept..new_length].fill(value),
        }
        self.length = new_length;
    }

    /// Makes the buffer immutable, without copying.
    pub fn freeze(self) -> Bulk {
        match self.storage {
            Storage::Heap(mut heap) => {
                heap.truncate(self.length);
                recycled(heap).into()
            }
            Storage::Registered(mut pooled) => {
                pooled.shrink_to(self.length);
                Bulk::from_pool(pooled, self.length)
            }
        }
    }

    /// At least one byte after the end. In the pool it has old contents, and must only be written.
    pub(crate) fn room(&mut self) -> &mut [u8] {
        let length = self.length;
        self.leave_pool_if_under(length + 1);
        if let Storage::Heap(heap) = &mut self.storage
            && heap.len() == length
        {
            let unused = heap.capacity() - length;
            heap.resize(length + if unused > 0 { unused.min(ROOM_STEP) } else { ROOM_STEP }, 0);
        }
        &mut self.whole_mut()[length..]
    }

    /// Appends the first `count` bytes of [`Self::room`].
    pub(crate) fn take_room(&mut self, count: usize) {
        assert!(count <= self.whole_mut().len() - self.length, "advanced beyond the chunk");
        self.length += count;
    }

    fn leave_pool_if_under(&mut self, length: usize) {
        if matches!(&self.storage, Storage::Registered(pooled) if pooled.as_ref().len() < length) {
            let mut heap = Vec::with_capacity(length);
            heap.extend_from_slice(self);
            self.storage = Storage::Heap(heap);
        }
    }

    fn whole_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(heap) => heap,
            Storage::Registered(pooled) => pooled.as_mut(),
        }
    }
}

impl Deref for BulkMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(heap) => &heap[..self.length],
            Storage::Registered(pooled) => &pooled.as_ref()[..self.length],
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
