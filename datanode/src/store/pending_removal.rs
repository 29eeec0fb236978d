//! A replica that has left the catalog, and whose file waits to be deleted.

use verbline_disk::DiskError;

use super::catalog::Entry;
use super::claim::Claim;
use super::data_folder::DataFolder;
use super::unreported::Change;

/// When this is dropped, the namenodes hear that the order is dealt with. If the file is still
/// there, the replica returns to the catalog, so that the namenode orders it deleted again.
pub(super) struct PendingRemoval {
    claim: Claim,
    entry: Entry,
    is_done: bool,
}

impl PendingRemoval {
    pub fn new(claim: Claim, entry: Entry) -> Self {
        debug_assert_eq!(claim.id, entry.replica.block.id, "the claim is of another block");
        Self { claim, entry, is_done: false }
    }

    /// Deletes the file. This blocks.
    pub fn carry_out(&mut self, folder: &DataFolder) -> Result<(), DiskError> {
        folder.remove(self.entry.name())?;
        self.is_done = true;
        Ok(())
    }
}

impl Drop for PendingRemoval {
    fn drop(&mut self) {
        let mut catalog = self.claim.catalog.lock();
        if !self.is_done {
            catalog.add_spare(self.entry);
        }
        catalog.note_change(self.claim.id, Change::Removed);
    }
}
