//! What a work request is made of: its id, and the memory that it owns until it completes.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;

use super::{Buffer, Key, WriteClaim};

/// Which of the two queue pairs. Bulk values have their own, so that they land in their own
/// buffers and never hold up small messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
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
    pub lane: Lane,
    pub operation: Operation,
    pub sequence: u32,
}

impl From<WorkId> for u64 {
    fn from(id: WorkId) -> Self {
        (id.lane as u64) << 33 | (id.operation as u64) << 32 | u64::from(id.sequence)
    }
}

impl From<u64> for WorkId {
    fn from(bits: u64) -> Self {
        Self {
            lane: if bits >> 33 & 1 == 0 { Lane::Messages } else { Lane::Bulk },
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
    Shared(Arc<Key>, Bytes),
    Empty,
}

/// What a receive is posted into.
pub(crate) enum Room {
    Buffer(Buffer),
    Lent(Arc<Key>, WriteClaim),
}

impl Deref for Room {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Lent(_, claim) => claim,
        }
    }
}

impl DerefMut for Room {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Lent(_, claim) => claim,
        }
    }
}
