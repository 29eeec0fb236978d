//! The frames of an established connection. docs/protocol.md has the layout as a table.

use super::ids::{CallId, MessageId, StreamId};
use super::sink::{Length, Sink};
use crate::Error;
use crate::codec::{MAX_ATTACHMENTS, MAX_STREAMS, counted_size};
use crate::metadata::Metadata;
use crate::seal::Tag;
use crate::wire::{Malformed, Reader};

/// A kind byte and a 24-bit length.
const PREFIX: usize = 4;
/// The longest frame but a fragment, with its prefix.
pub(crate) const MAX_FRAME: usize = 64 << 10;
/// The most bytes of a message that one fragment carries.
pub(crate) const MAX_FRAGMENT: usize = 1 << 20;
/// The room that every link has for frames in one send.
pub(crate) const MIN_ROOM: usize = 4000;
/// The longest "service.method".
pub(crate) const MAX_METHOD_NAME: usize = 255;
pub(crate) const FRAGMENT_OVERHEAD: usize = PREFIX + Place::SIZE;
/// The fields that every head starts with, and its prefix.
const HEAD_START: usize = PREFIX + 14;

const _: () = assert!(
    HEAD_START + 4 * MAX_ATTACHMENTS + 7 + MAX_METHOD_NAME < MIN_ROOM,
    "a request's first frame must fit one send"
);

const REQUEST: u8 = 1;
const REPLY: u8 = 2;
const FAILURE: u8 = 3;
const FRAGMENT: u8 = 4;
const CANCEL: u8 = 5;
const PROBE: u8 = 6;
const PROBE_ANSWER: u8 = 7;
const GOODBYE: u8 = 8;
const ABORT: u8 = 9;
const OFFER: u8 = 10;
const ACCEPT: u8 = 11;
const DECLINE: u8 = 12;
const ITEMS: u8 = 13;
const END: u8 = 14;
const BREAK: u8 = 15;
const WANT: u8 = 16;
const RETURN: u8 = 17;
const CREDIT: u8 = 18;
const STOP: u8 = 19;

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

/// A position in a message. Part 0 is the body; the attachments follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub id: MessageId,
    pub part: u8,
    pub offset: u32,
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

/// Asks for a bulk buffer for a piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Offer {
    pub rail: u8,
    pub place: Place,
    pub length: u32,
    /// If the piece is sealed. A piece may fill its buffer, which leaves no room for this there.
    pub tag: Option<Tag>,
}

/// What the two ends of a stream tell each other, beside its items.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Signal {
    /// From the sender: there are no more items.
    End,
    /// From the sender: the stream has failed.
    Break(Error),
    /// From the sender: its next batch takes this much credit. Zero says only that it has none.
    /// If the batch `can_wait`, the receiver may put that off until its reader asks.
    Want { bytes: u32, can_wait: bool },
    /// From the sender: it gives up this much of its credit.
    Return(u32),
    /// From the receiver: this much more may be sent.
    Credit(u32),
    /// From the receiver: it has all of the stream, or wants no more.
    Stop,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Head(Head<'a>),
    /// Ends a call without a reply, and its streams.
    Failure(CallId, Error),
    Fragment(Place, &'a [u8]),
    /// The sender wants no more of this call and its streams, and sends no more of them. From a
    /// server, it ends the call.
    Cancel(CallId),
    Stream(StreamId, Signal),
    Probe,
    ProbeAnswer,
    /// From a server: make no new calls. From a client: none is left.
    Goodbye,
    /// The sender is closing the connection because of this error.
    Abort(Error),
    Offer(Offer),
    /// To the oldest unanswered offer on a rail.
    Answer {
        rail: u8,
        is_accepted: bool,
    },
}

impl Place {
    const SIZE: usize = 18;

    pub fn is_in_attachment(self) -> bool {
        self.part > 0
    }

    /// The place `bytes` further on.
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u32), ..self }
    }

    fn encode(self, out: &mut impl Sink) {
        out.put(&self.id.call.0.to_le_bytes());
        out.put(&[self.id.stream]);
        out.put(&self.id.sequence.to_le_bytes());
        out.put(&[self.part]);
        out.put(&self.offset.to_le_bytes());
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let call = CallId(reader.u64()?);
        let id = MessageId { call, stream: reader.u8()?, sequence: reader.u32()? };
        Ok(Self { id, part: reader.u8()?, offset: reader.u32()? })
    }

    /// Writes a fragment's frame up to its `length` bytes, which must follow.
    pub(super) fn begin_fragment(self, length: usize, out: &mut impl Sink) {
        out.put(&prefix(FRAGMENT, Self::SIZE + length));
        self.encode(out);
    }
}

