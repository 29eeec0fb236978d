//! Operations by [`FileStatus::inode`](crate::FileStatus::inode), for Verbline's own tools. They
//! follow a file through renames, and reach one whose path renames have made too long to name.

use verbline_protocol::InodeId;

use crate::entries::Directory;
use crate::{BlockLocation, Client, Entries, Result};

impl Client {
    /// As [`Self::list`].
    #[doc(hidden)]
    pub fn list_inode(&self, directory: u64) -> Entries {
        Entries::new(self.clone(), Directory::Inode(InodeId(directory)))
    }

    /// As [`Self::blocks`].
    #[doc(hidden)]
    pub async fn blocks_of_inode(&self, file: u64) -> Result<Vec<BlockLocation>> {
        let first_page = self.0.locate(InodeId(file), 0).await?;
        self.0.locate_rest(InodeId(file), first_page).await.map(BlockLocation::of_file)
    }

    /// As [`Self::remove`], for a file.
    #[doc(hidden)]
    pub async fn remove_inode(&self, file: u64) -> Result<()> {
        let shared = &self.0;
        let change = shared.change();
        shared
            .patience()
            .for_change()
            .call(&[], || shared.files.delete_inode(change.clone(), InodeId(file)))
            .await
    }
}
