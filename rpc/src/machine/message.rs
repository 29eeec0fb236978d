//! A message that waits to be sent.

use std::time::Duration;

use super::frame::{Head, Heading, MAX_FRAME, MIN_ROOM};
use super::ids::MessageId;
use super::sink::Sink;
use crate::codec::Payload;

#[derive(Debug)]
pub(super) struct Message {
    pub id: MessageId,
    /// `None` in a reply, and in a batch of items.
    pub request: Option<RequestFields>,
    pub payload: Payload,
}

#[derive(Debug)]
pub(super) struct RequestFields {
    pub method: &'static str,
    pub timeout_ms: u32,
    pub metadata_length: u16,
}

impl Message {
    /// If its first frame fits, writes it up to its data, and returns how much of the body
    /// must follow.
    #[inline(always)]
    pub fn begin_head(&self, out: &mut impl Sink) -> Option<usize> {
        let Message { id, payload, .. } = self;
        let mut lengths = Vec::new();
        for bulk in &payload.attachments {
            lengths.push((bulk.len() as u32).to_le_bytes());
        }
        let mut head = Head {
            id: *id,
            heading: self.heading(),
            body_length: payload.body.len() as u32,
            attachment_lengths: &lengths,
            streams: payload.streams,
            data: &payload.body,
        };
        let room = out.room().min(MAX_FRAME).checked_sub(head.overhead())?;
        if head.data.len() > room {
            // A message that can go whole in the next send waits for that.
            if head.overhead() + head.data.len() <= MIN_ROOM {
                return None;
            }
            head.data = &head.data[..room];
        }
        head.begin(out);
        Some(head.data.len())
    }

    #[inline]
    fn heading(&self) -> Heading<'_> {
        match &self.request {
            Some(RequestFields { method, timeout_ms, metadata_length }) => Heading::Request {
                method: method.as_bytes(),
                timeout_ms: *timeout_ms,
                metadata_length: *metadata_length,
            },
            None if self.id.stream > 0 => Heading::Items,
            None => Heading::Reply,
        }
    }
}

/// Rounded up, so that the server never gives up before the client.
#[inline]
pub(super) fn milliseconds(timeout: Duration) -> u32 {
    let fraction = timeout.subsec_nanos().div_ceil(1_000_000);
    let total = timeout.as_secs().saturating_mul(1000).saturating_add(fraction.into());
    total.try_into().unwrap_or(u32::MAX)
}

/// What a request or a reply of `size` bytes counts against the limits on bytes. Small ones count
/// nothing, so that they never wait behind large ones; the window of calls bounds them.
#[inline]
pub(super) fn charged_bytes(size: usize) -> usize {
    if size <= MIN_ROOM { 0 } else { size }
}
