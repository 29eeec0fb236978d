//! One value to its body and back.

use std::cell::RefCell;

use bincode::config::{self, Configuration};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::Sources;
use super::errors::{self, Leftovers, too_large};
use super::evolvable;
use super::guard::DecodeResources;
use super::parcel_lists::{IncomingParcels, OutgoingParcels};
use super::payload::{Parts, Payload, ReaderSlot, counted_size};
use super::recorder::Recorder;
use super::recording::{Recording, ValuePosition};
use super::shape::Shape;
use crate::{Bulk, Error};

/// Part of the wire protocol: little-endian, with variable-length integers.
pub(super) const FORMAT: Configuration = config::standard();

/// The two values of `IS_EVOLVABLE`. It is a constant, so that a type is compiled for only the
/// encoding that it is sent in.
pub(crate) const COMPACT: bool = false;
pub(crate) const EVOLVABLE: bool = true;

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
    fn start(self) -> (Shape, ValuePosition) {
        match self {
            Self::Arguments(names) => (names, ValuePosition::Arguments),
            Self::Reply => (Shape::EMPTY, ValuePosition::Named),
        }
    }
}

struct BoundedWriter<'a> {
    out: &'a mut Vec<u8>,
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
fn record<'a, T: Serialize>(
    value: &T,
    form: Form,
    writer: impl Writer,
    parcels: Option<&'a RefCell<OutgoingParcels<'a>>>,
) -> Result<Shape, EncodeError> {
    let (start, position) = form.start();
    let recording = Recording::new(start, parcels);
    bincode::serde::encode_into_writer(Recorder::new(&recording, value, position), writer, FORMAT)?;
    Ok(recording.shape())
}

/// Appends a value's body to `out`. `parcels` must be empty, and gets what travels beside it.
#[inline(always)]
fn write<T: Serialize, const IS_EVOLVABLE: bool>(
    value: &T,
    form: Form,
    out: &mut Vec<u8>,
    parcels: OutgoingParcels<'_>,
    limit: usize,
) -> Result<(), Error> {
    debug_assert!(
        parcels.attachments.is_empty(),
        "attachments are numbered from the value's first"
    );
    let start = out.len();
    // Made anew, to shorten its lifetime to that of the cell.
    let OutgoingParcels { attachments, sources } = parcels;
    let parcels = RefCell::new(OutgoingParcels { attachments, sources });
    let shape = if IS_EVOLVABLE {
        evolvable::write(value, out, &mut parcels.borrow_mut(), limit)?;
        Shape::EVOLVABLE
    } else {
        let writer = BoundedWriter { out, limit: start.saturating_add(limit) };
        record(value, form, writer, Some(&parcels))
            .map_err(|error| errors::not_encoded(error, limit))?
    };
    out.extend_from_slice(&shape.to_bytes());
    let attached: usize = parcels.borrow().attachments.iter().map(|bulk| bulk.len()).sum();
    if attached > 0 && counted_size(out.len() - start + attached) > limit {
        return Err(too_large(limit));
    }
    Ok(())
}

/// Encodes a request or a reply, and puts the sources of its streams into the empty `sources`.
#[inline]
pub(crate) fn encode<T: Serialize, const IS_EVOLVABLE: bool>(
    value: &T,
    form: Form,
    limit: usize,
    sources: &mut Sources,
) -> Result<Payload, Error> {
    let mut payload = Payload::spare();
    let Parts { body, attachments, .. } = &mut *payload;
    write::<T, IS_EVOLVABLE>(
        value,
        form,
        body,
        OutgoingParcels { attachments, sources: Some(sources) },
        limit,
    )?;
    payload.streams = sources.len() as u8;
    Ok(payload)
}

/// Appends an item's body to `out`, and puts its attachments into the empty `attachments`.
#[inline]
pub(super) fn encode_item<T: Serialize, const IS_EVOLVABLE: bool>(
    item: &T,
    out: &mut Vec<u8>,
    attachments: &mut Vec<Bulk>,
    limit: usize,
) -> Result<(), Error> {
    write::<T, IS_EVOLVABLE>(
        item,
        Form::Reply,
        out,
        OutgoingParcels { attachments, sources: None },
        limit,
    )
}

/// `readers` has one for each of the payload's streams.
#[inline]
pub(crate) fn decode<T: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(
    mut payload: Payload,
    readers: &mut [ReaderSlot],
    form: Form,
    nesting: usize,
) -> Result<T, Error> {
    let Parts { body, attachments, .. } = &mut *payload;
    let value =
        read::<T, IS_EVOLVABLE>(body, IncomingParcels::new(attachments, readers), form, nesting);
    payload.recycle();
    value
}

#[inline]
pub(super) fn decode_item<T: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(
    body: &[u8],
    attachments: &mut [Bulk],
    nesting: usize,
) -> Result<T, Error> {
    read::<T, IS_EVOLVABLE>(body, IncomingParcels::new(attachments, &mut []), Form::Reply, nesting)
}

#[inline]
fn read<T: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(
    body: &[u8],
    parcels: IncomingParcels<'_>,
    form: Form,
    nesting: usize,
) -> Result<T, Error> {
    let (bytes, sent_shape) = body.split_last_chunk().ok_or_else(errors::cut_short)?;
    if (*sent_shape == Shape::EVOLVABLE.to_bytes()) != IS_EVOLVABLE {
        return Err(errors::other_encoding(IS_EVOLVABLE));
    }
    if IS_EVOLVABLE {
        return evolvable::read(bytes, parcels, nesting);
    }
    let resources = DecodeResources::new(bytes.len(), parcels);
    let (value, used) =
        bincode::serde::seed_decode_from_slice(resources.guard::<T>(nesting), bytes, FORMAT)
            .map_err(errors::not_decoded)?;
    let parcels = resources.into_unused_parcels();
    let leftovers = Leftovers {
        bytes: bytes.len() - used,
        attachments: parcels.attachments.len(),
        streams: parcels.readers.len(),
    };
    if leftovers != Leftovers::default() {
        return Err(errors::left_over(leftovers));
    }
    match record(&value, form, Discard, None) {
        Ok(shape) if shape.to_bytes() == *sent_shape => Ok(value),
        _ => Err(errors::misread()),
    }
}
