//! What the two ends tell each other of their queues in the handshake.

use super::flow::MIN_CREDITS;
use super::sizing::Sizing;
use crate::wire::{Malformed, Reader};

/// Queue pair numbers and packet sequence numbers have 24 bits.
pub(super) const NUMBER_BITS: u32 = 0xff_ffff;

/// What the peer must know of one end's queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueParameters {
    /// Of the message queue pair, and then of the bulk one.
    pub numbers: [u32; 2],
    pub first_sequence: u32,
    /// The peer's credits.
    pub receives: u16,
    pub buffer_size: u32,
    /// Bulk transfers that the peer may have in flight.
    pub transfers: u16,
    pub bulk_buffer_size: u32,
}

impl QueueParameters {
    pub fn encode(&self, out: &mut Vec<u8>) {
        for field in [
            self.numbers[0],
            self.numbers[1],
            self.first_sequence,
            self.buffer_size,
            self.bulk_buffer_size,
        ] {
            out.extend(field.to_le_bytes());
        }
        out.extend(self.receives.to_le_bytes());
        out.extend(self.transfers.to_le_bytes());
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let parameters = Self {
            numbers: [reader.u32()?, reader.u32()?],
            first_sequence: reader.u32()?,
            buffer_size: reader.u32()?,
            bulk_buffer_size: reader.u32()?,
            receives: reader.u16()?,
            transfers: reader.u16()?,
        };
        let Self { numbers: [messages, bulk], first_sequence, .. } = parameters;
        let valid = (messages | bulk | first_sequence) <= NUMBER_BITS
            && parameters.buffer_size.min(parameters.bulk_buffer_size) as usize
                >= Sizing::MIN_BUFFER_SIZE
            && parameters.receives >= MIN_CREDITS
            && parameters.transfers > 0;
        if valid {
            Ok(parameters)
        } else {
            Err(Malformed("its queue pair parameters are out of range"))
        }
    }
}
