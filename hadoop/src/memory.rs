//! Bounds the memory that Hadoop's clients can make a daemon hold.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use verbline_protocol::PACKET_SIZE;

/// A transfer holds a block's data in pieces of [`PACKET_SIZE`] while the budget lasts, and then in
/// pieces of this size, which are not counted.
pub(crate) const SMALL_PIECE: usize = 64 << 10;

/// A number of bytes to reserve from. No reservation ever waits.
pub(crate) struct MemoryBudget {
    /// One permit for each byte.
    free: Arc<Semaphore>,
}

/// The right to hold one piece of a block in memory, until this is dropped.
#[derive(Debug)]
pub(crate) struct PieceReservation {
    /// The most bytes that the piece may have.
    pub size: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes)) }
    }

    /// `None` if fewer `bytes` are free.
    pub fn try_reserve(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.free).try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// A large piece if possible, and otherwise a small one. So clients that stall can use up the
    /// budget, but that only slows the others.
    pub fn reserve_piece(&self) -> PieceReservation {
        let permit = self.try_reserve(PACKET_SIZE);
        let size = if permit.is_some() { PACKET_SIZE } else { SMALL_PIECE };
        PieceReservation { size, _permit: permit }
    }
}
