//! A serializer around bincode's that notes each part of a value in a [`Recording`], in the same
//! pass. The order of those notes is part of the wire protocol.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

use super::byte_lists;
use super::handover::{BULK, LARGE_BULK, STREAM};
use super::recording::{Recording, ValuePosition};
use super::shape::{Shape, ShapeKind};

/// Carries the recording through each of serde's roles.
pub(super) struct Recorder<'r, 'a, T> {
    inner: T,
    recording: &'r Recording<'a>,
    position: ValuePosition,
}

impl<'r, 'a, T> Recorder<'r, 'a, T> {
    /// Wraps a value or a serializer.
    #[inline]
    pub fn new(recording: &'r Recording<'a>, inner: T, position: ValuePosition) -> Self {
        Self { inner, recording, position }
    }
}

impl<T: Serialize + ?Sized> Serialize for Recorder<'_, '_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(bytes) = byte_lists::as_bytes(self.inner) {
            self.recording.note_bytes(bytes.len());
            return serializer.serialize_bytes(bytes);
        }
        self.inner.serialize(Recorder::new(self.recording, serializer, self.position))
    }
}

macro_rules! leaves {
    ($($method:ident($type:ty) => $kind:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            self.recording.note(ShapeKind::$kind, 0);
            self.inner.$method(value)
        }
    )*};
}

