//! How much memory the streams that one connection receives may tie up.

use crate::fabric::Side;
use crate::machine::quota::Share;
use crate::machine::terms::Terms;

/// What a stream wants memory for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryNeed {
    /// A larger window.
    Window,
    /// An item that is too large for the sender's credit, ahead of the reader.
    Item,
    /// Such an item, for a reader that waits for it.
    AwaitedItem,
}

pub(super) struct StreamMemory {
    share: Share,
    side: Side,
    message_size: usize,
}

impl StreamMemory {
    pub fn new(side: Side, terms: &Terms) -> Self {
        let share = Share::empty(&terms.incoming);
        Self { share, side, message_size: terms.agreement.message_size }
    }

    /// Raises one stream's part from `held` bytes to `needed`, if the limits allow that.
    ///
    /// What is taken ahead of a reader stays tied up if that reader stalls. It gets only half of
    /// the quota, and an eighth for one connection, so that some is always left for the others.
    pub fn try_grow(&mut self, held: &mut usize, needed: usize, need: MemoryNeed) -> bool {
        let limit = self.share.quota().limit();
        // An item of the largest size must fit even the smallest quota, with its overhead.
        let needed = needed.min(limit);
        let Some(more @ 1..) = needed.checked_sub(*held) else { return true };
        let (own_ceiling, ceiling) = match (self.side, need) {
            // A client has asked for these items, as it has for its replies. If it refused them,
            // they would pile up at the server instead.
            (Side::Client, MemoryNeed::Item | MemoryNeed::AwaitedItem) => (usize::MAX, usize::MAX),
            (Side::Server, MemoryNeed::AwaitedItem) => (limit / 8 + 2 * self.message_size, limit),
            (_, MemoryNeed::Window | MemoryNeed::Item) => (limit / 8, limit / 2),
        };
        let fits = self.share.bytes() + more <= own_ceiling && self.share.try_grow(more, ceiling);
        if fits {
            *held = needed;
        }
        fits
    }

    /// Lowers one stream's part to at most `needed` bytes.
    pub fn shrink(&mut self, held: &mut usize, needed: usize) {
        let spare = held.saturating_sub(needed);
        self.share.shrink(spare);
        *held -= spare;
    }
}
