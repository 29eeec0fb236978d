//! Operations by [`FileStatus::inode`](crate::FileStatus::inode), for Verbline's own tools. They
//! follow a file through renames, and reach one whose path renames have made too long to name.

use std::ops::Range;

use verbline_protocol::InodeId;

use crate::entries::Directory;
use crate::{BlockLocation, Client, Entries, FileStatus, Result};

impl Client {
    /// As [`Self::list`].
    #[doc(hidden)]
    pub fn list_inode(&self, directory: u64) -> Entries {
        Entries::new(self.clone(), Directory::Inode(InodeId(directory)))
    }

    /// As [`Self::blocks_in`].
    #[doc(hidden)]
    pub async fn blocks_of(
        &self,
        file: &FileStatus,
        bytes: Range<u64>,
    ) -> Result<Vec<BlockLocation>> {
        let blocks = self.0.locate_all(file, bytes).await?;
        Ok(blocks.into_iter().map(BlockLocation::new).collect())
    }

    /// As [`Self::remove`], for a file.
    #[doc(hidden)]
    pub async fn remove_inode(&self, file: u64) -> Result<()> {
        let context = &self.0;
        let change = &context.new_change();
        context
            .ask_to_change(|leader| async move {
                leader.files.delete_inode(change.clone(), InodeId(file)).await
            })
            .await
    }
}
