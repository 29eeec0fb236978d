//! Several items of a stream in one message. Each is a 32-bit length, and then a body like that of
//! a reply. An item with attachments is the last of its batch.

use std::ops::Range;
use std::task::Context;

use super::payload::{Parts, Payload};
use crate::{Bulk, Error};

const PREFIX: usize = 4;

/// The sending end of a stream, whatever the type of its items.
pub(crate) trait Source: Send {
    /// Adds the items that are ready to `batch`.
    fn fill(&mut self, context: &mut Context<'_>, batch: &mut BatchBuilder) -> FillOutcome;
}

/// The sources of one message's streams, in order.
pub(crate) type Sources = Vec<Box<dyn Source>>;

/// Why a source has stopped filling a batch.
pub(crate) enum FillOutcome {
    Full,
    /// It has arranged a wake-up for its next item.
    Pending,
    Ended(Result<(), Error>),
}

pub(crate) struct BatchBuilder {
    body: Vec<u8>,
    /// Where the last whole item starts and ends. A failure can leave part of one after it.
    last_item: Range<usize>,
    attachments: Vec<Bulk>,
    /// How many of those belong to the last whole item.
    last_attachments: usize,
    /// The length at which it is full, which the stream's credit sets.
    room: usize,
    /// The largest size of one item.
    item_limit: usize,
    /// What `body` reserves for its first item.
    expected_length: usize,
}

impl BatchBuilder {
    /// A batch that is full at `room` bytes. It takes no memory before its first item.
    pub fn new(room: usize, item_limit: usize, expected_length: usize) -> Self {
        Self {
            body: Vec::new(),
            last_item: 0..0,
            attachments: Vec::new(),
            last_attachments: 0,
            room,
            item_limit,
            expected_length: expected_length.min(room),
        }
    }

    /// Adds an item. `encode` appends its body, within the limit, and its attachments.
    #[inline]
    pub(super) fn push(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>, &mut Vec<Bulk>, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.body.len();
        if start == 0 {
            self.body.reserve(self.expected_length);
        }
        self.body.extend_from_slice(&[0; PREFIX]);
        encode(&mut self.body, &mut self.attachments, self.item_limit)?;
        self.last_attachments = self.attachments.len();
        let length = (self.body.len() - start - PREFIX) as u32;
        self.body[start..start + PREFIX].copy_from_slice(&length.to_le_bytes());
        self.last_item = start..self.body.len();
        Ok(())
    }

    /// Whether another item like the last would be too much.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.last_item.end + self.last_item.len() > self.room || !self.attachments.is_empty()
    }

    /// The messages to send. An item that goes over the room has one of its own, so that those
    /// before it need not wait for the credit that it takes.
    pub fn finish(self) -> [Option<Payload>; 2] {
        let Self { mut body, last_item, mut attachments, last_attachments, room, .. } = self;
        body.truncate(last_item.end);
        attachments.truncate(last_attachments);
        let is_over = body.len() > room || !attachments.is_empty();
        if is_over && last_item.start > 0 {
            let last = body.split_off(last_item.start);
            [message(body, Vec::new()), message(last, attachments)]
        } else {
            [message(body, attachments), None]
        }
    }
}

fn message(mut body: Vec<u8>, attachments: Vec<Bulk>) -> Option<Payload> {
    // What waits to be sent is counted by its length, so it must not hold much more.
    if body.capacity() > 2 * body.len() {
        body.shrink_to_fit();
    }
    (!body.is_empty()).then(|| Payload::new(body, attachments, 0))
}

/// A received batch, from which items are taken one by one.
pub(super) struct BatchUnpacker {
    batch: Payload,
    position: usize,
}

impl BatchUnpacker {
    pub fn new(batch: Payload) -> Self {
        Self { batch, position: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.batch.body.len()
    }

    /// The next item's body and attachments, or `None` if the batch is malformed.
    #[inline]
    pub fn next(&mut self) -> Option<(&[u8], &mut [Bulk])> {
        let Parts { body, attachments, .. } = &mut *self.batch;
        let (length, rest) = body[self.position..].split_first_chunk::<PREFIX>()?;
        let (item, later) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.position += PREFIX + item.len();
        Some((item, if later.is_empty() { attachments } else { &mut [] }))
    }
}
