//! How a [`Bulk`] passes through serde without being copied.
//!
//! While a call is being encoded or decoded, its attachments are in a thread-local list. A
//! `Bulk` is then an `Option`: its bytes if it is small, or `None` for the next attachment.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::Bulk;
use crate::bulk::BULK_THRESHOLD;

/// Keeps the list of lengths within a message's first frame. Further values go in the body.
pub(crate) const MAX_ATTACHMENTS: usize = 128;

thread_local! {
    static ATTACHMENTS: RefCell<Option<Vec<Bulk>>> = const { RefCell::new(None) };
}

/// Runs `work` with `attachments` as the list, and returns what the list then holds.
pub(super) fn scoped<R>(attachments: Vec<Bulk>, work: impl FnOnce() -> R) -> (R, Vec<Bulk>) {
    struct Restore(Option<Vec<Bulk>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ATTACHMENTS.set(self.0.take());
        }
    }
    let _even_after_a_panic = Restore(ATTACHMENTS.replace(Some(attachments)));
    (work(), ATTACHMENTS.take().unwrap_or_default())
}

/// The second test spares a `Bulk` that some type's own `Serialize` turns into JSON.
fn in_a_call(human_readable: bool) -> bool {
    ATTACHMENTS.with_borrow(Option::is_some) && !human_readable
}

struct Plain<B>(B);

impl Serialize for Plain<&[u8]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl Serialize for Bulk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !in_a_call(serializer.is_human_readable()) {
            return Plain(&**self).serialize(serializer);
        }
        let attached = self.len() >= BULK_THRESHOLD
            && ATTACHMENTS.with_borrow_mut(|list| {
                list.as_mut()
                    .filter(|list| list.len() < MAX_ATTACHMENTS)
                    .map(|list| list.push(self.clone()))
                    .is_some()
            });
        (!attached).then_some(Plain(&**self)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Plain<Bulk> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_byte_buf(BytesVisitor).map(Plain)
    }
}

impl<'de> Deserialize<'de> for Bulk {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !in_a_call(deserializer.is_human_readable()) {
            return Plain::deserialize(deserializer).map(|Plain(bulk)| bulk);
        }
        let inline = Option::deserialize(deserializer)?.map(|Plain(bulk)| bulk);
        (inline.or_else(|| ATTACHMENTS.with_borrow_mut(|list| list.as_mut()?.pop())))
            .ok_or_else(|| de::Error::custom("a bulk value is missing"))
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Bulk;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("bytes")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Bulk, E> {
        Ok(Bulk::copy_from_slice(bytes))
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
