//! Repair's work in hand: the blocks to look at, the copies under way, and those that have failed.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use verbline_protocol::{Block, BlockId, DatanodeId, Replica, ReplicaState};

use super::agenda::Agenda;

/// After this, a copy of which nothing was heard is planned again.
const COPY_TIME: Duration = Duration::from_secs(600);
/// Each time that this many copies of a block have failed, it waits as if it had nowhere to go.
const FAILURES_BEFORE_STUCK: u32 = 4;

#[derive(Default)]
pub(crate) struct Repairs {
    pub(super) agenda: Agenda,
    copies: FxHashMap<BlockId, OrderedCopy>,
    failures: FxHashMap<BlockId, CopyFailures>,
}

struct OrderedCopy {
    block: Block,
    source: DatanodeId,
    /// Those that have not reported their new replica.
    targets: Vec<DatanodeId>,
    ordered: Instant,
}

/// The failed copies of a block that still has too few replicas.
struct CopyFailures {
    count: u32,
    last_source: DatanodeId,
}

impl Repairs {
    /// Has the next round of planning look at these blocks.
    pub fn schedule(&mut self, blocks: impl IntoIterator<Item = BlockId>) {
        self.agenda.add(blocks);
    }

    pub(super) fn begin_copy(
        &mut self,
        block: Block,
        source: DatanodeId,
        targets: Vec<DatanodeId>,
        now: Instant,
    ) {
        debug_assert!(!self.is_copying(block.id), "{} is being copied already", block.id);
        debug_assert!(!targets.is_empty(), "a copy with no target would never end");
        self.copies.insert(block.id, OrderedCopy { block, source, targets, ordered: now });
    }

    fn end_copies(&mut self, ends: impl Fn(&OrderedCopy) -> bool) {
        self.agenda.add(self.copies.extract_if(|_, copying| ends(copying)).map(|(block, _)| block));
    }

    pub(super) fn end_overdue_copies(&mut self, now: Instant) {
        self.end_copies(|copying| now.saturating_duration_since(copying.ordered) >= COPY_TIME);
    }

    pub(super) fn cancel_copies_involving(&mut self, datanode: DatanodeId) {
        self.end_copies(|copying| {
            copying.source == datanode || copying.targets.contains(&datanode)
        });
    }

    /// False if no such copy was under way.
    fn take_copy(&mut self, block: BlockId, source: DatanodeId) -> bool {
        let is_ordered = self.copies.get(&block).is_some_and(|copying| copying.source == source);
        if is_ordered {
            self.copies.remove(&block);
        }
        is_ordered
    }

    pub(super) fn cancel_copy(&mut self, block: BlockId, source: DatanodeId) {
        if self.take_copy(block, source) {
            self.schedule([block]);
        }
    }

    pub(super) fn note_copy_failed(&mut self, block: BlockId, source: DatanodeId, now: Instant) {
        if !self.take_copy(block, source) {
            return;
        }
        let count = self.failures.get(&block).map_or(0, |earlier| earlier.count).wrapping_add(1);
        self.failures.insert(block, CopyFailures { count, last_source: source });
        if count.is_multiple_of(FAILURES_BEFORE_STUCK) {
            self.agenda.mark_stuck(block, now);
        } else {
            self.schedule([block]);
        }
    }

    pub(super) fn note_copy_arrived(&mut self, target: DatanodeId, replica: Replica) {
        let id = replica.block.id;
        let Some(copying) = self.copies.get_mut(&id) else { return };
        if replica != (Replica { block: copying.block, state: ReplicaState::Finalized }) {
            return;
        }
        copying.targets.retain(|&other| other != target);
        if copying.targets.is_empty() {
            self.copies.remove(&id);
        }
    }

    pub(super) fn is_copying(&self, block: BlockId) -> bool {
        self.copies.contains_key(&block)
    }

    /// The source of the block's last failed copy, unless the block has had enough replicas since.
    pub(super) fn last_failed_source(&self, block: BlockId) -> Option<DatanodeId> {
        self.failures.get(&block).map(|failures| failures.last_source)
    }

    pub(super) fn forget_failures(&mut self, block: BlockId) {
        self.failures.remove(&block);
    }

    /// For a block that has been deleted or reopened.
    pub(super) fn forget(&mut self, block: BlockId) {
        self.copies.remove(&block);
        self.failures.remove(&block);
    }
}
