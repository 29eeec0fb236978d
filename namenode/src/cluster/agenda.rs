//! The blocks that repair has yet to look at. A whole datanode's or file's are taken in as one list,
//! so that adding them does not hold the namespace for long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use verbline_protocol::{BlockId, DatanodeId, InodeId};

/// More blocks than this are kept as a list.
const MOST_SINGLY: usize = 1000;
/// How often blocks that had nowhere to go are tried again, since disks may have gained room.
const STUCK_TIME: Duration = Duration::from_secs(60);

/// Whose blocks a list has. A newer list of the same owner replaces the older, which bounds them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Datanode(DatanodeId),
    File(InodeId),
    Namespace,
}

#[derive(Default)]
pub(super) struct Agenda {
    single: BTreeSet<BlockId>,
    /// None is empty.
    lists: BTreeMap<Owner, Vec<BlockId>>,
    /// Those whose turn came in safe mode, and which were only counted.
    postponed: BTreeSet<BlockId>,
    /// Those that had nowhere to go, and since when.
    stuck: BTreeSet<BlockId>,
    stuck_since: Option<Instant>,
    /// Those that were stuck, and are due again.
    retried: BTreeSet<BlockId>,
}

impl Agenda {
    pub fn add(&mut self, blocks: impl IntoIterator<Item = BlockId>) {
        self.single.extend(blocks);
    }

    pub fn add_all_of(&mut self, owner: Owner, blocks: Vec<BlockId>) {
        if blocks.len() > MOST_SINGLY {
            self.lists.insert(owner, blocks);
        } else {
            self.add(blocks);
        }
    }

    pub fn postpone(&mut self, block: BlockId) {
        self.postponed.insert(block);
    }

    pub fn rest(&mut self, block: BlockId, now: Instant) {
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

    pub fn next(&mut self, may_repair: bool) -> Option<BlockId> {
        self.single
            .pop_first()
            .or_else(|| self.next_listed())
            .or_else(|| self.retried.pop_first())
            .or_else(|| if may_repair { self.postponed.pop_first() } else { None })
    }

    fn next_listed(&mut self) -> Option<BlockId> {
        let mut list = self.lists.first_entry()?;
        let block = list.get_mut().pop();
        if list.get().is_empty() {
            list.remove();
        }
        block
    }
}
