//! From MessagePack to serde. A value is read as another type only where nothing of it is lost.

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Unexpected, Visitor};

use super::failure::Failure;
use super::tokens::{Token, Tokens};
use super::{extension, parcels};
use crate::codec::byte_lists;

pub(super) struct Decoder<'de> {
    tokens: Tokens<'de>,
    /// Levels left.
    depth: usize,
}

impl<'de> Decoder<'de> {
    #[inline]
    pub fn new(bytes: &'de [u8], nesting: usize) -> Self {
        Self { tokens: Tokens(bytes), depth: nesting }
    }

    #[inline]
    pub fn unread(&self) -> usize {
        self.tokens.0.len()
    }

    #[inline]
    fn descend<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let too_deep = || Failure::other("it nests deeper than ipc.limits.nesting allows");
        self.depth = self.depth.checked_sub(1).ok_or_else(too_deep)?;
        let value = read(self);
        self.depth += 1;
        value
    }

    #[inline]
    fn visit<V: Visitor<'de>>(
        &mut self,
        token: Token<'de>,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match token {
            Token::Nil => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Signed(value) => visitor.visit_i64(value),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Text(bytes) => visitor.visit_borrowed_str(text(bytes)?),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Array(count) => self.visit_collection(count, |all| visitor.visit_seq(all)),
            Token::Map(count) => self.visit_collection(count, |all| visitor.visit_map(all)),
            Token::Extension(kind, bytes) => self.visit_extension(kind, bytes, visitor),
        }
    }

    #[inline]
    fn visit_collection<T>(
        &mut self,
        count: usize,
        visit: impl FnOnce(&mut CollectionReader<'_, 'de>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.descend(|decoder| {
            let key = decoder.tokens;
            let mut collection = CollectionReader { decoder, left: count, key };
            let value = visit(&mut collection)?;
            match collection.left {
                0 => Ok(value),
                left => Err(Failure::other(format_args!("it has {left} elements too many"))),
            }
        })
    }

    fn visit_extension<V: Visitor<'de>>(
        &mut self,
        kind: i8,
        bytes: &'de [u8],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let malformed = || Failure::other("it has a malformed extension of MessagePack");
        let large = || bytes.try_into().map_err(|_| malformed());
        match (kind, bytes) {
            (extension::BULK, _) => parcels::present_bulk(bytes, visitor),
            (extension::ATTACHMENT, &[number]) => parcels::present_attachment(number, visitor),
            (extension::STREAM, &[number]) => parcels::present_stream(number, visitor),
            (extension::SOME, _) => {
                Decoder::new(bytes, self.depth).descend(|content| visitor.visit_some(content))
            }
            (extension::BYTE_LIST, _) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            (extension::LARGE_UNSIGNED, _) => visitor.visit_u128(u128::from_be_bytes(large()?)),
            (extension::LARGE_NEGATIVE, _) => visitor.visit_i128(i128::from_be_bytes(large()?)),
            _ => Err(malformed()),
        }
    }

    /// serde would round any number to fit. `round` is to the type that is wanted.
    fn visit_float<V: Visitor<'de>>(
        &mut self,
        round: fn(f64) -> f64,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let token = self.tokens.next()?;
        let is_exact_integer = |value: i128| round(value as f64) as i128 == value;
        let is_exact = match token {
            Token::F64(value) => value.is_nan() || round(value) == value,
            Token::Unsigned(value) => is_exact_integer(value.into()),
            Token::Signed(value) => is_exact_integer(value.into()),
            Token::Extension(extension::LARGE_UNSIGNED | extension::LARGE_NEGATIVE, _) => false,
            _ => true,
        };
        if !is_exact {
            return Err(Failure::other("it has a number that this end's type would round"));
        }
        self.visit(token, visitor)
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str, Failure> {
    str::from_utf8(bytes).map_err(|_| Failure::other("it has text that is not UTF-8"))
}

