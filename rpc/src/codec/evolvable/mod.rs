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
pub(super) mod parcels;
mod tokens;

use std::fmt::{self, Display};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::decoder::Decoder;
use self::encoder::Encoder;
use super::errors;
use super::guard::Beside;
use super::recorder::SetAside;
use crate::Error;

/// MessagePack's extension types, for what it cannot say by itself. They are part of the protocol.
mod extension {
    /// The bytes of a `Bulk`.
    pub const BULK: i8 = 1;
    /// One byte: the number of an attachment.
    pub const ATTACHMENT: i8 = 2;
    /// One byte: the number of a stream.
    pub const STREAM: i8 = 3;
    /// A `Some` whose content would otherwise pass for `None`.
    pub const SOME: i8 = 4;
    /// The bytes of a `Vec<u8>`.
    pub const BYTE_LIST: i8 = 5;
    /// Integers that need over 64 bits, big-endian.
    pub const LARGE_UNSIGNED: i8 = 6;
    pub const LARGE_NEGATIVE: i8 = 7;
}

/// Why a value cannot be written or read.
#[derive(Debug)]
enum Failure {
    TooLarge,
    Other(Box<str>),
}

impl Failure {
    #[cold]
    fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string().into())
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => out.write_str("the message is over the limit"),
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl std::error::Error for Failure {}

impl serde::ser::Error for Failure {
    fn custom<T: Display>(cause: T) -> Self {
        Self::other(cause)
    }
}

impl serde::de::Error for Failure {
    fn custom<T: Display>(cause: T) -> Self {
        Self::other(cause)
    }
}

/// Appends at most `limit` bytes to `out`.
#[inline]
pub(super) fn write<T: Serialize>(
    value: &T,
    out: &mut Vec<u8>,
    aside: &mut SetAside<'_>,
    limit: usize,
) -> Result<(), Error> {
    let _running = parcels::begin_writing();
    Encoder::new(out, aside, limit).write(value).map_err(|failure| match failure {
        Failure::TooLarge => errors::too_large(limit),
        Failure::Other(cause) => errors::not_encodable(cause),
    })
}

/// Attachments and streams that the value has no field for are dropped.
#[inline]
pub(super) fn read<T: DeserializeOwned>(
    bytes: &[u8],
    beside: Beside<'_>,
    nesting: usize,
) -> Result<T, Error> {
    let _running = parcels::begin_reading(beside);
    let mut decoder = Decoder::new(bytes, nesting);
    let value = T::deserialize(&mut decoder).map_err(errors::beyond_evolution)?;
    match decoder.unread() {
        0 => Ok(value),
        trailing => Err(errors::left_over([trailing, 0, 0])),
    }
}
