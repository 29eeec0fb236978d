//! Where in a message a fragment or an offered piece belongs.

use super::layout::{FRAGMENT, PREFIX, prefix};
use crate::machine::ids::{CallId, MessageId};
use crate::machine::sink::Sink;
use crate::wire::{Malformed, Reader};

/// A fragment's frame without its bytes.
pub(crate) const FRAGMENT_OVERHEAD: usize = PREFIX + MessagePosition::SIZE;

/// Part 0 is the body; the attachments follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MessagePosition {
    pub id: MessageId,
    pub part: u8,
    pub offset: u32,
}

impl MessagePosition {
    pub(super) const SIZE: usize = 18;

    pub fn is_in_attachment(self) -> bool {
        self.part > 0
    }

    /// The position `bytes` further on.
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u32), ..self }
    }

    pub(super) fn encode(self, out: &mut impl Sink) {
        out.put(&self.id.call.0.to_le_bytes());
        out.put(&[self.id.stream]);
        out.put(&self.id.sequence.to_le_bytes());
        out.put(&[self.part]);
        out.put(&self.offset.to_le_bytes());
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let call = CallId(reader.u64()?);
        let id = MessageId { call, stream: reader.u8()?, sequence: reader.u32()? };
        Ok(Self { id, part: reader.u8()?, offset: reader.u32()? })
    }

    /// Writes a fragment's frame up to its `length` bytes, which must follow.
    pub(in crate::machine) fn begin_fragment(self, length: usize, out: &mut impl Sink) {
        out.put(&prefix(FRAGMENT, Self::SIZE + length));
        self.encode(out);
    }
}
