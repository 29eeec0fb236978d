//! An encoded value, and what travels beside it.

use std::task::{Context, Poll};

use bytes::Bytes;

use super::shape::Shape;
use crate::{Bulk, Error};

/// Keeps the list of lengths within a message's first frame. Further values go in the body.
pub(crate) const MAX_ATTACHMENTS: usize = 128;
/// In one request or reply.
pub(crate) const MAX_STREAMS: usize = 128;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Payload {
    pub body: Bytes,
    /// The value's large [`Bulk`]s, in the order in which the body mentions them.
    pub attachments: Vec<Bulk>,
    /// How many streams it opens.
    pub streams: u8,
}

impl Payload {
    #[inline]
    pub fn length(&self) -> usize {
        self.body.len() + self.attachments.iter().map(|bulk| bulk.len()).sum::<usize>()
    }

    /// What it counts against the limits.
    #[inline]
    pub fn size(&self) -> usize {
        counted_size(self.length())
    }
}

/// What a message of `length` bytes counts against the limits, which are for the value alone.
#[inline]
pub(crate) fn counted_size(length: usize) -> usize {
    length.saturating_sub(Shape::BYTES)
}

/// The receiving end of a stream, whatever the type of its items.
pub(crate) trait BatchReader: Send {
    /// The next batch; then `None` at the end, or why the stream broke.
    fn poll_batch(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Payload, Error>>>;

    /// How deeply an item may nest.
    fn nesting(&self) -> usize;

    /// Says which stream `error` is about.
    fn describe(&self, error: Error) -> Error;
}