impl<'a> Head<'a> {
    /// The frame's length without `data`.
    #[inline]
    pub fn overhead(&self) -> usize {
        let heading = match self.heading {
            Heading::Request { method, .. } => 7 + method.len(),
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
    pub(super) fn begin(&self, out: &mut impl Sink) {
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
                let mut numbers = [0; 7];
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
    fn decode(kind: u8, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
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

impl Signal {
    fn kind(&self) -> u8 {
        match self {
            Self::End => END,
            Self::Break(_) => BREAK,
            Self::Want { .. } => WANT,
            Self::Return(_) => RETURN,
            Self::Credit(_) => CREDIT,
            Self::Stop => STOP,
        }
    }

    fn encode(&self, out: &mut impl Sink) {
        match self {
            Self::End | Self::Stop => {}
            Self::Break(error) => put_error(error, out),
            Self::Want { bytes, can_wait } => {
                out.put(&bytes.to_le_bytes());
                out.put(&[(*can_wait).into()]);
            }
            Self::Return(bytes) | Self::Credit(bytes) => {
                out.put(&bytes.to_le_bytes());
            }
        }
    }

    fn decode(kind: u8, reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(match kind {
            END => Self::End,
            BREAK => Self::Break(Error::decode(reader)?),
            WANT => Self::Want { bytes: reader.u32()?, can_wait: reader.u8()? != 0 },
            RETURN => Self::Return(reader.u32()?),
            CREDIT => Self::Credit(reader.u32()?),
            _ => Self::Stop,
        })
    }
}

#[inline]
fn prefix(kind: u8, length: usize) -> [u8; PREFIX] {
    ((length as u32) << 8 | u32::from(kind)).to_le_bytes()
}

/// The kind, the length of the content, and what follows the prefix.
#[inline]
fn split_prefix(input: &[u8]) -> Option<(u8, usize, &[u8])> {
    let (prefix, rest) = input.split_first_chunk::<PREFIX>()?;
    Some((prefix[0], u32::from_le_bytes(*prefix) as usize >> 8, rest))
}

fn put_error(error: &Error, out: &mut impl Sink) {
    let mut bytes = Vec::new();
    error.encode(&mut bytes);
    out.put(&bytes);
}

/// A whole frame whose content has not been looked at.
#[derive(Clone, Copy)]
pub(crate) struct RawFrame<'a> {
    kind: u8,
    content: &'a [u8],
}

impl<'a> RawFrame<'a> {
    /// Takes one frame off the front of `input`, or `None` if it has not all arrived.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        let Some((kind, length, rest)) = split_prefix(input) else { return Ok(None) };
        let longest = if kind == FRAGMENT { FRAGMENT_OVERHEAD + MAX_FRAGMENT } else { MAX_FRAME };
        if PREFIX + length > longest {
            return Err(Malformed("a frame is longer than its kind may be"));
        }
        let Some((content, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        *input = rest;
        Ok(Some(Self { kind, content }))
    }

    /// Heads are most of the traffic, and have a shorter way than through a [`Frame`].
    #[inline]
    pub fn is_head(self) -> bool {
        matches!(self.kind, REQUEST | REPLY | ITEMS)
    }

    #[inline]
    pub(super) fn decode_head(self) -> Result<Head<'a>, Malformed> {
        Head::decode(self.kind, &mut Reader::new(self.content))
    }

    pub fn decode(self) -> Result<Frame<'a>, Malformed> {
        if self.is_head() {
            self.decode_head().map(Frame::Head)
        } else {
            Frame::decode_other(self.kind, &mut Reader::new(self.content))
        }
    }
}

impl<'a> Frame<'a> {
    /// Writes the frame if `out` has room for all of it.
    pub fn write(&self, out: &mut impl Sink) -> bool {
        let mut length = Length(0);
        self.encode(0, &mut length);
        let fits = length.0 <= out.room();
        if fits {
            self.encode(length.0 - PREFIX, out);
        }
        fits
    }

    fn encode(&self, content_length: usize, out: &mut impl Sink) {
        let prefix = |kind| prefix(kind, content_length);
        match self {
            Self::Head(head) => {
                head.begin(out);
                out.put(head.data);
            }
            Self::Fragment(place, data) => {
                place.begin_fragment(data.len(), out);
                out.put(data);
            }
            Self::Failure(call, error) => {
                out.put(&prefix(FAILURE));
                out.put(&call.0.to_le_bytes());
                put_error(error, out);
            }
            Self::Cancel(call) => {
                out.put(&prefix(CANCEL));
                out.put(&call.0.to_le_bytes());
            }
            Self::Stream(stream, signal) => {
                out.put(&prefix(signal.kind()));
                out.put(&stream.call.0.to_le_bytes());
                out.put(&[stream.number]);
                signal.encode(out);
            }
            Self::Abort(error) => {
                out.put(&prefix(ABORT));
                put_error(error, out);
            }
            Self::Offer(Offer { rail, place, length, tag }) => {
                out.put(&prefix(OFFER));
                out.put(&[*rail]);
                place.encode(out);
                out.put(&length.to_le_bytes());
                out.put(tag.as_ref().map_or(&[], |tag| tag));
            }
            Self::Probe => out.put(&prefix(PROBE)),
            Self::ProbeAnswer => out.put(&prefix(PROBE_ANSWER)),
            Self::Goodbye => out.put(&prefix(GOODBYE)),
            Self::Answer { rail, is_accepted } => {
                out.put(&prefix(if *is_accepted { ACCEPT } else { DECLINE }));
                out.put(&[*rail]);
            }
        }
    }

    /// Takes one frame off the front of `input`, or `None` if it has not all arrived.
    pub fn read(input: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        RawFrame::read(input)?.map(RawFrame::decode).transpose()
    }

    fn decode_other(kind: u8, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let frame = match kind {
            FAILURE => Self::Failure(CallId(reader.u64()?), Error::decode(reader)?),
            FRAGMENT => Self::Fragment(Place::decode(reader)?, reader.rest()),
            CANCEL => Self::Cancel(CallId(reader.u64()?)),
            END | BREAK | WANT | RETURN | CREDIT | STOP => {
                let stream = CallId(reader.u64()?).stream(reader.u8()?);
                Self::Stream(stream, Signal::decode(kind, reader)?)
            }
            PROBE => Self::Probe,
            PROBE_ANSWER => Self::ProbeAnswer,
            GOODBYE => Self::Goodbye,
            ABORT => Self::Abort(Error::decode(reader)?),
            OFFER => Self::Offer(Offer {
                rail: reader.u8()?,
                place: Place::decode(reader)?,
                length: reader.u32()?,
                tag: reader.array().ok(),
            }),
            ACCEPT | DECLINE => Self::Answer { rail: reader.u8()?, is_accepted: kind == ACCEPT },
            _ => return Err(Malformed("a frame is of an unknown kind")),
        };
        reader.end()?;
        Ok(frame)
    }

    /// For `input` that [`Self::read`] has found incomplete. If it starts a fragment, this takes
    /// all but the fragment's bytes off its front, and returns their place and number.
    pub fn read_start_of_fragment(input: &mut &[u8]) -> Option<(Place, usize)> {
        let (FRAGMENT, length, rest) = split_prefix(input)? else { return None };
        let mut reader = Reader::new(rest);
        let place = Place::decode(&mut reader).ok()?;
        *input = reader.rest();
        Some((place, length - Place::SIZE))
    }
}
