//! MessagePack's extension types, for what it cannot say by itself. They are part of the protocol.

/// The bytes of a `Bulk`.
pub const BULK: i8 = 1;
/// One byte: the number of an attachment.
pub const ATTACHMENT: i8 = 2;
/// One byte: the number of a stream.
pub const STREAM: i8 = 3;
/// A `Some` whose content would otherwise pass for `None`.
pub const SOME: i8 = 4;
/// The bytes of a `Vec<u8>`.
pub const BYTE_LIST: i8 = 5;
/// Integers that need over 64 bits, big-endian.
pub const LARGE_UNSIGNED: i8 = 6;
pub const LARGE_NEGATIVE: i8 = 7;
