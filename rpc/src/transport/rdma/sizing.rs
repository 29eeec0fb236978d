//! How many buffers a connection gets, and what it costs in locked memory.

use super::flow::RESERVED_RECEIVES;
use crate::memory::Budget;
use crate::verbs::Depths;

/// Bulk transfers in flight in each direction.
pub(super) const TRANSFERS: u16 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizing {
    /// Each a credit for the peer; the reserved ones come on top.
    pub receives: u16,
    pub sends: u16,
    pub buffer_size: usize,
}

impl Sizing {
    /// A buffer must hold a full packet of the largest MTU, to prove the path.
    pub const MIN_BUFFER_SIZE: usize = 4096;
    pub const COMPACT: Self = Self { receives: 14, sends: 8, buffer_size: Self::MIN_BUFFER_SIZE };
    pub const ROOMY: Self = Self { receives: 30, sends: 16, buffer_size: 8192 };
    /// Below this limit, every connection is compact.
    pub const ROOMY_LIMIT: usize = 64 << 20;

    /// Connections are roomy until they have a quarter of the budget; later ones are compact,
    /// so that many still fit.
    pub fn choose(budget: &Budget) -> Self {
        let by_connections = budget.used().saturating_sub(budget.used_by_pools());
        if budget.limit() >= Self::ROOMY_LIMIT && by_connections < budget.limit() / 4 {
            Self::ROOMY
        } else {
            Self::COMPACT
        }
    }

    /// How many connections [`Self::choose`] fits into `limit` bytes once the pool has shrunk.
    pub fn connections_within(limit: usize) -> usize {
        let roomy = if limit >= Self::ROOMY_LIMIT {
            (limit / 4).div_ceil(Self::ROOMY.locked_bytes())
        } else {
            0
        };
        roomy + (limit - roomy * Self::ROOMY.locked_bytes()) / Self::COMPACT.locked_bytes()
    }

    /// By lane.
    pub const fn depths(self) -> [Depths; 2] {
        [
            Depths { sends: self.sends, receives: self.receives + RESERVED_RECEIVES },
            Depths { sends: TRANSFERS, receives: TRANSFERS },
        ]
    }

    pub const fn buffer_count(self) -> usize {
        (self.receives + RESERVED_RECEIVES + self.sends) as usize
    }

    /// The buffers, and an estimate of the queues that a real card pins: on mlx5 about 672
    /// bytes for each send, and a page each for the bulk send queue, the two receive queues,
    /// the completion queue and the doorbells. Other cards, and larger pages, pin more; the
    /// kernel's refusal then comes first, and is reported in the same way.
    pub const fn locked_bytes(self) -> usize {
        const PAGE: usize = 4096;
        let queues = (self.sends as usize * 672).next_multiple_of(PAGE) + 5 * PAGE;
        self.buffer_count() * self.buffer_size + queues
    }
}

const _: () = assert!(
    Sizing::COMPACT.locked_bytes() <= 128 << 10,
    "32 connections and a full pool must fit in 8 MiB"
);
