//! A queue of work with at most one item for each block, taken in the order of the blocks' ids.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;
use verbline_protocol::BlockId;

pub(crate) struct BlockQueue<T> {
    items: Mutex<BTreeMap<BlockId, T>>,
    added: Notify,
}

impl<T> Default for BlockQueue<T> {
    fn default() -> Self {
        Self { items: Mutex::default(), added: Notify::new() }
    }
}

impl<T> BlockQueue<T> {
    pub fn len(&self) -> usize {
        self.items.lock().len()
    }

    /// It replaces an earlier item of that block.
    pub fn add(&self, block: BlockId, item: T) {
        self.items.lock().insert(block, item);
        self.added.notify_one();
    }

    /// For one taker only.
    pub async fn next(&self) -> (BlockId, T) {
        loop {
            if let Some(first) = self.items.lock().pop_first() {
                return first;
            }
            self.added.notified().await;
        }
    }
}
