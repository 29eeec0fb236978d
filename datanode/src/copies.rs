//! The copies and moves that one namenode has ordered, while they are queued or running.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use verbline_protocol::{Block, DatanodeAddress, FsResult, JournalPosition, MoveOrders};

use crate::copier::Copier;
use crate::orders::Backlog;

/// Returns whether the copy has succeeded.
fn note_outcome(backlog: &Backlog, block: Block, outcome: FsResult<()>) -> bool {
    let Err(cause) = outcome else { return true };
    tracing::warn!("cannot copy {}: {cause}", block.id);
    backlog.note_failed_copy(block.id);
    false
}

/// The copies of one registration, which end with it.
pub(crate) struct Copies {
    copier: Arc<Copier>,
    backlog: Arc<Backlog>,
    /// Each says whether it has succeeded.
    running: JoinSet<bool>,
    moving: JoinSet<()>,
    /// Whether the namenode probably has more, and those so far have gone well.
    wants_more: bool,
}

impl Copies {
    pub fn new(copier: &Arc<Copier>, backlog: &Arc<Backlog>) -> Self {
        Self {
            copier: Arc::clone(copier),
            backlog: Arc::clone(backlog),
            running: JoinSet::new(),
            moving: JoinSet::new(),
            wants_more: false,
        }
    }

    pub fn free_slots(&self) -> usize {
        self.copier.queue_length().saturating_sub(self.running.len())
    }

    pub fn start(&mut self, orders: Vec<(Block, Vec<DatanodeAddress>)>, position: JournalPosition) {
        for (block, targets) in orders {
            let copier = Arc::clone(&self.copier);
            let backlog = Arc::clone(&self.backlog);
            self.running.spawn(async move {
                note_outcome(&backlog, block, copier.repair(block, targets, position).await)
            });
        }
        self.wants_more = self.free_slots() == 0;
    }

    /// The balancer's moves, one after another. They cancel any earlier ones, which the namenode no
    /// longer waits for.
    pub fn start_moves(&mut self, orders: MoveOrders, position: JournalPosition) {
        let MoveOrders { blocks, target, bytes_per_second } = orders;
        let copier = Arc::clone(&self.copier);
        let backlog = Arc::clone(&self.backlog);
        self.moving = JoinSet::new();
        self.moving.spawn(async move {
            for block in blocks {
                let copy =
                    copier.copy(block, vec![target.clone()], position, Some(bytes_per_second));
                note_outcome(&backlog, block, copy.await);
            }
        });
    }

    /// Waits for `time`, or only until it is time to fetch more orders.
    pub async fn run_for(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while let Ok(Some(ended)) = timeout_at(end, self.running.join_next()).await {
            self.wants_more &=
                ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
            if self.wants_more && self.free_slots() >= self.running.len() {
                self.wants_more = false;
                return;
            }
        }
        tokio::time::sleep_until(end).await;
    }
}
