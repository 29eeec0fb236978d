//! How many buffers a connection gets, and what it costs in locked memory.

use super::flow::RESERVED_RECEIVES;
use crate::memory::Budget;
use crate::verbs::Depths;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizing {
    /// Each a credit for the peer; the reserved ones come on top.
    pub receives: u16,
    pub sends: u16,
    pub buffer_size: usize,
    /// The most bulk transfers in flight in each direction, however small they are.
    pub transfers: u16,
}

impl Sizing {
    /// A buffer must hold a full packet of the largest MTU, to prove the path.
    pub const MIN_BUFFER_SIZE: usize = 4096;
    pub const COMPACT: Self =
        Self { receives: 14, sends: 8, buffer_size: Self::MIN_BUFFER_SIZE, transfers: 16 };
    pub const ROOMY: Self = Self { receives: 30, sends: 16, buffer_size: 8192, transfers: 32 };
    /// An attempt at a pair of ports has only what its proof needs: one buffer to send from, and
    /// two to receive into.
    pub const PROOF_BUFFERS: usize = 3;
    /// Below this limit, every connection is compact.
    pub const ROOMY_LIMIT: usize = 64 << 20;

    /// Connections are roomy until they have a quarter of the budget; later ones are compact,
    /// so that many still fit.
    pub fn choose(budget: &Budget) -> Self {
        let by_others = budget.used_by_pools() + budget.used_by_regions();
        let by_connections = budget.used().saturating_sub(by_others);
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

    /// Of the message queue pair, and then of the bulk one.
    pub const fn depths(self) -> [Depths; 2] {
        [
            Depths { sends: self.sends, receives: self.receives + RESERVED_RECEIVES },
            Depths { sends: self.transfers, receives: self.transfers },
        ]
    }

    pub const fn buffer_count(self) -> usize {
        (self.receives + RESERVED_RECEIVES + self.sends) as usize
    }

    pub const fn locked_bytes(self) -> usize {
        self.buffer_count() * self.buffer_size + self.queue_bytes()
    }

    /// The part of that for an attempt, which is all that a further rail has.
    pub const fn attempt_bytes(self) -> usize {
        Self::PROOF_BUFFERS * self.buffer_size + self.queue_bytes()
    }

    /// An estimate of the queues that a real card pins: on mlx5 about 672 bytes for each send, a
    /// page each in the bulk send queue and the completion queue for 16 transfers, and a page each
    /// for the two receive queues and the doorbells. Other cards, and larger pages, pin more; the
    /// kernel's refusal then comes first, and is reported in the same way.
    const fn queue_bytes(self) -> usize {
        const PAGE: usize = 4096;
        let pages = 2 * (self.transfers as usize).div_ceil(16) + 3;
        (self.sends as usize * 672).next_multiple_of(PAGE) + pages * PAGE
    }
}

const _: () = assert!(
    Sizing::COMPACT.locked_bytes() <= 128 << 10,
    "32 connections and a full pool must fit in 8 MiB"
);
