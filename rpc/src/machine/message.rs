//! A message that waits to be sent.

use std::time::Duration;

use super::frame::{Heading, MIN_ROOM};
use super::ids::MessageId;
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
    #[inline]
    pub fn heading(&self) -> Heading<'_> {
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
pub(super) fn charge(size: usize) -> usize {
    if size <= MIN_ROOM { 0 } else { size }
}
