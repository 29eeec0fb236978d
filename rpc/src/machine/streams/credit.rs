//! The numbers that both ends of a stream count with. They are part of the protocol.

use crate::codec::MAX_ATTACHMENTS;

/// The credit that a stream starts with. A receiver can always afford it.
pub(crate) const FIRST_WINDOW: usize = 4 << 10;
pub(crate) const MAX_WINDOW: usize = 8 << 20;
/// Small items are packed into batches of up to this many bytes.
pub(super) const BATCH: usize = 32 << 10;
/// What keeping a part of a batch costs its receiver, beside the bytes.
pub(super) const PART_OVERHEAD: usize = 128;

/// The credit that a batch takes.
pub(super) fn cost(length: usize, attachments: usize) -> usize {
    length.saturating_add(PART_OVERHEAD * (1 + attachments))
}

/// The most that a batch can take, when no item is over `message_size`.
pub(super) fn highest_cost(message_size: usize) -> usize {
    cost(message_size + BATCH, MAX_ATTACHMENTS)
}
