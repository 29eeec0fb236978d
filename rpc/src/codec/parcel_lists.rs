//! A message's *parcels*: the attachments and streams that travel beside its body, as the encoders
//! collect them and the decoders hand them out.

use std::slice::IterMut;

use serde::ser;

use super::batch::Sources;
use super::handover::Parcel;
use super::payload::{MAX_ATTACHMENTS, MAX_STREAMS, ReaderSlot};
use crate::Bulk;

/// The parcels that an encoder has taken out of a value so far.
pub(super) struct OutgoingParcels<'s> {
    pub attachments: &'s mut Vec<Bulk>,
    /// `None` in an item of a stream.
    pub sources: Option<&'s mut Sources>,
}

impl OutgoingParcels<'_> {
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

/// The parcels of a received message that its value has not taken yet.
pub(super) struct IncomingParcels<'s> {
    pub attachments: IterMut<'s, Bulk>,
    pub readers: IterMut<'s, ReaderSlot>,
}

impl<'s> IncomingParcels<'s> {
    #[inline]
    pub fn new(attachments: &'s mut [Bulk], readers: &'s mut [ReaderSlot]) -> Self {
        Self { attachments: attachments.iter_mut(), readers: readers.iter_mut() }
    }
}
