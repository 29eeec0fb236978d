//! Arguments, replies and the items of streams to bytes and back.
//!
//! By default a value is its bincode and then its [`Shape`]. The receiver serializes what it has
//! decoded to find that value's shape, and hands the value on only if the two are equal. An
//! [`evolvable`] value describes itself instead, and has a fixed mark in place of a shape.

mod batch;
mod bulk;
mod byte_lists;
mod errors;
mod evolvable;
mod guard;
mod handover;
mod parcel_lists;
mod payload;
mod placing;
mod recorder;
mod recording;
mod shape;
mod stream;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use batch::{BatchBuilder, FillOutcome, Source, Sources};
pub(crate) use errors::too_large;
pub(crate) use payload::{
    BatchReader, MAX_ATTACHMENTS, MAX_STREAMS, Payload, ReaderSlot, counted_size,
};
pub(crate) use placing::{place_attachments, place_small_values};
pub use shape::Shape;
#[cfg(any(test, fuzzing))]
pub(crate) use value::EVOLVABLE;
pub(crate) use value::{COMPACT, Form, decode, encode};
