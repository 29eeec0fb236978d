//! Reads MessagePack one token at a time, and checks each length against the bytes that are there.

use rmp::Marker;
use rmp::decode::{self, NumValueReadError, ValueReadError};

use super::failure::Failure;

/// A whole value, or the start of a collection.
#[derive(Debug, Clone, Copy)]
pub(super) enum Token<'de> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    F32(f32),
    F64(f64),
    /// Not yet checked to be UTF-8.
    Text(&'de [u8]),
    Bytes(&'de [u8]),
    Extension(i8, &'de [u8]),
    /// This many values follow.
    Array(usize),
    /// This many keys follow, each with its value.
    Map(usize),
}

impl From<ValueReadError> for Failure {
    fn from(_: ValueReadError) -> Self {
        cut_short()
    }
}

impl From<NumValueReadError> for Failure {
    fn from(_: NumValueReadError) -> Self {
        cut_short()
    }
}

fn cut_short() -> Failure {
    Failure::other("bytes are missing at its end")
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<'de>(pub &'de [u8]);

impl<'de> Tokens<'de> {
    #[inline]
    pub fn peek(self) -> Result<Token<'de>, Failure> {
        { self }.next()
    }

    pub fn next(&mut self) -> Result<Token<'de>, Failure> {
        use Marker::*;
        let input = &mut self.0;
        Ok(match Marker::from_u8(*input.first().ok_or_else(cut_short)?) {
            Null => decode::read_nil(input).map(|()| Token::Nil)?,
            True | False => Token::Bool(decode::read_bool(input)?),
            FixPos(_) | U8 | U16 | U32 | U64 => Token::Unsigned(decode::read_int(input)?),
            FixNeg(_) | I8 | I16 | I32 | I64 => Token::Signed(decode::read_int(input)?),
            F32 => Token::F32(decode::read_f32(input)?),
            F64 => Token::F64(decode::read_f64(input)?),
            FixStr(_) | Str8 | Str16 | Str32 => {
                let length = decode::read_str_len(input)?;
                Token::Text(self.take(length)?)
            }
            Bin8 | Bin16 | Bin32 => {
                let length = decode::read_bin_len(input)?;
                Token::Bytes(self.take(length)?)
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                let extension = decode::read_ext_meta(input)?;
                Token::Extension(extension.typeid, self.take(extension.size)?)
            }
            FixArray(_) | Array16 | Array32 => {
                let count = decode::read_array_len(input)?;
                Token::Array(self.check_count(count)?)
            }
            FixMap(_) | Map16 | Map32 => {
                let count = decode::read_map_len(input)?;
                Token::Map(self.check_count(count)?)
            }
            Reserved => return Err(Failure::other("it is not MessagePack")),
        })
    }

    /// Passes over one value, however deeply that nests.
    pub fn skip(&mut self) -> Result<(), Failure> {
        let mut values: usize = 1;
        while values > 0 {
            let inside = match self.next()? {
                Token::Array(count) => count,
                Token::Map(count) => 2 * count,
                _ => 0,
            };
            values = (values - 1).saturating_add(inside);
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, length: u32) -> Result<&'de [u8], Failure> {
        self.0.split_off(..length as usize).ok_or_else(cut_short)
    }

    /// Each value takes at least one byte.
    #[inline]
    fn check_count(self, count: u32) -> Result<usize, Failure> {
        if count as usize > self.0.len() {
            return Err(Failure::other("it claims more elements than it has bytes"));
        }
        Ok(count as usize)
    }
}
