//! Heap buffers of a chunk's size, for values that are not in registered memory. An allocator gives
//! such a buffer back to the kernel, and then takes a page fault for every 4 KiB of the next.

use bytes::Bytes;
use parking_lot::Mutex;

use super::CHUNK_SIZE;
use crate::PerProcess;

/// For the whole process: enough for two streams with full windows.
const MOST_SPARES: usize = 20;

static SPARES: PerProcess<Mutex<Vec<Vec<u8>>>> = PerProcess::new();

struct Recycled(Vec<u8>);

impl AsRef<[u8]> for Recycled {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        let mut spares = SPARES.get().lock();
        if spares.len() < MOST_SPARES {
            self.0.clear();
            spares.push(std::mem::take(&mut self.0));
        }
    }
}

/// An empty buffer, if there is one of just this capacity.
pub(crate) fn take_spare_buffer(capacity: usize) -> Option<Vec<u8>> {
    if capacity == CHUNK_SIZE { SPARES.get().lock().pop() } else { None }
}

/// Has the buffer kept for [`take_spare_buffer`] once its last reader is done.
pub(crate) fn recycle_on_drop(bytes: Vec<u8>) -> Bytes {
    if bytes.capacity() == CHUNK_SIZE { Bytes::from_owner(Recycled(bytes)) } else { bytes.into() }
}
