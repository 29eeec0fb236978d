//! Moves a `Vec<u8>` in one piece, wherever it stands in a value. serde would take it byte by
//! byte, which in a debug build is a hundred times slower.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::sync::LazyLock;

use castaway::cast;
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// The bytes of `value`, if it is a `Vec<u8>`.
#[inline(always)]
pub(super) fn as_bytes<T: ?Sized>(value: &T) -> Option<&[u8]> {
    cast!(value, &Vec<u8>).ok().map(Vec::as_slice)
}

/// Whether `V` is serde's own visitor for a `Vec<u8>`. Another that makes one may read a list of
/// something else.
#[inline(always)]
pub(super) fn is_read_by<'de, V: Visitor<'de>>() -> bool {
    static SERDES_OWN: LazyLock<String> = LazyLock::new(|| {
        Vec::<u8>::deserialize(VisitorName).err().map(|name| name.to_string()).unwrap_or_default()
    });
    let mut value = None::<V::Value>;
    cast!(&mut value, &mut Option<Vec<u8>>).is_ok() && type_name::<V>() == *SERDES_OWN
}

/// A copy of `bytes`, for a `T` that is `Vec<u8>`.
pub(super) fn from_bytes<T, E: de::Error>(bytes: &[u8]) -> Result<T, E> {
    let mut value = None::<T>;
    if let Ok(list) = cast!(&mut value, &mut Option<Vec<u8>>) {
        *list = Some(bytes.to_vec());
    }
    value.ok_or_else(|| E::custom("bytes stand where another type is expected"))
}

/// Visits bytes with [`from_bytes`].
pub(super) struct AllAtOnce<T>(pub PhantomData<T>);

impl<T> Visitor<'_> for AllAtOnce<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of bytes")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        from_bytes(bytes)
    }
}

/// Fails with the name of the visitor's type.
struct VisitorName;

impl<'de> Deserializer<'de> for VisitorName {
    type Error = de::value::Error;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(type_name::<V>()))
    }
}
