//! What the namenode tells of files and blocks.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Block, BlockToken, DatanodeAddress};

/// A file or a directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileStatus {
    /// Stable across renames, and never used again.
    pub inode: u64,
    /// Its own name; empty for the root.
    pub name: String,
    /// Whether it is a directory.
    pub is_directory: bool,
    /// A directory's number of entries.
    pub entries: u64,
    /// A file's bytes. While it is being written, those up to the last finished block or `hsync`.
    pub length: u64,
    /// A file's replicas of each block.
    pub replication: u16,
    /// A file's block size.
    pub block_size: u64,
    /// Whether a writer has the file open.
    pub is_being_written: bool,
    /// The user who owns it.
    pub owner: String,
    /// Its group, which it took from its parent.
    pub group: String,
    /// Permission bits, with the sticky bit.
    pub mode: u16,
    /// When it last changed, in milliseconds since 1970.
    pub modified_ms: u64,
    /// When a file was last opened for reading, likewise, to within
    /// `dfs.namenode.accesstime.precision`.
    pub accessed_ms: u64,
}

impl FileStatus {
    /// [`Self::modified_ms`], as a time.
    pub fn modified(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.modified_ms)
    }

    /// [`Self::accessed_ms`], as a time.
    pub fn accessed(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.accessed_ms)
    }

    /// Its kind and mode as `ls` shows them, such as `drwxr-xr-x`.
    pub fn permissions(&self) -> String {
        let kind = if self.is_directory { 'd' } else { '-' };
        let is_sticky = self.mode & 0o1000 != 0;
        let bits = "rwxrwxrwx".chars().zip((0..9).rev()).map(|(letter, bit)| {
            let is_set = self.mode >> bit & 1 == 1;
            let shows_sticky_bit = bit == 0 && is_sticky;
            match (is_set, shows_sticky_bit) {
                (true, true) => 't',
                (false, true) => 'T',
                (true, false) => letter,
                (false, false) => '-',
            }
        });
        std::iter::once(kind).chain(bits).collect()
    }
}

/// The namenode's own settings, where they concern its clients.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerDefaults {
    /// Its `dfs.blocksize`.
    pub block_size: u64,
    /// Its `dfs.replication`.
    pub replication: u16,
    /// Its `fs.trash.interval`. Unless this is zero, users expect that what they delete can be
    /// brought back.
    pub trash_interval: Duration,
}

/// Part of a long list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Page<T> {
    /// In the list's order.
    pub items: Vec<T>,
    /// Whether more follow.
    pub has_more: bool,
}

/// The totals of a file, or of a directory and all below it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// With the directory itself.
    pub directories: u64,
    /// Files.
    pub files: u64,
    /// The sum of their lengths.
    pub bytes: u64,
    /// The same, with each file counted once for each replica that it should have.
    pub replicated_bytes: u64,
}

/// A block, and who has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocatedBlock {
    /// The block.
    pub block: Block,
    /// Where it starts in its file.
    pub offset: u64,
    /// Whether it is being written, so that its datanodes may have more than its length.
    pub is_being_written: bool,
    /// Those with a good replica, best first; or the pipeline of a block that is being written.
    pub holders: Vec<DatanodeAddress>,
    /// Those that had a good replica, but are dead.
    pub dead: Vec<DatanodeAddress>,
    /// Those whose replica has failed its checksums somewhere.
    pub corrupt: Vec<DatanodeAddress>,
    /// While it is being written: how many members of its pipeline have no known address.
    pub unregistered: usize,
    /// What lets the caller read it. A holder of the secret needs none.
    pub token: Option<BlockToken>,
}

impl LocatedBlock {
    /// Where it ends in its file.
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.block.length)
    }

    /// Every datanode that is worth asking for the block, best first.
    pub fn sources(&self) -> impl Iterator<Item = &DatanodeAddress> {
        self.holders.iter().chain(&self.corrupt).chain(&self.dead)
    }
}
