//! The right to change a block's files. It stands in for a lock, which a hung disk would keep.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use verbline_protocol::{BlockId, ErrorKind, FsError, FsResult};

use super::catalog::{Catalog, Entry};
use super::unreported::Change;

/// The catalog, as all threads share it. Its lock is never held over a disk call.
#[derive(Default)]
pub(super) struct SharedCatalog {
    catalog: Mutex<Catalog>,
}

pub(super) fn being_changed(id: BlockId) -> FsError {
    ErrorKind::RetryLater.because(format_args!("its replica of {id} is being changed"))
}

impl SharedCatalog {
    pub fn lock(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock()
    }

    /// Fails at once if the block is claimed. Also returns its listed replica, which only the
    /// claim's holder can now change.
    pub fn claim(self: &Arc<Self>, id: BlockId) -> FsResult<(Claim, Option<Entry>)> {
        let mut catalog = self.lock();
        if !catalog.claim(id) {
            return Err(being_changed(id));
        }
        Ok((Claim { catalog: Arc::clone(self), id }, catalog.get(id)))
    }

    /// Has the namenode hear of the block.
    pub fn note_change(&self, id: BlockId, change: Change) {
        self.lock().note_change(id, change);
    }
}

/// The sole right to change one block's files. When it ends, the namenode hears of the block.
pub(super) struct Claim {
    pub catalog: Arc<SharedCatalog>,
    pub id: BlockId,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let growing = self.catalog.lock().release(self.id);
        drop(growing);
    }
}
