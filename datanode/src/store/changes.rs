//! One namenode's subscription to the changes of the catalog, from which its reports are made.

use std::sync::Arc;

use tokio::sync::Notify;
use verbline_protocol::{BlockId, FsResult, Replica};

use super::Store;
use super::claim::SharedCatalog;
use super::unreported::{Change, Unreported};

/// Gathers changes for as long as it lasts.
pub(crate) struct Changes {
    catalog: Arc<SharedCatalog>,
    key: u64,
    /// Signals that there may be something to report.
    pub added: Arc<Notify>,
}

/// The changes for one report.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ChangeBatch {
    /// As they are now.
    pub present: Vec<Replica>,
    /// Lost, deleted, or dealt with.
    pub removed: Vec<BlockId>,
    /// Whether no change is left for a later report.
    pub is_all: bool,
}

impl Store {
    pub fn watch_changes(&self) -> Changes {
        let unreported = Unreported::default();
        let added = Arc::clone(&unreported.added);
        let all = &mut self.catalog.lock().unreported;
        let key = all.last_key_value().map_or(0, |(last, _)| last + 1);
        all.insert(key, unreported);
        Changes { catalog: Arc::clone(&self.catalog), key, added }
    }
}

impl Changes {
    /// Has the next report say that no deletion of the block is pending, and what replica it has.
    pub fn note_dealt_with(&self, id: BlockId) {
        self.catalog.lock().unreported.entry(self.key).or_default().note(id, Change::Removed);
    }

    /// Has each replica that waits to be deleted reported now, and not only once its file is gone.
    pub fn note_pending_removals(&self) {
        let leaving = self.catalog.lock().claimed_and_unlisted();
        for id in leaving {
            self.note_dealt_with(id);
        }
    }

    /// Up to `limit` changes.
    pub fn take(&self, limit: usize) -> FsResult<ChangeBatch> {
        let mut catalog = self.catalog.lock();
        let unreported = catalog.unreported.entry(self.key).or_default();
        // A block may be told as both present and removed.
        let blocks = unreported.take(limit / 2)?;
        let mut batch = ChangeBatch { is_all: unreported.is_empty(), ..ChangeBatch::default() };
        for (id, change) in blocks {
            batch.present.extend(catalog.get(id).map(|entry| entry.replica));
            if change == Change::Removed {
                batch.removed.push(id);
            }
        }
        Ok(batch)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.catalog.lock().unreported.remove(&self.key);
    }
}
