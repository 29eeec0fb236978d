//! From serde to MessagePack. Names of types are left out, and a newtype is its content.

use std::io::Write;

use rmp::{Marker, encode};
use serde::ser::{self, Serialize, Serializer};

use super::extension;
use super::failure::Failure;
use super::output::BoundedOutput;
use super::tokens::{Token, Tokens};
use crate::codec::byte_lists;
use crate::codec::handover::{self, BULK, LARGE_BULK, STREAM};
use crate::codec::parcel_lists::OutgoingParcels;

#[inline]
fn length(count: usize) -> Result<u32, Failure> {
    count.try_into().map_err(|_| Failure::TooLarge)
}

pub(super) struct Encoder<'a, 's> {
    out: BoundedOutput<'a>,
    parcels: &'a mut OutgoingParcels<'s>,
    /// Whether the next bytes are those of a `Bulk`.
    is_in_bulk: bool,
}

impl<'a, 's> Encoder<'a, 's> {
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>, parcels: &'a mut OutgoingParcels<'s>, limit: usize) -> Self {
        let limit = bytes.len().saturating_add(limit);
        Self { out: BoundedOutput { bytes, limit }, parcels, is_in_bulk: false }
    }

    #[inline]
    pub fn write<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failure> {
        match byte_lists::as_bytes(value) {
            Some(bytes) => self.write_extension(extension::BYTE_LIST, bytes),
            None => value.serialize(self),
        }
    }

    fn write_extension(&mut self, kind: i8, bytes: &[u8]) -> Result<(), Failure> {
        encode::write_ext_meta(&mut self.out, length(bytes.len())?, kind)?;
        Ok(self.out.write_all(bytes)?)
    }

    #[inline]
    fn write_bulk<T: Serialize + ?Sized>(&mut self, bytes: &T) -> Result<(), Failure> {
        self.is_in_bulk = true;
        let written = bytes.serialize(&mut *self);
        self.is_in_bulk = false;
        written
    }

    /// Replaces all after `start` with the parcel's `number`, if the value has handed one over.
    fn replace_with_number(
        &mut self,
        start: usize,
        kind: i8,
        number: Option<u8>,
    ) -> Result<(), Failure> {
        let Some(number) = number else { return Ok(()) };
        self.out.bytes.truncate(start);
        self.write_extension(kind, &[number])
    }

    fn begin_variant(&mut self, name: &str) -> Result<(), Failure> {
        encode::write_map_len(&mut self.out, 1)?;
        self.serialize_str(name)
    }

    #[inline]
    fn begin<'e>(
        &'e mut self,
        kind: CollectionKind,
        announced: Option<usize>,
    ) -> Result<CollectionWriter<'e, 'a, 's>, Failure> {
        let start = self.out.bytes.len();
        kind.write_header(&mut self.out, announced.unwrap_or(0))?;
        let header = start..self.out.bytes.len();
        Ok(CollectionWriter {
            encoder: self,
            kind,
            header,
            announced: announced.unwrap_or(0),
            count: 0,
        })
    }
}

macro_rules! widened {
    ($($method:ident($type:ty) => $wider:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), Failure> {
            self.$wider(value.into())
        }
    )*};
}

impl<'e, 'a, 's> Serializer for &'e mut Encoder<'a, 's> {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = CollectionWriter<'e, 'a, 's>;
    type SerializeTuple = CollectionWriter<'e, 'a, 's>;
    type SerializeTupleStruct = CollectionWriter<'e, 'a, 's>;
    type SerializeTupleVariant = CollectionWriter<'e, 'a, 's>;
    type SerializeMap = CollectionWriter<'e, 'a, 's>;
    type SerializeStruct = CollectionWriter<'e, 'a, 's>;
    type SerializeStructVariant = CollectionWriter<'e, 'a, 's>;

    widened! {
        serialize_i8(i8) => serialize_i64,
        serialize_i16(i16) => serialize_i64,
        serialize_i32(i32) => serialize_i64,
        serialize_u8(u8) => serialize_u64,
        serialize_u16(u16) => serialize_u64,
        serialize_u32(u32) => serialize_u64,
    }

    fn serialize_bool(self, value: bool) -> Result<(), Failure> {
        Ok(encode::write_bool(&mut self.out, value)?)
    }

    fn serialize_i64(self, value: i64) -> Result<(), Failure> {
        encode::write_sint(&mut self.out, value)?;
        Ok(())
    }

    fn serialize_u64(self, value: u64) -> Result<(), Failure> {
        encode::write_uint(&mut self.out, value)?;
        Ok(())
    }

    fn serialize_i128(self, value: i128) -> Result<(), Failure> {
        match (u128::try_from(value), i64::try_from(value)) {
            (Ok(positive), _) => self.serialize_u128(positive),
            (_, Ok(small)) => self.serialize_i64(small),
            _ => self.write_extension(extension::LARGE_NEGATIVE, &value.to_be_bytes()),
        }
    }

    fn serialize_u128(self, value: u128) -> Result<(), Failure> {
        match u64::try_from(value) {
            Ok(small) => self.serialize_u64(small),
            Err(_) => self.write_extension(extension::LARGE_UNSIGNED, &value.to_be_bytes()),
        }
    }

    fn serialize_f32(self, value: f32) -> Result<(), Failure> {
        Ok(encode::write_f32(&mut self.out, value)?)
    }

    fn serialize_f64(self, value: f64) -> Result<(), Failure> {
        Ok(encode::write_f64(&mut self.out, value)?)
    }

