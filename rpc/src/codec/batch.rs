//! Several items of a stream in one message. Each is a 32-bit length, and then a body like that of
//! a reply. An item with attachments is the last of its batch.

use std::ops::Range;
use std::task::Context;

use bytes::{Bytes, BytesMut};

use super::payload::Payload;
use crate::{Bulk, Error};

const PREFIX: usize = 4;

/// The sending end of a stream, whatever the type of its items.
pub(crate) trait Source: Send {
    /// Adds the items that are ready to `batch`.
    fn fill(&mut self, context: &mut Context<'_>, batch: &mut Batch) -> Filled;
}

/// Why a source has stopped filling a batch.
pub(crate) enum Filled {
    Full,
    /// It has arranged a wake-up for its next item.
    Pending,
    Ended(Result<(), Error>),
}

pub(crate) struct Batch {
    body: BytesMut,
    /// Where the last whole item starts and ends. A failure can leave part of one after it.
    last_item: Range<usize>,
    attachments: Vec<Bulk>,
    room: usize,
    item_limit: usize,
    expected_length: usize,
}

impl Batch {
    /// A batch that is full at `room` bytes. It takes no memory before its first item.
    pub fn new(room: usize, item_limit: usize, expected_length: usize) -> Self {
        Self {
            body: BytesMut::new(),
            last_item: 0..0,
            attachments: Vec::new(),
            room,
            item_limit,
            expected_length: expected_length.min(room),
        }
    }

    /// Adds an item. `encode` appends its body, within the limit, and returns its attachments.
    #[inline]
    pub(super) fn push(
        &mut self,
        encode: impl FnOnce(&mut BytesMut, usize) -> Result<Vec<Bulk>, Error>,
    ) -> Result<(), Error> {
        let start = self.body.len();
        if start == 0 {
            self.body.reserve(self.expected_length);
        }
        self.body.extend_from_slice(&[0; PREFIX]);
        self.attachments = encode(&mut self.body, self.item_limit)?;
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
        let Self { mut body, last_item, attachments, room, .. } = self;
        body.truncate(last_item.end);
        let is_over = body.len() > room || !attachments.is_empty();
        let earlier = (is_over && last_item.start > 0).then(|| {
            let earlier = Bytes::copy_from_slice(&body.split_to(last_item.start));
            Payload { body: earlier, ..Payload::default() }
        });
        let rest = (!body.is_empty()).then(|| {
            // What waits to be sent is counted by its length, so it must not hold much more.
            let is_wasteful = body.capacity() > 2 * body.len() || last_item.start > body.len();
            let body = if is_wasteful { Bytes::copy_from_slice(&body) } else { body.freeze() };
            Payload { body, attachments, streams: 0 }
        });
        [earlier, rest]
    }
}

/// A received batch, from which items are taken one by one.
pub(super) struct Unpacker {
    body: Bytes,
    position: usize,
    attachments: Vec<Bulk>,
}

impl Unpacker {
    pub fn new(Payload { body, attachments, .. }: Payload) -> Self {
        Self { body, position: 0, attachments }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.body.len()
    }

    /// The next item's body and attachments, or `None` if the batch is malformed.
    #[inline]
    pub fn next(&mut self) -> Option<(&[u8], Vec<Bulk>)> {
        let (length, rest) = self.body[self.position..].split_first_chunk::<PREFIX>()?;
        let (item, later) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.position += PREFIX + item.len();
        let attachments =
            if later.is_empty() { std::mem::take(&mut self.attachments) } else { Vec::new() };
        Some((item, attachments))
    }
}
