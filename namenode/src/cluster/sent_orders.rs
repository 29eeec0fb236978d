//! What a datanode was last told, in case that answer has been lost.

use verbline_protocol::{BlockId, Orders};

/// The blocks that the last answer to a datanode has named.
#[derive(Default)]
pub(super) struct SentOrders {
    pub heartbeat: u64,
    pub copies: Vec<BlockId>,
    pub others: Vec<BlockId>,
}

impl SentOrders {
    pub fn of(heartbeat: u64, orders: &Orders) -> Self {
        let others = (orders.delete.iter().map(|&(id, _)| id))
            .chain(orders.cut.iter().map(|(_, block)| block.id))
            .chain(orders.check.iter().map(|block| block.id))
            .chain(orders.report.iter().copied());
        let moves = orders.moves.iter().flat_map(|moves| &moves.blocks);
        let copies = orders.copy.iter().map(|(block, _)| block).chain(moves).map(|block| block.id);
        Self { heartbeat, copies: copies.collect(), others: others.collect() }
    }
}
