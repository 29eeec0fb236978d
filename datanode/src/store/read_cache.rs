//! The finalised replicas of one volume that are kept open for their next readers.
//!
//! Such a replica changes only after its file is renamed or removed, and both have it forgotten
//! here. Closing a file may block, so each method may, and none closes one under the lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use verbline_protocol::{Block, BlockId};

use super::replica_view::ReplicaView;

#[derive(Default)]
pub(super) struct ReadCache(Mutex<CachedViews>);

#[derive(Default)]
struct CachedViews {
    views: BTreeMap<BlockId, Arc<ReplicaView>>,
    version: CacheVersion,
}

/// Counts the replicas that have been forgotten. A file that was opened under an earlier count may
/// be one of them, and is not kept.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct CacheVersion(u64);

impl ReadCache {
    /// The view of exactly this block, or else the version to [keep](Self::keep) a new one under.
    pub fn find(&self, block: Block) -> Result<Arc<ReplicaView>, CacheVersion> {
        let cached = self.0.lock();
        let view = cached.views.get(&block.id).filter(|view| view.block == block);
        view.cloned().ok_or(cached.version)
    }

    /// Past `capacity`, the block that was written first goes.
    pub fn keep(&self, view: &Arc<ReplicaView>, opened_in: CacheVersion, capacity: usize) {
        let mut cached = self.0.lock();
        if cached.version != opened_in {
            return;
        }
        let replaced = cached.views.insert(view.block.id, Arc::clone(view));
        let evicted = if cached.views.len() > capacity { cached.views.pop_first() } else { None };
        drop(cached);
        drop((replaced, evicted));
    }

    pub fn forget(&self, id: BlockId) {
        let mut cached = self.0.lock();
        cached.version.0 += 1;
        let forgotten = cached.views.remove(&id);
        drop(cached);
        drop(forgotten);
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut self.0.lock().views);
        drop(all);
    }
}
