//! The finalised replicas of one volume that are kept open for their next readers.
//!
//! Such a replica changes only after its file is renamed or removed, and both have it forgotten here.
//! Closing a file may block, so each method may, and none closes one under the lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use verbline_protocol::{Block, BlockId};

use super::replica_view::ReplicaView;

#[derive(Default)]
pub(super) struct ReadCache(Mutex<State>);

#[derive(Default)]
struct State {
    views: BTreeMap<BlockId, Arc<ReplicaView>>,
    generation: Generation,
}

/// Counts what has been forgotten. A file that was opened before that may be the one that has gone.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Generation(u64);

impl ReadCache {
    /// The view of exactly this block, or else what to [keep](Self::keep) a new one under.
    pub fn find(&self, block: Block) -> Result<Arc<ReplicaView>, Generation> {
        let state = self.0.lock();
        let view = state.views.get(&block.id).filter(|view| view.block == block);
        view.cloned().ok_or(state.generation)
    }

    /// Past `capacity`, the block that was written first goes.
    pub fn keep(&self, view: &Arc<ReplicaView>, opened_in: Generation, capacity: usize) {
        let mut state = self.0.lock();
        if state.generation != opened_in {
            return;
        }
        let replaced = state.views.insert(view.block.id, Arc::clone(view));
        let evicted = if state.views.len() > capacity { state.views.pop_first() } else { None };
        drop(state);
        drop((replaced, evicted));
    }

    pub fn forget(&self, id: BlockId) {
        let mut state = self.0.lock();
        state.generation.0 += 1;
        let forgotten = state.views.remove(&id);
        drop(state);
        drop(forgotten);
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut self.0.lock().views);
        drop(all);
    }
}
