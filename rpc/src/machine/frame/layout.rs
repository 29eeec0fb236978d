//! What all frames have in common: the prefix, the numbers of the kinds, and the limits on length.

use crate::Error;
use crate::machine::sink::Sink;

/// A kind byte and a 24-bit length.
pub(super) const PREFIX: usize = 4;
/// The longest frame but a fragment, with its prefix.
pub(crate) const MAX_FRAME: usize = 64 << 10;
/// The most bytes of a message that one fragment carries.
pub(crate) const MAX_FRAGMENT: usize = 1 << 20;
/// The room that every link has for frames in one send.
pub(crate) const MIN_ROOM: usize = 4000;

pub(super) const REQUEST: u8 = 1;
pub(super) const REPLY: u8 = 2;
pub(super) const FAILURE: u8 = 3;
pub(super) const FRAGMENT: u8 = 4;
pub(super) const CANCEL: u8 = 5;
pub(super) const PROBE: u8 = 6;
pub(super) const PROBE_ANSWER: u8 = 7;
pub(super) const GOODBYE: u8 = 8;
pub(super) const ABORT: u8 = 9;
pub(super) const OFFER: u8 = 10;
pub(super) const ACCEPT: u8 = 11;
pub(super) const DECLINE: u8 = 12;
pub(super) const ITEMS: u8 = 13;
pub(super) const END: u8 = 14;
pub(super) const BREAK: u8 = 15;
pub(super) const WANT: u8 = 16;
pub(super) const RETURN: u8 = 17;
pub(super) const CREDIT: u8 = 18;
pub(super) const STOP: u8 = 19;

#[inline]
pub(super) fn prefix(kind: u8, length: usize) -> [u8; PREFIX] {
    ((length as u32) << 8 | u32::from(kind)).to_le_bytes()
}

/// The kind, the length of the content, and what follows the prefix.
#[inline]
pub(super) fn split_prefix(input: &[u8]) -> Option<(u8, usize, &[u8])> {
    let (prefix, rest) = input.split_first_chunk::<PREFIX>()?;
    Some((prefix[0], u32::from_le_bytes(*prefix) as usize >> 8, rest))
}

pub(super) fn put_error(error: &Error, out: &mut impl Sink) {
    let mut bytes = Vec::new();
    error.encode(&mut bytes);
    out.put(&bytes);
}
