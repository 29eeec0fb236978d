//! One value to its body and back.

use std::cell::{Cell, RefCell};

use bincode::config::{self, Configuration};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arena::Arena;
use super::batch::Source;
use super::errors::{self, too_large};
use super::guard::{Beside, Supply};
use super::payload::{BatchReader, Payload, counted_size};
use super::recorder::{Position, Recording, SetAside};
use super::shape::Shape;
use crate::{Bulk, Error};

/// Part of the wire protocol: little-endian, with variable-length integers.
pub(super) const FORMAT: Configuration = config::standard();
/// A chunk of the arena with less room than this is not worth starting a body in.
const MIN_ROOM: usize = 512;

/// A request or a reply, with the sources of the streams that it opens.
pub(crate) struct Encoded {
    pub payload: Payload,
    pub sources: Vec<Box<dyn Source>>,
}

/// What a value is to its method.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Form {
    /// The tuple of the arguments, with the shape of their names.
    Arguments(Shape),
    /// A reply, or an item of a stream.
    Reply,
}

impl Form {
    #[inline]
    fn start(self) -> (Shape, Position) {
        match self {
            Self::Arguments(names) => (names, Position::Arguments),
            Self::Reply => (Shape::EMPTY, Position::Named),
        }
    }
}

thread_local! {
    static ARENA: Cell<Arena> = Cell::default();
}

struct BoundedWriter<'a> {
    out: &'a mut BytesMut,
    limit: usize,
}

impl Writer for BoundedWriter<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        if self.out.len() + bytes.len() > self.limit {
            return Err(EncodeError::UnexpectedEnd);
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }
}

struct Discard;

impl Writer for Discard {
    #[inline]
    fn write(&mut self, _: &[u8]) -> Result<(), EncodeError> {
        Ok(())
    }
}

#[inline]
fn record<T: Serialize>(
    value: &T,
    form: Form,
    writer: impl Writer,
    aside: Option<&RefCell<SetAside>>,
) -> Result<Shape, EncodeError> {
    let (start, position) = form.start();
    let recording = Recording::new(start, aside);
    bincode::serde::encode_into_writer(recording.watch(value, position), writer, FORMAT)?;
    Ok(recording.shape())
}

/// Appends a value's body to `out`.
#[inline]
fn write<T: Serialize>(
    value: &T,
    form: Form,
    out: &mut BytesMut,
    limit: usize,
) -> Result<SetAside, Error> {
    let start = out.len();
    let aside = RefCell::default();
    let writer = BoundedWriter { out, limit: start.saturating_add(limit) };
    let shape = record(value, form, writer, Some(&aside))
        .map_err(|error| errors::not_encoded(error, limit))?;
    out.extend_from_slice(&shape.to_bytes());
    let aside = aside.into_inner();
    let attached: usize = aside.attachments.iter().map(|bulk| bulk.len()).sum();
    if counted_size(out.len() - start + attached) > limit {
        return Err(too_large(limit));
    }
    Ok(aside)
}

#[inline]
pub(crate) fn encode<T: Serialize>(value: &T, form: Form, limit: usize) -> Result<Encoded, Error> {
    let mut arena = ARENA.take();
    let written = write(value, form, arena.start(MIN_ROOM), limit);
    let body = arena.finish();
    ARENA.set(arena);
    let SetAside { attachments, sources } = written?;
    Ok(Encoded { payload: Payload { body, attachments, streams: sources.len() as u8 }, sources })
}

/// Appends an item's body to `out`, and returns its attachments.
#[inline]
pub(super) fn encode_item<T: Serialize>(
    item: &T,
    out: &mut BytesMut,
    limit: usize,
) -> Result<Vec<Bulk>, Error> {
    let SetAside { attachments, sources } = write(item, Form::Reply, out, limit)?;
    if sources.is_empty() { Ok(attachments) } else { Err(errors::stream_in_item()) }
}

/// `readers` has one for each of the payload's streams.
#[inline]
pub(crate) fn decode<T: Serialize + DeserializeOwned>(
    payload: Payload,
    readers: Vec<Box<dyn BatchReader>>,
    form: Form,
    nesting: usize,
) -> Result<T, Error> {
    read(&payload.body, Beside::new(payload.attachments, readers), form, nesting)
}

#[inline]
pub(super) fn decode_item<T: Serialize + DeserializeOwned>(
    body: &[u8],
    attachments: Vec<Bulk>,
    nesting: usize,
) -> Result<T, Error> {
    read(body, Beside::new(attachments, Vec::new()), Form::Reply, nesting)
}

#[inline]
fn read<T: Serialize + DeserializeOwned>(
    body: &[u8],
    mut beside: Beside,
    form: Form,
    nesting: usize,
) -> Result<T, Error> {
    let (bytes, sent_shape) = body.split_last_chunk().ok_or_else(errors::cut_short)?;
    let supply = Supply::new(bytes.len(), &mut beside);
    let (value, used) =
        bincode::serde::seed_decode_from_slice(supply.guard::<T>(nesting), bytes, FORMAT)
            .map_err(errors::not_decoded)?;
    if used < bytes.len() {
        return Err(errors::misfit(format_args!("it has {} trailing bytes", bytes.len() - used)));
    }
    if let count @ 1.. = beside.attachments.len() {
        return Err(errors::misfit(format_args!("it has {count} bulk values too many")));
    }
    if let count @ 1.. = beside.readers.len() {
        return Err(errors::misfit(format_args!("it has {count} streams too many")));
    }
    match record(&value, form, Discard, None) {
        Ok(shape) if shape.to_bytes() == *sent_shape => Ok(value),
        _ => Err(errors::misread()),
    }
}
