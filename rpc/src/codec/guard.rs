//! A deserializer around bincode's that bounds what a peer's bytes can cost: nesting, the
//! number of elements, and allocations sized by a claimed length.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::byte_lists::{self, AllAtOnce};
use super::handover::{self, BULK, Parcel, STREAM};
use super::parcel_lists::IncomingParcels;

/// What the decoding of one value may draw on.
pub(super) struct DecodeResources<'s> {
    /// How many elements its collections may still claim. An element takes at least one byte
    /// unless its type is empty, and nothing else stops 2^64 of those.
    elements: Cell<usize>,
    parcels: RefCell<IncomingParcels<'s>>,
}

impl<'s> DecodeResources<'s> {
    const EMPTY_ELEMENTS: usize = 1 << 16;

    #[inline]
    pub fn new(body_length: usize, parcels: IncomingParcels<'s>) -> Self {
        Self {
            elements: Cell::new(body_length.saturating_add(Self::EMPTY_ELEMENTS)),
            parcels: RefCell::new(parcels),
        }
    }

    #[inline]
    pub fn into_unused_parcels(self) -> IncomingParcels<'s> {
        self.parcels.into_inner()
    }

    #[inline]
    pub fn guard<T>(&self, depth: usize) -> Guard<'_, 's, PhantomData<T>> {
        Guard { inner: PhantomData, bounds: Bounds { depth, resources: self, counted: false } }
    }
}

#[derive(Clone, Copy)]
struct Bounds<'a, 's> {
    /// Levels left.
    depth: usize,
    resources: &'a DecodeResources<'s>,
    /// Whether the visitor's length comes from the peer, not from a type.
    counted: bool,
}

impl<'a, 's> Bounds<'a, 's> {
    fn wrap<T>(self, inner: T) -> Guard<'a, 's, T> {
        Guard { inner, bounds: self }
    }

    #[inline]
    fn descend<E: de::Error>(self, claimed: Option<usize>) -> Result<Self, E> {
        if self.counted {
            let left = self.resources.elements.get().checked_sub(claimed.unwrap_or(0));
            self.resources
                .elements
                .set(left.ok_or_else(|| E::custom("it claims more elements than it has bytes"))?);
        }
        let depth = self
            .depth
            .checked_sub(1)
            .ok_or_else(|| E::custom("it nests deeper than ipc.limits.nesting allows"))?;
        Ok(Self { depth, counted: false, ..self })
    }
}

/// Carries the bounds through each of serde's roles.
pub(super) struct Guard<'a, 's, T> {
    inner: T,
    bounds: Bounds<'a, 's>,
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Guard<'_, '_, S> {
    type Value = S::Value;

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.bounds.wrap(deserializer))
    }
}

macro_rules! leaves {
    ($($method:ident $(=> $instead:ident)?),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            leaves!(@call self, visitor, $($instead)? $method)
        }
    )*};
    (@call $self:ident, $visitor:ident, $method:ident $($unused:ident)?) => {
        $self.inner.$method($visitor)
    };
}

macro_rules! containers {
    ($($method:ident($($argument:ident: $type:ty),*) counted: $counted:literal;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* Bounds { counted: $counted, ..self.bounds }.wrap(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Guard<'_, '_, D> {
    type Error = D::Error;

    // bincode allocates the claimed length for an owned string, but checks it for a borrowed
    // one. It refuses `any`, identifiers and ignored values outright.
    leaves!(
        deserialize_string => deserialize_str, deserialize_byte_buf => deserialize_bytes,
        deserialize_str, deserialize_bytes, deserialize_bool, deserialize_char, deserialize_unit,
        deserialize_i8, deserialize_i16, deserialize_i32, deserialize_i64, deserialize_i128,
        deserialize_u8, deserialize_u16, deserialize_u32, deserialize_u64, deserialize_u128,
        deserialize_f32, deserialize_f64,
        deserialize_any, deserialize_identifier, deserialize_ignored_any
    );

    containers! {
        deserialize_map() counted: true;
        deserialize_option() counted: false;
        deserialize_tuple(length: usize) counted: false;
        deserialize_unit_struct(name: &'static str) counted: false;
        deserialize_tuple_struct(name: &'static str, length: usize) counted: false;
        deserialize_struct(name: &'static str, fields: &'static [&'static str]) counted: false;
        deserialize_enum(name: &'static str, variants: &'static [&'static str]) counted: false;
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if byte_lists::is_read_by::<V>() {
            // In bincode, bytes and a list of bytes are the same.
            return self.inner.deserialize_bytes(AllAtOnce(PhantomData));
        }
        self.inner.deserialize_seq(Bounds { counted: true, ..self.bounds }.wrap(visitor))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        match name {
            BULK => self.inner.deserialize_option(BulkFinder(visitor, self.bounds.resources)),
            STREAM => {
                let reader = self
                    .bounds
                    .resources
                    .parcels
                    .borrow_mut()
                    .readers
                    .next()
                    .and_then(Option::take);
                let reader = reader.ok_or_else(|| de::Error::custom("a stream is missing"))?;
                handover::give(Parcel::Reader(reader), || visitor.visit_unit())
            }
            _ => self.inner.deserialize_newtype_struct(name, self.bounds.wrap(visitor)),
        }
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

/// Brings a `Bulk`'s visitor its bytes, from the body or from the attachments.
struct BulkFinder<'a, 's, V>(V, &'a DecodeResources<'s>);

impl<'de, V: Visitor<'de>> Visitor<'de> for BulkFinder<'_, '_, V> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(out)
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, body: D) -> Result<V::Value, D::Error> {
        body.deserialize_bytes(self.0)
    }

    fn visit_none<E: de::Error>(self) -> Result<V::Value, E> {
        let Self(visitor, resources) = self;
        let attachment = resources.parcels.borrow_mut().attachments.next().map(std::mem::take);
        let attachment = attachment.ok_or_else(|| E::custom("a bulk value is missing"))?;
        handover::give(Parcel::Bulk(attachment), || visitor.visit_unit())
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Guard<'_, '_, V> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(out)
    }

    fn visit_none<E: de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_unit<E: de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.bounds.descend(None)?.wrap(value))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.bounds.descend(None)?.wrap(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(self.bounds.descend(elements.size_hint())?.wrap(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(self.bounds.descend(entries.size_hint())?.wrap(entries))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(self.bounds.descend(None)?.wrap(variant))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Guard<'_, '_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.bounds.wrap(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Guard<'_, '_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.bounds.wrap(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.bounds.wrap(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'a, 's, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Guard<'a, 's, A> {
    type Error = A::Error;
    type Variant = Guard<'a, 's, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = self.inner.variant_seed(seed)?;
        Ok((tag, self.bounds.wrap(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Guard<'_, '_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.bounds.wrap(seed))
    }

    containers! {
        tuple_variant(length: usize) counted: false;
        struct_variant(fields: &'static [&'static str]) counted: false;
    }
}
