//! The buffer that frames are read into.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

/// Reads start small, for the sake of idle connections, and double while they come back full.
pub(super) const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;

pub(super) struct InputBuffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    read_size: usize,
}

impl Default for InputBuffer {
    fn default() -> Self {
        Self { bytes: Vec::new(), start: 0, end: 0, read_size: SMALLEST_READ }
    }
}

impl InputBuffer {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub fn unread_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..self.end]
    }

    /// Marks the first `length` bytes as read.
    #[inline]
    pub fn consume(&mut self, length: usize) {
        debug_assert!(length <= self.unread().len(), "only bytes that have come are read");
        self.start += length;
    }

    /// Marks all but the last `length` bytes as read.
    #[inline]
    pub fn keep_last(&mut self, length: usize) {
        debug_assert!(length <= self.unread().len(), "no byte is read twice");
        self.start = self.end - length;
    }

    /// What a read brings of a fragment must be copied, so while those come, reads stay small.
    pub fn expect_large_values(&mut self) {
        self.read_size = SMALLEST_READ;
    }

    /// Reads once, and returns the number of bytes.
    #[inline]
    pub fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin + ?Sized),
    ) -> Poll<io::Result<usize>> {
        if (1..self.end).contains(&self.start) {
            self.bytes.copy_within(self.start..self.end, 0);
        }
        self.end -= std::mem::take(&mut self.start);
        let limit = self.end + self.read_size;
        if self.bytes.len() < limit {
            self.bytes.resize(limit, 0);
        }
        let mut space = ReadBuf::new(&mut self.bytes[self.end..limit]);
        ready!(Pin::new(stream).poll_read(context, &mut space))?;
        let count = space.filled().len();
        self.end += count;
        if count == self.read_size {
            self.read_size = (2 * count).min(LARGEST_READ);
        }
        Poll::Ready(Ok(count))
    }
}
