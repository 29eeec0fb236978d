//! A hash of a value without its data: the kinds of its parts, and the names of its fields and
//! variants. bincode sends none of those, so this is what shows that a value was misread.

/// What serde says that a part of a value is. The numbers are part of the wire protocol.
#[derive(Debug, Clone, Copy)]
pub(super) enum ShapeKind {
    Bool = 1,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    Char,
    Text,
    Bytes,
    None,
    Some,
    Unit,
    Variant,
    Sequence,
    Map,
    Tuple,
    Struct,
    Bulk,
    Stream,
}

/// It guards against accidents, not against a peer, who can send any value in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape(u64);

impl Shape {
    pub(super) const EMPTY: Self = Self(0x243f_6a88_85a3_08d3);
    /// Stands in place of a shape after an evolvable value.
    pub(super) const EVOLVABLE: Self = Self(u64::from_le_bytes(*b"evolving"));
    /// Its size on the wire.
    pub(crate) const BYTES: usize = 8;
    /// Odd, so that no step loses what came before.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

    /// Where the shape of a method's arguments starts.
    pub const fn of_arguments(mut names: &[&str]) -> Self {
        let mut shape = Self::EMPTY;
        while let [name, rest @ ..] = names {
            shape = shape.with_name(name);
            names = rest;
        }
        shape
    }

    #[inline]
    pub(super) const fn with(self, word: u64) -> Self {
        Self((self.0.rotate_left(29) ^ word).wrapping_mul(Self::MULTIPLIER))
    }

    /// `number` is a count of fields or a variant's index.
    #[inline]
    pub(super) const fn with_kind(self, kind: ShapeKind, number: usize) -> Self {
        self.with((number as u64) << 8 | kind as u64)
    }

    /// The name is hashed by itself first, which the compiler can do once.
    #[inline]
    pub(super) const fn with_name(self, name: &str) -> Self {
        let mut hash = Self::EMPTY.with(name.len() as u64);
        let mut bytes = name.as_bytes();
        while let Some((word, rest)) = bytes.split_first_chunk() {
            hash = hash.with(u64::from_le_bytes(*word));
            bytes = rest;
        }
        let mut last_word = 0;
        while let [byte, rest @ ..] = bytes {
            last_word = last_word << 8 | *byte as u64;
            bytes = rest;
        }
        self.with(hash.with(last_word).0)
    }

    /// This element's term in the sum over a collection.
    #[inline]
    pub(super) const fn as_term(self) -> u64 {
        (self.0 ^ self.0 >> 32).wrapping_mul(Self::MULTIPLIER)
    }

    pub(super) const fn to_bytes(self) -> [u8; Self::BYTES] {
        self.0.to_le_bytes()
    }
}
