//! The blocks whose replicas have changed since one namenode last heard of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Notify;
use verbline_protocol::{BlockId, ErrorKind, FsResult};

/// A namenode that is further behind gets a full report instead.
const MOST_UNREPORTED: usize = if cfg!(test) { 100 } else { 1 << 20 };

/// What a report is to say of a block. A removal outranks an update.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    /// Its replica as it then is, if it has one.
    Updated,
    /// That it was lost or deleted, or that an order to delete it is dealt with. A replica that it
    /// still or again has is told too.
    Removed,
}

#[derive(Default)]
pub(super) struct Unreported {
    blocks: BTreeMap<BlockId, Change>,
    has_overflowed: bool,
    pub added: Arc<Notify>,
}

impl Unreported {
    pub fn note(&mut self, id: BlockId, change: Change) {
        if self.blocks.len() >= MOST_UNREPORTED {
            self.has_overflowed = true;
        } else {
            let noted = self.blocks.entry(id).or_insert(change);
            *noted = change.max(*noted);
        }
        self.added.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Up to `count` blocks. It fails once a change has been dropped, so that the datanode
    /// registers again and sends a full report.
    pub fn take(&mut self, count: usize) -> FsResult<Vec<(BlockId, Change)>> {
        if self.has_overflowed {
            return Err(ErrorKind::NotRegistered.because("it has fallen too far behind"));
        }
        Ok(std::iter::from_fn(|| self.blocks.pop_first()).take(count).collect())
    }
}
