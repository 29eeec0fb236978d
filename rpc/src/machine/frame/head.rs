//! The first frame of a request, a reply or a batch of items.

use super::layout::{ITEMS, MIN_ROOM, PREFIX, REPLY, REQUEST, prefix};
use crate::codec::{MAX_ATTACHMENTS, MAX_STREAMS, counted_size};
use crate::machine::ids::{CallId, MessageId};
use crate::machine::sink::Sink;
use crate::metadata::Metadata;
use crate::wire::{Malformed, Reader};

/// The longest "service.method".
pub(crate) const MAX_METHOD_NAME: usize = 255;
/// The fields that every head starts with, and its prefix.
const HEAD_START: usize = PREFIX + 14;
/// A request's timeout, and the lengths of its method's name and of its metadata.
const REQUEST_NUMBERS: usize = 7;

const _: () = assert!(
    HEAD_START + 4 * MAX_ATTACHMENTS + REQUEST_NUMBERS + MAX_METHOD_NAME < MIN_ROOM,
    "a request's first frame must fit one send"
);

/// What a message is, apart from its payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heading<'a> {
    /// The metadata is the end of the body.
    Request {
        method: &'a [u8],
        timeout_ms: u32,
        metadata_length: u16,
    },
    Reply,
    Items,
}

/// The first frame of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Head<'a> {
    pub id: MessageId,
    pub heading: Heading<'a>,
    pub body_length: u32,
    /// As they are on the wire.
    pub attachment_lengths: &'a [[u8; 4]],
    /// How many streams the message opens.
    pub streams: u8,
    /// The start of the body: for a small message, all of it.
    pub data: &'a [u8],
}

impl<'a> Head<'a> {
    /// The frame's length without `data`.
    #[inline]
    pub fn overhead(&self) -> usize {
        let heading = match self.heading {
            Heading::Request { method, .. } => REQUEST_NUMBERS + method.len(),
            Heading::Reply => 0,
            Heading::Items => 4,
        };
        HEAD_START + 4 * self.attachment_lengths.len() + heading
    }

    /// The lengths of the body and of each attachment.
    #[inline]
    pub fn part_lengths(&self) -> impl Iterator<Item = usize> {
        let attachments = self.attachment_lengths.iter().copied().map(u32::from_le_bytes);
        std::iter::once(self.body_length).chain(attachments).map(|length| length as usize)
    }

    /// The length of the whole message.
    #[inline]
    pub fn length(&self) -> usize {
        self.part_lengths().fold(0, usize::saturating_add)
    }

    /// What the message counts against the limits.
    #[inline]
    pub fn size(&self) -> usize {
        counted_size(self.length())
    }

    /// Writes the frame up to `data`, which must follow.
    #[inline(always)]
    pub(in crate::machine) fn begin(&self, out: &mut impl Sink) {
        let (kind, streams) = match self.heading {
            Heading::Request { .. } => (REQUEST, self.streams),
            Heading::Reply => (REPLY, self.streams),
            Heading::Items => (ITEMS, self.id.stream),
        };
        // In one piece, since each write to `out` has its own checks.
        let mut start = [0; HEAD_START];
        let fields = &mut &mut start[..];
        fields.put(&prefix(kind, self.overhead() - PREFIX + self.data.len()));
        fields.put(&self.id.call.0.to_le_bytes());
        fields.put(&self.body_length.to_le_bytes());
        fields.put(&[streams, self.attachment_lengths.len() as u8]);
        out.put(&start);
        if !self.attachment_lengths.is_empty() {
            out.put(self.attachment_lengths.as_flattened());
        }
        match self.heading {
            Heading::Request { method, timeout_ms, metadata_length } => {
                let mut numbers = [0; REQUEST_NUMBERS];
                let fields = &mut &mut numbers[..];
                fields.put(&timeout_ms.to_le_bytes());
                fields.put(&[method.len() as u8]);
                fields.put(&metadata_length.to_le_bytes());
                out.put(&numbers);
                out.put(method);
            }
            Heading::Reply => {}
            Heading::Items => out.put(&self.id.sequence.to_le_bytes()),
        }
    }

    #[inline(always)]
    pub(super) fn decode(kind: u8, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let call = CallId(reader.u64()?);
        let body_length = reader.u32()?;
        let [streams, attachments] = reader.array()?;
        if usize::from(attachments) > MAX_ATTACHMENTS {
            return Err(Malformed("a message has too many bulk values"));
        }
        if usize::from(streams) > MAX_STREAMS {
            return Err(Malformed("a message has too many streams"));
        }
        let (attachment_lengths, _) = reader.bytes(4 * usize::from(attachments))?.as_chunks();
        // In a batch, the byte for the number of streams is its own stream's number.
        let (id, heading, streams) = match kind {
            REQUEST => (call.message(), Self::decode_request(reader, body_length)?, streams),
            REPLY => (call.message(), Heading::Reply, streams),
            _ => (call.stream(streams).batch(reader.u32()?), Heading::Items, 0),
        };
        let data = reader.rest();
        if data.len() > body_length as usize {
            return Err(Malformed("a message's body is longer than it says"));
        }
        Ok(Self { id, heading, body_length, attachment_lengths, streams, data })
    }

    #[inline]
    fn decode_request(reader: &mut Reader<'a>, body_length: u32) -> Result<Heading<'a>, Malformed> {
        let timeout_ms = reader.u32()?;
        let method_length = reader.u8()?.into();
        let metadata_length = reader.u16()?;
        if usize::from(metadata_length) > Metadata::MAX_BYTES.min(body_length as usize) {
            return Err(Malformed("a call's metadata is too long"));
        }
        let method = reader.bytes(method_length)?;
        Ok(Heading::Request { method, timeout_ms, metadata_length })
    }
}