impl<'r, 'a, S: Serializer> Serializer for Recorder<'r, 'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = CollectionRecorder<'r, 'a, S::SerializeSeq>;
    type SerializeMap = CollectionRecorder<'r, 'a, S::SerializeMap>;
    type SerializeTuple = Recorder<'r, 'a, S::SerializeTuple>;
    type SerializeTupleStruct = Recorder<'r, 'a, S::SerializeTupleStruct>;
    type SerializeTupleVariant = Recorder<'r, 'a, S::SerializeTupleVariant>;
    type SerializeStruct = Recorder<'r, 'a, S::SerializeStruct>;
    type SerializeStructVariant = Recorder<'r, 'a, S::SerializeStructVariant>;

    leaves! {
        serialize_bool(bool) => Bool,
        serialize_i8(i8) => I8,
        serialize_i16(i16) => I16,
        serialize_i32(i32) => I32,
        serialize_i64(i64) => I64,
        serialize_i128(i128) => I128,
        serialize_u8(u8) => U8,
        serialize_u16(u16) => U16,
        serialize_u32(u32) => U32,
        serialize_u64(u64) => U64,
        serialize_u128(u128) => U128,
        serialize_f32(f32) => F32,
        serialize_f64(f64) => F64,
        serialize_char(char) => Char,
        serialize_str(&str) => Text,
        serialize_bytes(&[u8]) => Bytes,
        serialize_unit_struct(&'static str) => Unit,
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.recording.note(ShapeKind::Text, 0);
        self.inner.collect_str(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        self.recording.note(ShapeKind::Unit, 0);
        self.inner.serialize_unit()
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.recording.note(ShapeKind::None, 0);
        self.inner.serialize_none()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.recording.note(ShapeKind::Some, 0);
        self.inner.serialize_some(&Recorder::new(self.recording, value, self.position))
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let Self { inner, recording, position } = self;
        match name {
            BULK => {
                recording.note(ShapeKind::Bulk, 0);
                inner.serialize_some(value)
            }
            LARGE_BULK => {
                recording.note(ShapeKind::Bulk, 0);
                recording.attach(value, inner)
            }
            STREAM => {
                recording.note(ShapeKind::Stream, 0);
                recording.take_source(value, inner)
            }
            _ => {
                if position == ValuePosition::InTuple {
                    recording.note_name(name);
                }
                inner.serialize_newtype_struct(
                    name,
                    &Recorder::new(recording, value, ValuePosition::Named),
                )
            }
        }
    }

    #[inline]
    fn serialize_unit_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
    ) -> Result<S::Ok, S::Error> {
        self.recording.note_variant(index, variant);
        self.recording.note(ShapeKind::Unit, 0);
        self.inner.serialize_unit_variant(name, index, variant)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.recording.note_variant(index, variant);
        let value = Recorder::new(self.recording, value, ValuePosition::Named);
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        self.recording.note(ShapeKind::Sequence, 0);
        Ok(CollectionRecorder::new(self.inner.serialize_seq(length)?, self.recording))
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        self.recording.note(ShapeKind::Map, 0);
        Ok(CollectionRecorder::new(self.inner.serialize_map(length)?, self.recording))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Self::SerializeTuple, S::Error> {
        self.recording.note(ShapeKind::Tuple, length);
        let are_arguments = self.position == ValuePosition::Arguments;
        let position = if are_arguments { ValuePosition::Named } else { ValuePosition::InTuple };
        Ok(Recorder::new(self.recording, self.inner.serialize_tuple(length)?, position))
    }

    #[inline]
    fn serialize_tuple_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeTupleStruct, S::Error> {
        self.recording.note(ShapeKind::Tuple, length);
        let fields = self.inner.serialize_tuple_struct(name, length)?;
        Ok(Recorder::new(self.recording, fields, ValuePosition::InTuple))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self::SerializeTupleVariant, S::Error> {
        self.recording.note_variant(index, variant);
        self.recording.note(ShapeKind::Tuple, length);
        let fields = self.inner.serialize_tuple_variant(name, index, variant, length)?;
        Ok(Recorder::new(self.recording, fields, ValuePosition::InTuple))
    }

    #[inline]
    fn serialize_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        self.recording.note(ShapeKind::Struct, length);
        Ok(Recorder::new(
            self.recording,
            self.inner.serialize_struct(name, length)?,
            ValuePosition::Named,
        ))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self::SerializeStructVariant, S::Error> {
        self.recording.note_variant(index, variant);
        self.recording.note(ShapeKind::Struct, length);
        let fields = self.inner.serialize_struct_variant(name, index, variant, length)?;
        Ok(Recorder::new(self.recording, fields, ValuePosition::Named))
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! unnamed_fields {
    ($($trait:ident::$method:ident),*) => {$(
        impl<S: ser::$trait> ser::$trait for Recorder<'_, '_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
                self.inner.$method(&Recorder::new(self.recording, value, self.position))
            }

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

unnamed_fields!(
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

macro_rules! named_fields {
    ($($trait:ident),*) => {$(
        impl<S: ser::$trait> ser::$trait for Recorder<'_, '_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), S::Error> {
                self.recording.note_name(name);
                let value = Recorder::new(self.recording, value, self.position);
                self.inner.serialize_field(name, &value)
            }

            fn skip_field(&mut self, name: &'static str) -> Result<(), S::Error> {
                Err(ser::Error::custom(format_args!(
                    "the field `{name}` is left out by `skip_serializing_if`, which bincode cannot \
                     carry; mark the service `#[service(evolvable)]` at both ends"
                )))
            }

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

named_fields!(SerializeStruct, SerializeStructVariant);

/// Adds up its elements' shapes, because a `HashMap` has another order at each end.
pub(super) struct CollectionRecorder<'r, 'a, S> {
    inner: S,
    recording: &'r Recording<'a>,
    sum: u64,
    /// In a map, the shape of the key whose value comes next.
    key: Shape,
}

impl<'r, 'a, S> CollectionRecorder<'r, 'a, S> {
    #[inline]
    fn new(inner: S, recording: &'r Recording<'a>) -> Self {
        Self { inner, recording, sum: 0, key: Shape::EMPTY }
    }

    #[inline]
    fn add(&mut self, element: Shape) {
        self.sum = self.sum.wrapping_add(element.as_term());
    }

    #[inline]
    fn finish(self) -> S {
        self.recording.note_sum(self.sum);
        self.inner
    }
}

impl<S: ser::SerializeSeq> ser::SerializeSeq for CollectionRecorder<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let element = self.recording.for_element(Shape::EMPTY);
        self.inner.serialize_element(&Recorder::new(&element, value, ValuePosition::Named))?;
        self.add(element.shape());
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.finish().end()
    }
}

impl<S: ser::SerializeMap> ser::SerializeMap for CollectionRecorder<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        let entry = self.recording.for_element(Shape::EMPTY);
        self.inner.serialize_key(&Recorder::new(&entry, key, ValuePosition::Named))?;
        self.key = entry.shape();
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let entry = self.recording.for_element(self.key);
        self.inner.serialize_value(&Recorder::new(&entry, value, ValuePosition::Named))?;
        self.add(entry.shape());
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.finish().end()
    }
}
