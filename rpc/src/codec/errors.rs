//! Says why a value cannot cross, and whether its own type or the other end's is the cause.

use std::fmt::Display;

use bincode::error::{DecodeError, EncodeError};

use crate::memory::Size;
use crate::wire::printable;
use crate::{Error, ErrorKind};

const USE_PLAIN_TYPES: &str =
    "mark the service `#[service(evolvable)]` at both ends, or use a plain struct or enum there";
const LET_THEM_DIFFER: &str =
    "to let the ends' types differ, mark the service `#[service(evolvable)]` at both";
/// A cause can quote what a peer has sent, so it is cut to this many bytes.
const LONGEST_CAUSE: usize = 1000;

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(
        ErrorKind::TooLarge,
        format_args!("the message is over the limit of {}", Size(limit)),
    )
    .advice("send it in parts, or raise ipc.limits.message-size at both ends")
}

fn bad_message(text: impl Display) -> Error {
    Error::new(ErrorKind::BadMessage, text)
}

#[cold]
pub(super) fn not_encoded(error: EncodeError, limit: usize) -> Error {
    match error {
        EncodeError::UnexpectedEnd => too_large(limit),
        EncodeError::Serde(_) => bad_message(
            "bincode cannot carry its type, which has a map or a sequence of unknown length, as \
             `#[serde(flatten)]` makes",
        )
        .advice(USE_PLAIN_TYPES),
        EncodeError::OtherString(cause) => not_encodable(cause),
        other => not_encodable(other),
    }
}

#[cold]
pub(super) fn not_encodable(cause: impl Display) -> Error {
    bad_message(format_args!("it cannot be encoded: {cause}"))
}

#[cold]
pub(super) fn not_decoded(error: DecodeError) -> Error {
    match error {
        DecodeError::Serde(_) => bad_message(
            "bincode cannot carry its type, which needs a self-describing format, as \
             `serde_json::Value` and enums with `#[serde(tag)]` or `#[serde(untagged)]` do",
        )
        .advice(USE_PLAIN_TYPES),
        DecodeError::UnexpectedEnd { .. } => cut_short(),
        DecodeError::OtherString(cause) => misfit(cause),
        other => misfit(other),
    }
}

#[cold]
pub(super) fn cut_short() -> Error {
    misfit("bytes are missing at its end")
}

/// How much of a message its value has not used.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Leftovers {
    pub bytes: usize,
    pub attachments: usize,
    pub streams: usize,
}

#[cold]
pub(super) fn left_over(Leftovers { bytes, attachments, streams }: Leftovers) -> Error {
    if bytes > 0 {
        misfit(format_args!("it has {bytes} trailing bytes"))
    } else if attachments > 0 {
        misfit(format_args!("it has {attachments} bulk values too many"))
    } else {
        misfit(format_args!("it has {streams} streams too many"))
    }
}

/// For bytes that do not fit the type.
#[cold]
pub(super) fn misfit(cause: impl Display) -> Error {
    not_decodable(cause)
        .advice("check that both ends define the method with the same types")
        .advice(LET_THEM_DIFFER)
}

/// For an evolvable value that does not fit the type.
#[cold]
pub(super) fn evolvable_misfit(cause: impl Display) -> Error {
    not_decodable(cause).advice(
        "give a field that one end lacks a default, and keep the type of one that both have",
    )
}

fn not_decodable(cause: impl Display) -> Error {
    let cause = cause.to_string().into_bytes();
    let cause = printable(&cause[..cause.len().min(LONGEST_CAUSE)], false);
    bad_message(format_args!("it cannot be decoded: {cause}"))
}

#[cold]
pub(super) fn other_encoding(is_evolvable_here: bool) -> Error {
    let end = if is_evolvable_here { "receiver" } else { "sender" };
    bad_message(format_args!("its service is evolvable only at the {end}"))
        .advice("have `#[service(evolvable)]` at both ends, or at neither")
}

/// For bytes that fit the type, but as another value.
#[cold]
pub(super) fn misread() -> Error {
    bad_message("it would be read as another value than was sent: its names or types differ")
        .advice(
            "check that both ends have the same arguments, fields and variants, in the same order, \
             and that no type uses `#[serde(skip)]` on a variant, or `skip_serializing_if`",
        )
        .advice(LET_THEM_DIFFER)
}
