//! A serializer around bincode's that works out a value's [`Shape`] in the same pass, and sets
//! aside what travels beside the body.

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

use super::batch::Sources;
use super::byte_lists;
use super::handover::{self, BULK, LARGE_BULK, Parcel, STREAM};
use super::payload::{MAX_ATTACHMENTS, MAX_STREAMS};
use super::shape::{Kind, Shape};
use crate::Bulk;

/// What a value has that travels beside its body.
pub(super) struct SetAside<'s> {
    pub attachments: &'s mut Vec<Bulk>,
    /// `None` in an item of a stream.
    pub sources: Option<&'s mut Sources>,
}

impl SetAside<'_> {
    /// If it has none, further values go in the body.
    pub fn has_room_for_attachment(&self) -> bool {
        self.attachments.len() < MAX_ATTACHMENTS
    }

    pub fn check_room_for_source<E: ser::Error>(&self) -> Result<(), E> {
        match self.sources.as_deref().map(Vec::len) {
            None => Err(E::custom("it holds a stream, which only arguments and replies can")),
            Some(MAX_STREAMS..) => {
                Err(E::custom(format_args!("it has over {MAX_STREAMS} streams")))
            }
            Some(_) => Ok(()),
        }
    }

    /// Returns the parcel's number among those of its kind.
    pub fn keep(&mut self, parcel: Option<Parcel>) -> Option<u8> {
        let count = match (parcel?, &mut self.sources) {
            (Parcel::Bulk(bulk), _) => {
                self.attachments.push(bulk);
                self.attachments.len()
            }
            (Parcel::Source(source), Some(sources)) => {
                sources.push(source);
                sources.len()
            }
            _ => return None,
        };
        Some(count as u8 - 1)
    }
}

/// What a pass over one value finds.
pub(super) struct Recording<'a> {
    shape: Cell<Shape>,
    /// `None` if only the shape is wanted.
    aside: Option<&'a RefCell<SetAside<'a>>>,
}

/// Where a value stands, which decides whether its type's name is part of its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    /// A field's name or the like says what it is, so its type may be renamed.
    Named,
    /// Only a newtype's name tells it from its neighbours, as in `(UserId, GroupId)`.
    InTuple,
    /// The tuple of a method's arguments, which have names.
    Arguments,
}

impl<'a> Recording<'a> {
    #[inline]
    pub fn new(start: Shape, aside: Option<&'a RefCell<SetAside<'a>>>) -> Self {
        Self { shape: Cell::new(start), aside }
    }

    /// For an element of a collection. Its shape stays in a register, so that of a number is a
    /// constant, and a list of numbers costs next to nothing.
    #[inline]
    fn apart(&self, start: Shape) -> Self {
        Self::new(start, self.aside)
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape.get()
    }

    /// Wraps a value or a serializer.
    #[inline]
    pub fn watch<T>(&self, inner: T, position: Position) -> Recorder<'_, 'a, T> {
        Recorder { inner, recording: self, position }
    }

    #[inline]
    fn note(&self, kind: Kind, number: usize) {
        self.shape.set(self.shape().with_kind(kind, number));
    }

    #[inline]
    fn note_name(&self, name: &str) {
        self.shape.set(self.shape().with_name(name));
    }

    /// Without the index, two swapped variants would cancel out in a collection that has both.
    #[inline]
    fn note_variant(&self, index: u32, name: &str) {
        self.note(Kind::Variant, index as usize);
        self.note_name(name);
    }

    fn attach<S: Serializer>(
        &self,
        contents: &(impl Serialize + ?Sized),
        body: S,
    ) -> Result<S::Ok, S::Error> {
        let Some(aside) = self.aside else { return body.serialize_none() };
        if !aside.borrow().has_room_for_attachment() {
            return body.serialize_some(contents);
        }
        let (written, parcel) = handover::collect(|| contents.serialize(body));
        aside.borrow_mut().keep(parcel);
        written
    }

    /// The same as for a list of that many `u8`, one by one.
    fn note_bytes(&self, count: usize) {
        let sum = Shape::EMPTY.with_kind(Kind::U8, 0).as_term().wrapping_mul(count as u64);
        self.note(Kind::Sequence, 0);
        self.shape.set(self.shape().with(sum));
    }

    fn take_source<S: Serializer>(
        &self,
        stream: &(impl Serialize + ?Sized),
        body: S,
    ) -> Result<S::Ok, S::Error> {
        let Some(aside) = self.aside else { return body.serialize_unit() };
        aside.borrow().check_room_for_source()?;
        let (written, parcel) = handover::collect(|| stream.serialize(body));
        aside.borrow_mut().keep(parcel);
        written
    }
}

