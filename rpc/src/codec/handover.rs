//! Passes what is not bytes between a value's serde impl and the codec. serde has no way for that,
//! so such a [`Parcel`] waits in a thread-local slot during one call of serde's.

use std::cell::Cell;

use super::batch::Source;
use super::payload::BatchReader;
use crate::Bulk;

/// The names of the newtypes that values with a parcel pose as.
pub(super) const BULK: &str = "$verbline::Bulk";
/// One that is large enough to be an attachment.
pub(super) const LARGE_BULK: &str = "$verbline::LargeBulk";
pub(super) const STREAM: &str = "$verbline::Streaming";

/// Something that travels beside a message's body.
pub(super) enum Parcel {
    Bulk(Bulk),
    Source(Box<dyn Source>),
    Reader(Box<dyn BatchReader>),
}

#[derive(Default)]
enum Slot {
    #[default]
    Empty,
    /// The codec is running the `Serialize` of a value that has a parcel.
    Wanted,
    Full(Parcel),
}

thread_local! {
    static SLOT: Cell<Slot> = const { Cell::new(Slot::Empty) };
}

/// Empties the slot, even after a panic.
struct SlotScope;

impl Drop for SlotScope {
    fn drop(&mut self) {
        SLOT.take();
    }
}

/// For the encoder: runs `serialize`, and returns the parcel that it has [offered](offer).
pub(super) fn collect<R>(serialize: impl FnOnce() -> R) -> (R, Option<Parcel>) {
    let _scope = SlotScope;
    SLOT.set(Slot::Wanted);
    let result = serialize();
    (result, take())
}

/// For a `Serialize`: whether the serializer is the codec's.
pub(super) fn is_wanted() -> bool {
    let slot = SLOT.take();
    let is_wanted = matches!(slot, Slot::Wanted);
    SLOT.set(slot);
    is_wanted
}

/// For a `Serialize`: hands over a parcel. False if the serializer is not the codec's.
pub(super) fn offer(parcel: impl FnOnce() -> Parcel) -> bool {
    let is_wanted = matches!(SLOT.take(), Slot::Wanted);
    if is_wanted {
        SLOT.set(Slot::Full(parcel()));
    }
    is_wanted
}

/// For the decoder: runs `visit`, which may [`take`] the parcel.
pub(super) fn give<R>(parcel: Parcel, visit: impl FnOnce() -> R) -> R {
    let _scope = SlotScope;
    SLOT.set(Slot::Full(parcel));
    visit()
}

/// For a `Deserialize`: the parcel, if the deserializer is the codec's.
pub(super) fn take() -> Option<Parcel> {
    match SLOT.take() {
        Slot::Full(parcel) => Some(parcel),
        Slot::Empty | Slot::Wanted => None,
    }
}
