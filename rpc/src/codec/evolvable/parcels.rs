//! How a [`Bulk`] or a stream gets from the evolvable decoder to its value.
//!
//! serde may buffer what it reads, and try several types on it later. So a body names attachments
//! and streams by number, and they wait in a thread-local table until the whole value is read.
//!
//! To serde, each is a newtype around a map from `()` to its bytes or its number. No ordinary type
//! accepts that, so an untagged enum never takes a `Bulk` for a string or a number.

use std::cell::{Cell, RefCell};
use std::{fmt, iter};

use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};

use super::failure::Failure;
use crate::Bulk;
use crate::codec::parcel_lists::IncomingParcels;
use crate::codec::payload::{BatchReader, MAX_ATTACHMENTS, ReaderSlot};
use crate::codec::placing::small_value;

#[derive(Default)]
struct ParcelTable {
    attachments: Vec<Bulk>,
    readers: Vec<ReaderSlot>,
}

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
    static TABLE: RefCell<ParcelTable> =
        const { RefCell::new(ParcelTable { attachments: Vec::new(), readers: Vec::new() }) };
}

/// Marks this thread as being in the evolvable codec. Dropping it restores what was before.
pub(super) struct CodecScope {
    was_running: bool,
    earlier_table: Option<ParcelTable>,
}

impl Drop for CodecScope {
    #[inline]
    fn drop(&mut self) {
        IS_RUNNING.set(self.was_running);
        if let Some(earlier) = self.earlier_table.take() {
            TABLE.replace(earlier);
        }
    }
}

#[inline]
pub(super) fn begin_writing() -> CodecScope {
    CodecScope { was_running: IS_RUNNING.replace(true), earlier_table: None }
}

#[inline]
pub(super) fn begin_reading(
    IncomingParcels { attachments, readers }: IncomingParcels<'_>,
) -> CodecScope {
    let has_parcels = attachments.len() + readers.len() > 0;
    let earlier_table = has_parcels.then(|| {
        let attachments = attachments.map(std::mem::take).collect();
        TABLE.replace(ParcelTable { attachments, readers: readers.map(Option::take).collect() })
    });
    CodecScope { was_running: IS_RUNNING.replace(true), earlier_table }
}

/// Whether a human-readable format is the evolvable codec, or serde's buffer within it.
#[inline]
pub(in crate::codec) fn is_running() -> bool {
    IS_RUNNING.get()
}

#[inline]
fn present<'de, V: Visitor<'de>>(
    content: impl IntoDeserializer<'de, Failure>,
    visitor: V,
) -> Result<V::Value, Failure> {
    visitor.visit_newtype_struct(MapDeserializer::new(iter::once(((), content))))
}

#[inline]
pub(super) fn present_bulk<'de, V: Visitor<'de>>(
    bytes: &'de [u8],
    visitor: V,
) -> Result<V::Value, Failure> {
    present(de::value::BorrowedBytesDeserializer::new(bytes), visitor)
}

pub(super) fn present_attachment<'de, V: Visitor<'de>>(
    number: u8,
    visitor: V,
) -> Result<V::Value, Failure> {
    present(usize::from(number), visitor)
}

/// Streams are numbered after the attachments.
pub(super) fn present_stream<'de, V: Visitor<'de>>(
    number: u8,
    visitor: V,
) -> Result<V::Value, Failure> {
    present(MAX_ATTACHMENTS + usize::from(number), visitor)
}

#[inline]
pub(in crate::codec) fn read_bulk<'de, D: Deserializer<'de>>(input: D) -> Result<Bulk, D::Error> {
    let bulk = match input.deserialize_any(NewtypeVisitor("a `Bulk`"))? {
        ParcelContent::Bytes(bulk) => Some(bulk),
        // A clone, since an untagged enum may need it again for its next variant.
        ParcelContent::Number(number) => {
            TABLE.with_borrow(|table| table.attachments.get(number).cloned())
        }
    };
    bulk.ok_or_else(|| de::Error::custom("a bulk value is missing"))
}

pub(in crate::codec) fn read_stream<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Box<dyn BatchReader>, D::Error> {
    let reader = match input.deserialize_any(NewtypeVisitor("a stream"))? {
        ParcelContent::Bytes(_) => None,
        ParcelContent::Number(number) => TABLE.with_borrow_mut(|table| {
            table.readers.get_mut(number.checked_sub(MAX_ATTACHMENTS)?)?.take()
        }),
    };
    reader.ok_or_else(|| de::Error::custom("a stream is missing"))
}

enum ParcelContent {
    Bytes(Bulk),
    Number(usize),
}

/// Takes the newtype. It has the name of what is expected.
struct NewtypeVisitor(&'static str);

impl<'de> Visitor<'de> for NewtypeVisitor {
    type Value = ParcelContent;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, map: D) -> Result<ParcelContent, D::Error> {
        map.deserialize_any(ContentVisitor)
    }
}

/// Takes the map inside the newtype, and then its one value.
struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = ParcelContent;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("bytes or a number")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ParcelContent, A::Error> {
        map.next_key::<()>()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        map.next_value_seed(self)
    }

    #[inline]
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<ParcelContent, E> {
        Ok(ParcelContent::Bytes(small_value(bytes)))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<ParcelContent, E> {
        Ok(ParcelContent::Number(number as usize))
    }
}

impl<'de> DeserializeSeed<'de> for ContentVisitor {
    type Value = ParcelContent;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<ParcelContent, D::Error> {
        value.deserialize_any(self)
    }
}