/// Carries the recording through each of serde's roles.
pub(super) struct Recorder<'r, 'a, T> {
    inner: T,
    recording: &'r Recording<'a>,
    position: Position,
}

impl<T: Serialize + ?Sized> Serialize for Recorder<'_, '_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(bytes) = byte_lists::as_bytes(self.inner) {
            self.recording.note_bytes(bytes.len());
            return serializer.serialize_bytes(bytes);
        }
        self.inner.serialize(self.recording.watch(serializer, self.position))
    }
}

macro_rules! leaves {
    ($($method:ident($type:ty) => $kind:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            self.recording.note(Kind::$kind, 0);
            self.inner.$method(value)
        }
    )*};
}

impl<'r, 'a, S: Serializer> Serializer for Recorder<'r, 'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Collection<'r, 'a, S::SerializeSeq>;
    type SerializeMap = Collection<'r, 'a, S::SerializeMap>;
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
        self.recording.note(Kind::Text, 0);
        self.inner.collect_str(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        self.recording.note(Kind::Unit, 0);
        self.inner.serialize_unit()
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.recording.note(Kind::None, 0);
        self.inner.serialize_none()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.recording.note(Kind::Some, 0);
        self.inner.serialize_some(&self.recording.watch(value, self.position))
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
                recording.note(Kind::Bulk, 0);
                inner.serialize_some(value)
            }
            LARGE_BULK => {
                recording.note(Kind::Bulk, 0);
                recording.attach(value, inner)
            }
            STREAM => {
                recording.note(Kind::Stream, 0);
                recording.take_source(value, inner)
            }
            _ => {
                if position == Position::InTuple {
                    recording.note_name(name);
                }
                inner.serialize_newtype_struct(name, &recording.watch(value, Position::Named))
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
        self.recording.note(Kind::Unit, 0);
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
        let value = self.recording.watch(value, Position::Named);
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        self.recording.note(Kind::Sequence, 0);
        Ok(Collection::new(self.inner.serialize_seq(length)?, self.recording))
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        self.recording.note(Kind::Map, 0);
        Ok(Collection::new(self.inner.serialize_map(length)?, self.recording))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Self::SerializeTuple, S::Error> {
        self.recording.note(Kind::Tuple, length);
        let are_arguments = self.position == Position::Arguments;
        let position = if are_arguments { Position::Named } else { Position::InTuple };
        Ok(self.recording.watch(self.inner.serialize_tuple(length)?, position))
    }

    #[inline]
    fn serialize_tuple_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeTupleStruct, S::Error> {
        self.recording.note(Kind::Tuple, length);
        let fields = self.inner.serialize_tuple_struct(name, length)?;
        Ok(self.recording.watch(fields, Position::InTuple))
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
        self.recording.note(Kind::Tuple, length);
        let fields = self.inner.serialize_tuple_variant(name, index, variant, length)?;
        Ok(self.recording.watch(fields, Position::InTuple))
    }

    #[inline]
    fn serialize_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        self.recording.note(Kind::Struct, length);
        Ok(self.recording.watch(self.inner.serialize_struct(name, length)?, Position::Named))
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
        self.recording.note(Kind::Struct, length);
        let fields = self.inner.serialize_struct_variant(name, index, variant, length)?;
        Ok(self.recording.watch(fields, Position::Named))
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
                self.inner.$method(&self.recording.watch(value, self.position))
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
                self.inner.serialize_field(name, &self.recording.watch(value, self.position))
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
pub(super) struct Collection<'r, 'a, S> {
    inner: S,
    recording: &'r Recording<'a>,
    sum: u64,
    /// In a map, the shape of the key whose value comes next.
    key: Shape,
}

impl<'r, 'a, S> Collection<'r, 'a, S> {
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
        self.recording.shape.set(self.recording.shape().with(self.sum));
        self.inner
    }
}

impl<S: ser::SerializeSeq> ser::SerializeSeq for Collection<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let element = self.recording.apart(Shape::EMPTY);
        self.inner.serialize_element(&element.watch(value, Position::Named))?;
        self.add(element.shape());
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.finish().end()
    }
}

impl<S: ser::SerializeMap> ser::SerializeMap for Collection<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        let entry = self.recording.apart(Shape::EMPTY);
        self.inner.serialize_key(&entry.watch(key, Position::Named))?;
        self.key = entry.shape();
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let entry = self.recording.apart(self.key);
        self.inner.serialize_value(&entry.watch(value, Position::Named))?;
        self.add(entry.shape());
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.finish().end()
    }
}
