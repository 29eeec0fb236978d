//! The encoding of evolvable services: MessagePack, with fields and variants by name.
//!
//! `rmp` reads and writes the format. The mapping from serde is ours, because `rmp-serde` can give
//! another value than was sent: it reads `Some(None)` as `None`, a number as a variant, a list as
//! a struct, and a negative `i128` as a large `u128`.
//!
//! It calls itself human-readable. serde buffers the input of tagged, untagged and flattened
//! types, and its buffer always says so; an address or a UUID in one could not be read otherwise.

mod decoder;
mod encoder;
mod extension;
mod failure;
mod output;
pub(super) mod parcels;
mod tokens;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::Decoder;
use self::encoder::Encoder;
use self::failure::Failure;
use super::errors::{self, Leftovers};
use super::parcel_lists::{IncomingParcels, OutgoingParcels};
use crate::Error;

/// Appends at most `limit` bytes to `out`.
#[inline]
pub(super) fn write<T: Serialize>(
    value: &T,
    out: &mut Vec<u8>,
    outgoing: &mut OutgoingParcels<'_>,
    limit: usize,
) -> Result<(), Error> {
    let _scope = parcels::begin_writing();
    Encoder::new(out, outgoing, limit).write(value).map_err(|failure| match failure {
        Failure::TooLarge => errors::too_large(limit),
        Failure::Other(cause) => errors::not_encodable(cause),
    })
}

/// Attachments and streams that the value has no field for are dropped.
#[inline]
pub(super) fn read<T: DeserializeOwned>(
    bytes: &[u8],
    incoming: IncomingParcels<'_>,
    nesting: usize,
) -> Result<T, Error> {
    let _scope = parcels::begin_reading(incoming);
    let mut decoder = Decoder::new(bytes, nesting);
    let value = T::deserialize(&mut decoder).map_err(errors::evolvable_misfit)?;
    match decoder.unread() {
        0 => Ok(value),
        bytes => Err(errors::left_over(Leftovers { bytes, ..Leftovers::default() })),
    }
}