#[cold]
fn wrong_type(token: Token<'_>, expected: &dyn de::Expected) -> Failure {
    let found = match token {
        Token::Nil => Unexpected::Unit,
        Token::Bool(value) => Unexpected::Bool(value),
        Token::Unsigned(value) => Unexpected::Unsigned(value),
        Token::Signed(value) => Unexpected::Signed(value),
        Token::F32(_) | Token::F64(_) => Unexpected::Other("floating point"),
        Token::Text(_) => Unexpected::Other("string"),
        Token::Bytes(_) | Token::Extension(..) => Unexpected::Other("bytes"),
        Token::Array(_) => Unexpected::Seq,
        Token::Map(_) => Unexpected::Map,
    };
    Failure::invalid_type(found, expected)
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Failure;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf
        unit unit_struct tuple tuple_struct map
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let token = self.tokens.next()?;
        self.visit(token, visitor)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.visit_float(|value| (value as f32).into(), visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.visit_float(|value| value, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.tokens.peek()? {
            Token::Nil => self.tokens.skip().and_then(|()| visitor.visit_none()),
            Token::Extension(extension::SOME, _) => self.deserialize_any(visitor),
            _ => self.descend(|content| visitor.visit_some(content)),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.descend(|content| visitor.visit_newtype_struct(content))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.tokens.next()? {
            Token::Extension(extension::BYTE_LIST, bytes) if byte_lists::is_read_by::<V>() => {
                byte_lists::from_bytes(bytes)
            }
            token => self.visit(token, visitor),
        }
    }

    /// Never from a list, whose elements would be taken for fields by their order.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.tokens.next()? {
            Token::Map(count) => self.visit_collection(count, |all| visitor.visit_map(all)),
            other => Err(wrong_type(other, &visitor)),
        }
    }

    /// Never from a number, which would name a field or a variant by its place.
    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.tokens.next()? {
            Token::Text(name) => visitor.visit_borrowed_str(text(name)?),
            other => Err(wrong_type(other, &visitor)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let has_content = matches!(self.tokens.peek()?, Token::Map(1));
        if has_content {
            self.tokens.next()?;
        }
        let name = self.tokens;
        self.descend(|decoder| {
            visitor.visit_enum(VariantReader { decoder, name, known, has_content })
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.tokens.skip()?;
        visitor.visit_unit()
    }
}

/// An array or a map that is being read.
struct CollectionReader<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
    /// Where the last key starts.
    key: Tokens<'de>,
}

impl<'de> de::SeqAccess<'de> for CollectionReader<'_, 'de> {
    type Error = Failure;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for CollectionReader<'_, 'de> {
    type Error = Failure;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        self.key = self.decoder.tokens;
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        seed.deserialize(&mut *self.decoder).map_err(|failure| within_name(self.key, failure))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

/// Says under which name `failure` has happened.
#[cold]
fn within_name(name: Tokens<'_>, failure: Failure) -> Failure {
    const LONGEST_NAME: usize = 64;
    match name.peek() {
        Ok(Token::Text(name)) if name.len() <= LONGEST_NAME => {
            Failure::other(format_args!("in `{}`: {failure}", name.escape_ascii()))
        }
        _ => failure,
    }
}

/// A variant's name alone, or a map from its name to its content.
struct VariantReader<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    name: Tokens<'de>,
    known: &'static [&'static str],
    has_content: bool,
}

impl<'a, 'de> VariantReader<'a, 'de> {
    fn read_content<T>(
        self,
        read: impl FnOnce(&'a mut Decoder<'de>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let content = if self.has_content {
            read(self.decoder)
        } else {
            Err(Failure::invalid_type(Unexpected::UnitVariant, &"a variant with content"))
        };
        content.map_err(|failure| within_name(self.name, failure))
    }

    fn is_known(&self) -> bool {
        let Ok(Token::Text(name)) = self.name.peek() else { return false };
        self.known.iter().any(|known| known.as_bytes() == name)
    }
}

impl<'de> de::EnumAccess<'de> for VariantReader<'_, 'de> {
    type Error = Failure;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Failure> {
        Ok((seed.deserialize(&mut *self.decoder)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for VariantReader<'_, 'de> {
    type Error = Failure;

    fn unit_variant(self) -> Result<(), Failure> {
        if !self.has_content {
            Ok(())
        } else if self.is_known() {
            self.read_content(de::Deserialize::deserialize)
        } else {
            // `#[serde(other)]` stands for any variant that this end lacks.
            self.decoder.tokens.skip()
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Failure> {
        self.read_content(|content| seed.deserialize(content))
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        _length: usize,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.read_content(|content| content.deserialize_any(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.read_content(|content| content.deserialize_struct("", fields, visitor))
    }
}
