//! The frames of an established connection. docs/protocol.md has the layout as a table.

mod head;
mod layout;
mod position;
mod signal;

pub(crate) use self::head::{Head, Heading, MAX_METHOD_NAME};
use self::layout::{
    ABORT, ACCEPT, BREAK, CANCEL, CREDIT, DECLINE, END, FAILURE, FRAGMENT, GOODBYE, ITEMS, OFFER,
    PREFIX, PROBE, PROBE_ANSWER, REPLY, REQUEST, RETURN, STOP, WANT, prefix, put_error,
    split_prefix,
};
pub(crate) use self::layout::{MAX_FRAGMENT, MAX_FRAME, MIN_ROOM};
pub(crate) use self::position::{FRAGMENT_OVERHEAD, MessagePosition};
pub(crate) use self::signal::Signal;
use super::ids::{CallId, StreamId};
use super::sink::{ByteCounter, Sink};
use crate::Error;
use crate::seal::Tag;
use crate::wire::{Malformed, Reader};

/// What has yet to come of a fragment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PartialFragment {
    pub position: MessagePosition,
    pub length: usize,
}

/// Asks the peer to post a receive for a piece, on one rail's bulk queue pair.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Offer {
    pub rail: u8,
    pub position: MessagePosition,
    pub length: u32,
    /// Set if the piece is sealed. It travels here because a piece may fill its whole buffer.
    pub tag: Option<Tag>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Head(Head<'a>),
    /// Ends a call without a reply, and its streams.
    Failure(CallId, Error),
    Fragment(MessagePosition, &'a [u8]),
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
        let mut length = ByteCounter(0);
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
            Self::Fragment(position, data) => {
                position.begin_fragment(data.len(), out);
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
            Self::Offer(Offer { rail, position, length, tag }) => {
                out.put(&prefix(OFFER));
                out.put(&[*rail]);
                position.encode(out);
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
            FRAGMENT => Self::Fragment(MessagePosition::decode(reader)?, reader.rest()),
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
                position: MessagePosition::decode(reader)?,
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
    /// all but the fragment's bytes off its front, and says what is to follow.
    pub fn read_start_of_fragment(input: &mut &[u8]) -> Option<PartialFragment> {
        let (FRAGMENT, length, rest) = split_prefix(input)? else { return None };
        let mut reader = Reader::new(rest);
        let position = MessagePosition::decode(&mut reader).ok()?;
        *input = reader.rest();
        Some(PartialFragment { position, length: length - MessagePosition::SIZE })
    }
}
