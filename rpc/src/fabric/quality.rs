//! What a pair of ports is worth, and what all the rails of a connection are, as ordered values.

use std::cmp::Reverse;

use super::{Candidate, Rate, Standing};

/// What one pair is worth if it works. Less is better, field by field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PairClass {
    pub is_foreign: bool,
    /// The indexes in the client's and the server's `ipc.rdma.device`.
    pub order: (u8, u8),
    rate: Reverse<Rate>,
    pub is_last_resort: bool,
}

impl PairClass {
    pub fn of(client: &Candidate, server: &Candidate) -> Self {
        Self {
            is_foreign: [client, server].iter().any(|end| end.gid.standing == Standing::Foreign),
            order: (client.preference, server.preference),
            rate: Reverse(client.rate.min(server.rate)),
            is_last_resort: client.gid.is_last_resort(),
        }
    }

    pub fn rate(self) -> Rate {
        self.rate.0
    }
}

/// What all the rails of a connection are worth. More is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quality {
    is_own: bool,
    order: Reverse<(u8, u8)>,
    total_rate: u64,
    can_be_routed: bool,
}

impl Quality {
    pub(super) fn new(first: PairClass, all: impl Iterator<Item = PairClass>) -> Self {
        Self {
            is_own: !first.is_foreign,
            order: Reverse(first.order),
            total_rate: all.map(|class| class.rate().weight()).sum(),
            can_be_routed: !first.is_last_resort,
        }
    }
}
