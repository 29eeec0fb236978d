//! How a [`Bulk`] passes through serde without being copied.
//!
//! It poses as a newtype with a name that only the codec looks at; other formats see plain bytes.
//! In bincode it is an `Option`: its bytes, or `None` for the message's next attachment.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Unexpected, Visitor};
use serde::{Serialize, Serializer};

use super::evolvable::parcels;
use super::handover::{self, BULK, LARGE_BULK, Parcel};
use super::placing::small_value;
use crate::Bulk;
use crate::bulk::BULK_THRESHOLD;

impl Serialize for Bulk {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && !parcels::is_running() {
            serializer.serialize_bytes(self)
        } else if self.len() < BULK_THRESHOLD {
            serializer.serialize_newtype_struct(BULK, &Small(self))
        } else {
            serializer.serialize_newtype_struct(LARGE_BULK, &Large(self))
        }
    }
}

struct Small<'a>(&'a [u8]);

impl Serialize for Small<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

struct Large<'a>(&'a Bulk);

impl Serialize for Large<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if handover::offer(|| Parcel::Bulk(self.0.clone())) {
            serializer.serialize_none()
        } else {
            serializer.serialize_bytes(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Bulk {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            deserializer.deserialize_newtype_struct(BULK, BulkVisitor)
        } else if parcels::is_running() {
            parcels::read_bulk(deserializer)
        } else {
            deserializer.deserialize_byte_buf(BulkVisitor)
        }
    }
}

struct BulkVisitor;

impl<'de> Visitor<'de> for BulkVisitor {
    type Value = Bulk;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("bytes")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, bytes: D) -> Result<Bulk, D::Error> {
        bytes.deserialize_byte_buf(self)
    }

    /// How the codec says that the value is an attachment.
    fn visit_unit<E: de::Error>(self) -> Result<Bulk, E> {
        match handover::take() {
            Some(Parcel::Bulk(bulk)) => Ok(bulk),
            _ => Err(E::invalid_type(Unexpected::Unit, &self)),
        }
    }

    #[inline]
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Bulk, E> {
        Ok(small_value(bytes))
    }

    fn visit_byte_buf<E: de::Error>(self, bytes: Vec<u8>) -> Result<Bulk, E> {
        Ok(bytes.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Bulk, A::Error> {
        std::iter::from_fn(|| elements.next_element().transpose())
            .collect::<Result<Vec<u8>, _>>()
            .map(Bulk::from)
    }
}
