//! `BufMut` for [`BulkMut`]. The trait is unsafe to implement, so it stands in this layer.

use bytes::BufMut;
use bytes::buf::UninitSlice;

use crate::BulkMut;

// SAFETY: every chunk is initialised memory that the buffer owns, and `advance_mut` checks its
// count.
unsafe impl BufMut for BulkMut {
    fn remaining_mut(&self) -> usize {
        isize::MAX as usize - self.len()
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        UninitSlice::new(self.make_spare_capacity())
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        self.advance_length(count);
    }

    fn put_slice(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}
