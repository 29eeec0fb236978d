//! The blocks that repair has yet to look at.

use std::time::{Duration, Instant};

use verbline_protocol::BlockId;

use super::block_set::BlockSet;

/// How often blocks that had nowhere to go are tried again, since disks may have gained room.
const STUCK_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Agenda {
    /// Blocks whose replicas or file have changed. They go first.
    changed: BlockSet,
    /// All of a datanode's or of the namespace's, after a change that may concern any of them.
    rescan: BlockSet,
    /// Those whose turn came in safe mode, and which were only counted.
    postponed: BlockSet,
    /// Those that had nowhere to go, and since when.
    stuck: BlockSet,
    stuck_since: Option<Instant>,
    /// Those that were stuck, and are due again.
    retried: BlockSet,
}

impl Agenda {
    pub fn add(&mut self, blocks: impl IntoIterator<Item = BlockId>) {
        self.changed.extend(blocks);
    }

    pub fn add_rescan(&mut self, blocks: &BlockSet) {
        self.rescan.add_all(blocks);
    }

    pub fn postpone(&mut self, block: BlockId) {
        self.postponed.insert(block);
    }

    pub fn mark_stuck(&mut self, block: BlockId, now: Instant) {
        self.stuck.insert(block);
        self.stuck_since.get_or_insert(now);
    }

    /// If an earlier retry is still under way, the stuck blocks wait for their time.
    pub fn retry_stuck(&mut self) {
        if self.retried.is_empty() {
            self.retried = std::mem::take(&mut self.stuck);
            self.stuck_since = None;
        }
    }

    pub fn retry_stuck_if_due(&mut self, now: Instant) {
        if self.stuck_since.is_some_and(|since| now.saturating_duration_since(since) >= STUCK_TIME)
        {
            self.retry_stuck();
        }
    }

    pub fn pop(&mut self, may_repair: bool) -> Option<BlockId> {
        self.changed
            .pop_first()
            .or_else(|| self.rescan.pop_first())
            .or_else(|| self.retried.pop_first())
            .or_else(|| if may_repair { self.postponed.pop_first() } else { None })
    }
}
