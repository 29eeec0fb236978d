//! What a work request is made of: its id, and the memory that it owns until it completes.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;

use super::{Buffer, MemoryKey, WriteClaim};

/// Which of the two queue pairs. Bulk values have their own, so that they land in their own
/// buffers and never hold up small messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueuePairKind {
    Messages = 0,
    Bulk = 1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Send = 0,
    Receive = 1,
}

/// A `wr_id`. It names the operation, because a failed completion's opcode is not valid.
pub(super) struct WorkId {
    pub kind: QueuePairKind,
    pub operation: Operation,
    pub sequence: u32,
}

impl From<WorkId> for u64 {
    fn from(id: WorkId) -> Self {
        (id.kind as u64) << 33 | (id.operation as u64) << 32 | u64::from(id.sequence)
    }
}

impl From<u64> for WorkId {
    fn from(bits: u64) -> Self {
        Self {
            kind: if bits >> 33 & 1 == 0 { QueuePairKind::Messages } else { QueuePairKind::Bulk },
            operation: if bits >> 32 & 1 == 0 { Operation::Send } else { Operation::Receive },
            sequence: bits as u32,
        }
    }
}

/// What a send carries.
pub(crate) enum SendData {
    /// The first bytes of a buffer, which comes back with the completion.
    Owned(Buffer, usize),
    /// Bytes that others may read meanwhile.
    Shared(Arc<MemoryKey>, Bytes),
    Empty,
}

/// Whether a send raises a completion. One that does not keeps its memory until a later one does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signalling {
    Signalled,
    Unsignalled,
}

/// What a receive is posted into.
pub(crate) enum ReceiveBuffer {
    /// The library's own registered memory.
    Owned(Buffer),
    /// Part of the application's region, with that region's key.
    Region(Arc<MemoryKey>, WriteClaim),
}

impl Deref for ReceiveBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(buffer) => buffer,
            Self::Region(_, claim) => claim,
        }
    }
}

impl DerefMut for ReceiveBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Owned(buffer) => buffer,
            Self::Region(_, claim) => claim,
        }
    }
}
