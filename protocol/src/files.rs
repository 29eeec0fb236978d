//! The namenode's service for clients.

use serde::{Deserialize, Serialize};
use verbline_rpc::Context;

use crate::{
    Block, BlockId, DatanodeAddress, DatanodeId, FsPath, FsResult, InodeId, Position, RequestId,
};

/// The namespace. No reply shows a change that is not yet on disk, and every method may be
/// called again after a lost reply.
#[verbline_rpc::service(name = "namenode")]
pub trait Files {
    /// Describes one file or directory.
    async fn status(&self, user: String, path: FsPath) -> FsResult<FileStatus>;

    /// One page of a directory's entries, by name, starting after `after`.
    async fn list(&self, user: String, path: FsPath, after: String) -> FsResult<Listing>;

    /// Makes a directory. With `parents`, it makes those too, and an existing one is no error.
    async fn make_directory(
        &self,
        change: Change,
        path: FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()>;

    /// Moves a file or directory atomically. With `overwrite`, a file may replace a file, and a
    /// directory an empty directory.
    async fn rename(
        &self,
        change: Change,
        from: FsPath,
        to: FsPath,
        overwrite: bool,
    ) -> FsResult<()>;

    /// Deletes a file, or a directory that is empty unless `recursive`.
    async fn delete(&self, change: Change, path: FsPath, recursive: bool) -> FsResult<()>;

    /// Changes how many replicas a file's blocks should have. The datanodes follow in their own time.
    async fn set_replication(&self, change: Change, path: FsPath, replication: u16)
    -> FsResult<()>;

    /// Makes an empty file, open for writing by `file.holder`.
    async fn create(&self, change: Change, path: FsPath, file: NewFile) -> FsResult<InodeId>;

    /// Fixes the length of the `previous` block, and places the next.
    async fn add_block(
        &self,
        context: &Context,
        lease: Lease,
        previous: Option<Block>,
        excluded: Vec<DatanodeId>,
    ) -> FsResult<Grant>;

    /// Drops a last block whose chain could not be opened.
    async fn abandon_block(&self, lease: Lease, block: BlockId) -> FsResult<()>;

    /// Fixes the length of the `last` block and closes the file, once datanodes have reported
    /// enough replicas of every block.
    async fn complete(&self, lease: Lease, last: Option<Block>) -> FsResult<()>;

    /// Describes a file, with the first page of its blocks.
    async fn open(
        &self,
        context: &Context,
        user: String,
        path: FsPath,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)>;

    /// One page of a file's blocks, from the one at `first`.
    async fn locate(
        &self,
        context: &Context,
        user: String,
        file: InodeId,
        first: u64,
    ) -> FsResult<Vec<LocatedBlock>>;
}

/// Who makes a change, and which of their changes it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// The owner of whatever the change makes.
    pub user: String,
    /// The same for each retry.
    pub request: RequestId,
}

/// What a new file is to be like.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewFile {
    /// A string of the client's choice that stands for this writer.
    pub holder: String,
    /// Permission bits.
    pub mode: u16,
    /// Replicas of each block.
    pub replication: u16,
    /// The most bytes in a block.
    pub block_size: u64,
    /// Whether to replace a closed file of the same name.
    pub overwrite: bool,
    /// Whether to make missing parents.
    pub parents: bool,
}

/// A writer's claim on a file. It names the inode, so it survives a rename.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    /// The file.
    pub file: InodeId,
    /// As given at its creation.
    pub holder: String,
}

/// Leave to write a new block.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    /// The block, with length 0.
    pub block: Block,
    /// The datanodes to write it through, in order.
    pub chain: Vec<DatanodeAddress>,
    /// A durable position of the journal that has the block.
    pub position: Position,
}

/// A finished block, and who has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocatedBlock {
    /// The block.
    pub block: Block,
    /// Those with a good replica, best first.
    pub holders: Vec<DatanodeAddress>,
    /// Those that had a good replica, but are dead.
    pub dead: Vec<DatanodeAddress>,
    /// Those whose replica has failed its checksums somewhere.
    pub corrupt: Vec<DatanodeAddress>,
}

impl LocatedBlock {
    /// Every datanode that is worth asking for the block, best first.
    pub fn sources(&self) -> impl Iterator<Item = &DatanodeAddress> {
        self.holders.iter().chain(&self.corrupt).chain(&self.dead)
    }
}

/// A file or a directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStatus {
    /// Stable across renames.
    pub inode: InodeId,
    /// Its own name; empty for the root.
    pub name: String,
    /// Whether it is a directory.
    pub is_directory: bool,
    /// The bytes in a file's finished blocks.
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
    /// When a file was created, likewise; reading does not change it.
    pub accessed_ms: u64,
}

/// A page of a directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    /// Sorted by name.
    pub entries: Vec<FileStatus>,
    /// Whether entries follow.
    pub has_more: bool,
}
