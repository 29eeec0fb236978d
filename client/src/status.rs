//! What is known of files and blocks. These types are apart from the wire's, which are frozen, so
//! that they can gain fields.

use std::time::{Duration, SystemTime};

use verbline_protocol as wire;

/// A file or a directory.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// Its access time, likewise: that of its creation unless it is set. Reading does not change it.
    pub accessed_ms: u64,
}

impl FileStatus {
    pub(crate) fn new(status: wire::FileStatus) -> Self {
        Self {
            inode: status.inode.0,
            name: status.name,
            is_directory: status.is_directory,
            entries: status.entries,
            length: status.length,
            replication: status.replication,
            block_size: status.block_size,
            is_being_written: status.is_being_written,
            owner: status.owner,
            group: status.group,
            mode: status.mode,
            modified_ms: status.modified_ms,
            accessed_ms: status.accessed_ms,
        }
    }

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
        wire::permissions(self.is_directory, self.mode)
    }
}

/// The totals of a file, or of a directory and all below it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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

impl Summary {
    pub(crate) fn new(
        wire::Summary { directories, files, bytes, replicated_bytes }: wire::Summary,
    ) -> Self {
        Self { directories, files, bytes, replicated_bytes }
    }
}

/// One block of a file, and the datanodes that have it, each as `host:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockLocation {
    /// As in logs and in the names of replicas, which start with `blk_ID_STAMP`.
    pub id: u64,
    /// Its generation, which an append or a recovery raises.
    pub stamp: u64,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its own length, which may be under the file's block size anywhere in the file.
    pub length: u64,
    /// Whether it is being written, so that its datanodes may have more than its length.
    pub is_being_written: bool,
    /// Those with a good replica, best first; or the chain of a block that is being written.
    pub holders: Vec<String>,
    /// Those that had a good replica, but are dead.
    pub dead: Vec<String>,
    /// Those whose replica has failed its checksums somewhere.
    pub corrupt: Vec<String>,
}

impl BlockLocation {
    pub(crate) fn of_file(blocks: Vec<wire::LocatedBlock>) -> Vec<Self> {
        let addresses = |nodes: Vec<wire::DatanodeAddress>| {
            nodes.into_iter().map(|node| node.address).collect()
        };
        let mut end = 0_u64;
        let place = |wire::LocatedBlock { block, is_being_written, holders, dead, corrupt }| {
            let offset = end;
            end = end.saturating_add(block.length);
            Self {
                id: block.id.0,
                stamp: block.stamp.0,
                offset,
                length: block.length,
                is_being_written,
                holders: addresses(holders),
                dead: addresses(dead),
                corrupt: addresses(corrupt),
            }
        };
        blocks.into_iter().map(place).collect()
    }
}