    fn serialize_char(self, value: char) -> Result<(), Failure> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Failure> {
        encode::write_str_len(&mut self.out, length(text.len())?)?;
        Ok(self.out.write_all(text.as_bytes())?)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Failure> {
        if self.is_in_bulk {
            self.write_extension(extension::BULK, bytes)
        } else {
            encode::write_bin_len(&mut self.out, length(bytes.len())?)?;
            Ok(self.out.write_all(bytes)?)
        }
    }

    fn serialize_unit(self) -> Result<(), Failure> {
        Ok(encode::write_nil(&mut self.out)?)
    }

    fn serialize_unit_struct(self, _name: &'static str) -> Result<(), Failure> {
        self.serialize_unit()
    }

    fn serialize_none(self) -> Result<(), Failure> {
        self.serialize_unit()
    }

    /// Usually the content alone, so that a field can become optional.
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Failure> {
        let start = self.out.bytes.len();
        self.write(value)?;
        match Tokens(&self.out.bytes[start..]).peek()? {
            Token::Nil | Token::Extension(extension::SOME, _) => {
                let content = self.out.bytes.split_off(start);
                self.write_extension(extension::SOME, &content)
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Failure> {
        let start = self.out.bytes.len();
        match name {
            LARGE_BULK if self.parcels.has_room_for_attachment() => {
                let (written, parcel) = handover::collect(|| self.write_bulk(value));
                let number = self.parcels.keep(parcel);
                written
                    .and_then(|()| self.replace_with_number(start, extension::ATTACHMENT, number))
            }
            BULK | LARGE_BULK => self.write_bulk(value),
            STREAM => {
                self.parcels.check_room_for_source::<Failure>()?;
                let (written, parcel) = handover::collect(|| self.write(value));
                let number = self.parcels.keep(parcel);
                written.and_then(|()| self.replace_with_number(start, extension::STREAM, number))
            }
            _ => self.write(value),
        }
    }

    fn serialize_unit_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
    ) -> Result<(), Failure> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Failure> {
        self.begin_variant(variant)?;
        self.write(value)
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, Failure> {
        self.begin(CollectionKind::Array, length)
    }

    fn serialize_tuple(self, length: usize) -> Result<Self::SerializeTuple, Failure> {
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_struct(
        self,
        _name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeTupleStruct, Failure> {
        self.serialize_seq(Some(length))
    }

    fn serialize_tuple_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self::SerializeTupleVariant, Failure> {
        self.begin_variant(variant)?;
        self.serialize_seq(Some(length))
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, Failure> {
        self.begin(CollectionKind::Map, length)
    }

    #[inline]
    fn serialize_struct(
        self,
        _name: &'static str,
        length: usize,
    ) -> Result<Self::SerializeStruct, Failure> {
        self.serialize_map(Some(length))
    }

    fn serialize_struct_variant(
        self,
        _name: &'static str,
        _index: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self::SerializeStructVariant, Failure> {
        self.begin_variant(variant)?;
        self.serialize_map(Some(length))
    }
}

#[derive(Clone, Copy)]
enum CollectionKind {
    Array,
    Map,
}

impl CollectionKind {
    #[inline]
    fn write_header(self, out: &mut impl Write, count: usize) -> Result<Marker, Failure> {
        Ok(match self {
            Self::Array => encode::write_array_len(out, length(count)?)?,
            Self::Map => encode::write_map_len(out, length(count)?)?,
        })
    }
}

/// An array or a map that is being written.
pub(super) struct CollectionWriter<'e, 'a, 's> {
    encoder: &'e mut Encoder<'a, 's>,
    kind: CollectionKind,
    header: std::ops::Range<usize>,
    announced: usize,
    count: usize,
}

impl CollectionWriter<'_, '_, '_> {
    #[inline]
    fn add<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<(), Failure> {
        self.count += 1;
        self.encoder.write(element)
    }

    #[inline]
    fn finish(self) -> Result<(), Failure> {
        if self.count == self.announced { Ok(()) } else { self.correct_header() }
    }

    /// For a collection whose length was not known at its start, such as a flattened struct.
    fn correct_header(self) -> Result<(), Failure> {
        let mut header = Vec::new();
        self.kind.write_header(&mut header, self.count)?;
        let out = &mut self.encoder.out;
        out.bytes.splice(self.header, header);
        if out.bytes.len() > out.limit { Err(Failure::TooLarge) } else { Ok(()) }
    }
}

macro_rules! arrays {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for CollectionWriter<'_, '_, '_> {
            type Ok = ();
            type Error = Failure;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failure> {
                self.add(value)
            }

            #[inline]
            fn end(self) -> Result<(), Failure> {
                self.finish()
            }
        }
    )*};
}

arrays!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

macro_rules! structs {
    ($($trait:ident),*) => {$(
        impl ser::$trait for CollectionWriter<'_, '_, '_> {
            type Ok = ();
            type Error = Failure;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), Failure> {
                self.add(name)?;
                self.encoder.write(value)
            }

            #[inline]
            fn end(self) -> Result<(), Failure> {
                self.finish()
            }
        }
    )*};
}

structs!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for CollectionWriter<'_, '_, '_> {
    type Ok = ();
    type Error = Failure;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Failure> {
        self.add(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failure> {
        self.encoder.write(value)
    }

    fn end(self) -> Result<(), Failure> {
        self.finish()
    }
}
