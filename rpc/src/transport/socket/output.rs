//! The frames of one write, with the large values between them left where they are.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use crate::Bulk;
use crate::machine::Sink;

/// The most that one write carries. A small call can wait behind this much of a large one.
const LONGEST_WRITE: usize = (1 << 20) + (4 << 10);
/// The most bytes to copy for one write.
const MOST_COPIED: usize = 256 << 10;
/// Fewer bytes than this are cheaper to copy than to pass as an `IoSlice` of their own.
pub(super) const SMALLEST_SHARED: usize = 2 << 10;

#[derive(Default)]
pub(super) struct OutputBuffer {
    copied: Vec<u8>,
    /// How much of `copied` has been written.
    written: usize,
    /// Each goes after that many bytes of `copied`.
    shared: VecDeque<(usize, Bulk)>,
    shared_bytes: usize,
}

impl Sink for OutputBuffer {
    #[inline]
    fn room(&self) -> usize {
        if self.copied.len() >= MOST_COPIED {
            return 0;
        }
        LONGEST_WRITE.saturating_sub(self.copied.len() + self.shared_bytes)
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.copied.extend_from_slice(bytes);
    }

    fn put_shared(&mut self, bytes: Bulk) {
        if bytes.len() < SMALLEST_SHARED {
            self.put(&bytes);
        } else {
            self.shared_bytes += bytes.len();
            self.shared.push_back((self.copied.len(), bytes));
        }
    }
}

impl OutputBuffer {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.copied.is_empty()
    }

    /// All that has been put, apart from the shared values.
    #[inline]
    pub fn copied(&mut self) -> &mut Vec<u8> {
        &mut self.copied
    }

    #[inline]
    pub fn copied_length(&self) -> usize {
        self.copied.len()
    }

    /// Writes once, and returns the number of bytes.
    #[inline]
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncWrite + Unpin + ?Sized),
    ) -> Poll<io::Result<usize>> {
        let stream = Pin::new(stream);
        let count = if self.shared.is_empty() {
            let count = ready!(stream.poll_write(context, &self.copied[self.written..]))?;
            self.written += count;
            count
        } else {
            let count = ready!(stream.poll_write_vectored(context, &self.slices()))?;
            self.advance(count);
            count
        };
        if self.written == self.copied.len() && self.shared.is_empty() {
            self.copied.clear();
            self.written = 0;
            self.shared_bytes = 0;
        }
        Poll::Ready(if count > 0 { Ok(count) } else { Err(io::ErrorKind::WriteZero.into()) })
    }

    fn slices(&self) -> Vec<IoSlice<'_>> {
        let mut slices = Vec::with_capacity(2 * self.shared.len() + 1);
        let mut start = self.written;
        for (position, bytes) in &self.shared {
            slices.extend([IoSlice::new(&self.copied[start..*position]), IoSlice::new(bytes)]);
            start = *position;
        }
        slices.push(IoSlice::new(&self.copied[start..]));
        slices
    }

    fn advance(&mut self, mut count: usize) {
        while let Some((position, bytes)) = self.shared.front_mut()
            && count > *position - self.written
        {
            count -= *position - self.written;
            self.written = *position;
            if count < bytes.len() {
                *bytes = bytes.slice(count..);
                return;
            }
            count -= bytes.len();
            self.shared.pop_front();
        }
        self.written += count;
    }
}
