//! Arguments and replies to bytes and back. The only module that knows bincode.

mod attachments;
mod guard;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use bincode::config::{self, Configuration};
use bincode::error::{DecodeError, EncodeError};
use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use attachments::MAX_ATTACHMENTS;

use crate::memory::Size;
use crate::{Bulk, Error, ErrorKind};

/// Part of the wire protocol: little-endian, with variable-length integers.
const FORMAT: Configuration = config::standard();

/// An encoded value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Payload {
    pub body: Bytes,
    /// The value's large [`Bulk`]s, in the order in which the body mentions them.
    pub attachments: Vec<Bulk>,
}

impl Payload {
    pub fn length(&self) -> usize {
        self.body.len() + self.attachments.iter().map(|bulk| bulk.len()).sum::<usize>()
    }
}

/// Hands out small bodies from shared chunks, so that most need no allocation of their own.
#[derive(Default)]
pub(crate) struct Arena(BytesMut);

impl Arena {
    const CHUNK: usize = 16 << 10;
    /// A chunk with less room than this is not worth starting a body in.
    const MIN_ROOM: usize = 512;

    fn start(&mut self, room: usize) -> &mut BytesMut {
        if self.0.capacity() < room && !self.0.try_reclaim(room) {
            self.0 = BytesMut::with_capacity(Self::CHUNK.max(room));
        }
        &mut self.0
    }

    fn finish(&mut self) -> Bytes {
        // What is left of a grown chunk would keep a large body's memory alive.
        if self.0.len() > Self::CHUNK {
            std::mem::take(&mut self.0).freeze()
        } else {
            self.0.split().freeze()
        }
    }

    pub fn copy(&mut self, bytes: &[u8]) -> Bytes {
        self.start(bytes.len()).extend_from_slice(bytes);
        self.finish()
    }
}

thread_local! {
    static ARENA: Cell<Arena> = Cell::default();
}

struct BoundedWriter<'a> {
    out: &'a mut BytesMut,
    limit: usize,
}

impl bincode::enc::write::Writer for BoundedWriter<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        if self.out.len() + bytes.len() > self.limit {
            return Err(EncodeError::UnexpectedEnd);
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(
        ErrorKind::TooLarge,
        format_args!("the message is over the limit of {}", Size(limit)),
    )
    .advice("send it in parts, or raise ipc.limits.message-size at both ends")
}

pub(crate) fn encode<T: Serialize>(value: &T, limit: usize) -> Result<Payload, Error> {
    let mut arena = ARENA.take();
    let writer = BoundedWriter { out: arena.start(Arena::MIN_ROOM), limit };
    let (written, attachments) = attachments::scoped(Vec::new(), || {
        bincode::serde::encode_into_writer(value, writer, FORMAT)
    });
    let payload = Payload { body: arena.finish(), attachments };
    ARENA.set(arena);
    match written {
        Ok(()) if payload.length() <= limit => Ok(payload),
        Ok(()) | Err(EncodeError::UnexpectedEnd) => Err(too_large(limit)),
        Err(EncodeError::OtherString(cause)) => {
            Err(bad_message(format_args!("it cannot be encoded: {cause}")))
        }
        Err(other) => Err(bad_message(format_args!("it cannot be encoded: {other}"))),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(payload: Payload, nesting: usize) -> Result<T, Error> {
    let Payload { body, mut attachments } = payload;
    attachments.reverse();
    let allowance = guard::Allowance::for_body(body.len());
    let seed = allowance.guard::<T>(nesting);
    let (decoded, unused) = attachments::scoped(attachments, || {
        bincode::serde::seed_decode_from_slice(seed, &body, FORMAT)
    });
    let cause = match decoded {
        Ok((value, used)) if used == body.len() && unused.is_empty() => return Ok(value),
        Ok((_, used)) if used < body.len() => {
            format!("it has {} trailing bytes", body.len() - used)
        }
        Ok(_) => format!("it has {} bulk values too many", unused.len()),
        Err(DecodeError::UnexpectedEnd { .. }) => "bytes are missing at its end".into(),
        Err(DecodeError::OtherString(cause)) => cause,
        Err(other) => other.to_string(),
    };
    Err(bad_message(format_args!("it cannot be decoded: {cause}"))
        .advice("check that both ends define the method with the same types"))
}

fn bad_message(text: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::BadMessage, text)
}
