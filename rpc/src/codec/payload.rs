//! An encoded value, and what travels beside it.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll};

use super::shape::Shape;
use crate::region::Destination;
use crate::{Bulk, Error};

/// Keeps the list of lengths within a message's first frame. Further values go in the body.
pub(crate) const MAX_ATTACHMENTS: usize = 128;
/// In one request or reply.
pub(crate) const MAX_STREAMS: usize = 128;

/// Each thread keeps this many used payloads, so that a small message needs no allocation.
const MOST_SPARES: usize = 128;
/// A payload is kept only if its body has room for no more than this.
const LARGEST_SPARE: usize = 4 << 10;
/// The room that a new body starts with.
const FIRST_CAPACITY: usize = 256;

thread_local! {
    static SPARES: RefCell<Vec<Payload>> = const { RefCell::new(Vec::new()) };
}

/// A message's content. It is boxed, since it is moved a dozen times on its way.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Payload(Box<Parts>);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Parts {
    pub body: Vec<u8>,
    /// The value's large [`Bulk`]s, in the order in which the body mentions them.
    pub attachments: Vec<Bulk>,
    /// How many streams it opens.
    pub streams: u8,
}

impl Deref for Payload {
    type Target = Parts;

    #[inline]
    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl DerefMut for Payload {
    #[inline]
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}

impl Payload {
    pub fn new(body: Vec<u8>, attachments: Vec<Bulk>, streams: u8) -> Self {
        Self(Box::new(Parts { body, attachments, streams }))
    }

    /// An empty one with room for a small body, taken from this thread's spares if it has any.
    #[inline]
    pub fn spare() -> Self {
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop());
        spare.ok().flatten().unwrap_or_else(Self::first)
    }

    #[cold]
    fn first() -> Self {
        Self::new(Vec::with_capacity(FIRST_CAPACITY), Vec::new(), 0)
    }

    /// Keeps its memory for [`Self::spare`].
    #[inline]
    pub fn recycle(mut self) {
        if self.body.capacity() <= LARGEST_SPARE && self.attachments.capacity() == 0 {
            self.body.clear();
            self.streams = 0;
            // A thread that is ending keeps none.
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < MOST_SPARES {
                    spares.push(self);
                }
            });
        }
    }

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

/// A reader, until the value that is being decoded takes it.
pub(crate) type ReaderSlot = Option<Box<dyn BatchReader>>;

/// The receiving end of a stream, whatever the type of its items.
pub(crate) trait BatchReader: Send {
    /// The next batch; then `None` at the end, or why the stream broke.
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        destination: Option<&Destination>,
    ) -> Poll<Option<Result<Payload, Error>>>;

    /// Counts bytes of large values that had arrived before they had a destination.
    fn count_copied(&self, bytes: usize);

    /// How deeply an item may nest.
    fn nesting(&self) -> usize;

    /// Says which stream `error` is about.
    fn describe(&self, error: Error) -> Error;
}
