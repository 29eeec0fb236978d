//! The namenode's service for clients.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use verbline_rpc::Context;

use crate::{
    Block, BlockId, BlockToken, DatanodeAddress, DatanodeId, FileStatus, FsPath, FsResult, InodeId,
    JournalPosition, LocatedBlock, Page, RequestId, ServerDefaults, StatedUser, Summary,
};

/// How many blocks a reader locates at once, as in HDFS.
pub const NEARBY_BLOCKS: u16 = 10;

/// The namespace. No reply shows a change that is not yet on disk, and every method may be
/// called again after a lost reply.
#[verbline_rpc::service(name = "namenode", failure = "crate::is_failure")]
pub trait Files {
    /// The namenode's settings for its clients.
    async fn server_defaults(&self) -> FsResult<ServerDefaults>;

    /// Describes one file or directory.
    #[rpc(inline)]
    async fn status(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<FileStatus>;

    /// One page of a directory's entries, by name, starting after `after`.
    async fn list(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        after: String,
    ) -> FsResult<Page<FileStatus>>;

    /// As [`Self::list`], wherever the directory now is and however long its path.
    async fn list_inode(
        &self,
        context: &Context,
        stated_user: StatedUser,
        directory: InodeId,
        after: String,
    ) -> FsResult<Page<FileStatus>>;

    /// Adds up a file, or a directory and all below it.
    async fn summarize(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<Summary>;

    /// Succeeds if the user has all of `rights` to it: 4 to read, 2 to write and 1 to execute.
    async fn check_access(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        rights: u8,
    ) -> FsResult<()>;

    /// Makes a directory. With `parents`, it makes those too, and an existing one is no error.
    async fn make_directory(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()>;

    /// Moves a file or directory atomically. With `overwrite`, a file may replace a file, and a
    /// directory an empty directory.
    async fn rename(
        &self,
        context: &Context,
        change: Change,
        from: FsPath,
        to: FsPath,
        overwrite: bool,
    ) -> FsResult<()>;

    /// Deletes a file, or a directory that is empty unless `recursive`.
    async fn delete(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        recursive: bool,
    ) -> FsResult<()>;

    /// Deletes a file wherever it now is, and never another that has taken its name.
    async fn delete_inode(&self, context: &Context, change: Change, file: InodeId) -> FsResult<()>;

    /// Moves the blocks of the `sources` to the end of `target`, and deletes them, all at once.
    /// None may be open.
    async fn concat(
        &self,
        context: &Context,
        change: Change,
        target: FsPath,
        sources: Vec<FsPath>,
    ) -> FsResult<()>;

    /// Changes what `attributes` names, all or nothing.
    async fn set_attributes(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        attributes: Attributes,
    ) -> FsResult<()>;

    /// Makes an empty file, open for writing by `file.holder`.
    async fn create(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        file: NewFile,
    ) -> FsResult<OpenedFile>;

    /// Opens a closed file for writing by `holder`, and describes it and its last block.
    async fn append(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        holder: String,
    ) -> FsResult<(OpenedFile, FileStatus, Option<Block>)>;

    /// Says that the writer is alive, and checks that the file is still its own. Returns the block
    /// being written if that is short of replicas, and should end so that it can be repaired.
    async fn renew_lease(&self, context: &Context, lease: UserLease) -> FsResult<Option<BlockId>>;

    /// Takes a file from its writer and closes it. Until that is done, the error is
    /// [`RetryLater`](crate::ErrorKind::RetryLater), and says what is in the way.
    /// With `force`, a superuser accepts the loss of what only absent datanodes have.
    async fn recover_lease(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        force: bool,
    ) -> FsResult<()>;

    /// Makes the `last` block writable again, unless it is full or short of live replicas. The
    /// writer then goes on as after a failed pipeline, with [`Self::issue_stamp`].
    async fn reopen_block(
        &self,
        context: &Context,
        lease: UserLease,
        last: Block,
    ) -> FsResult<Option<Grant>>;

    /// The first step of a pipeline's recovery: returns the block being written with a new
    /// generation stamp, and the present addresses of its datanodes.
    async fn issue_stamp(
        &self,
        context: &Context,
        lease: UserLease,
        block: BlockId,
    ) -> FsResult<Grant>;

    /// Records that the replicas on `pipeline` have taken `block`'s stamp. All others are now
    /// stale.
    async fn commit_pipeline(
        &self,
        context: &Context,
        lease: UserLease,
        block: Block,
        pipeline: Vec<DatanodeId>,
    ) -> FsResult<()>;

    /// Records that the pipeline has synced this much of the block being written.
    async fn commit_length(
        &self,
        context: &Context,
        lease: UserLease,
        block: Block,
    ) -> FsResult<()>;

    /// Fixes the length of the `previous` block, once datanodes have reported enough replicas of
    /// it, and places the next.
    async fn add_block(
        &self,
        context: &Context,
        lease: UserLease,
        previous: Option<Block>,
        excluded: Vec<DatanodeId>,
    ) -> FsResult<Grant>;

    /// Fixes the length of the `last` block as [`Self::add_block`] does, but begins no other.
    async fn end_block(&self, context: &Context, lease: UserLease, last: Block) -> FsResult<()>;

    /// Drops a last block whose pipeline could not be opened.
    async fn abandon_block(
        &self,
        context: &Context,
        lease: UserLease,
        block: BlockId,
    ) -> FsResult<()>;

    /// Fixes the length of the `last` block and closes the file, once datanodes have reported
    /// enough replicas of that block.
    async fn complete(
        &self,
        context: &Context,
        lease: UserLease,
        last: Option<Block>,
    ) -> FsResult<()>;

    /// Describes a file, with its first [`NEARBY_BLOCKS`] and any that is being written. This moves
    /// its access time.
    async fn open(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)>;

    /// Up to `count` of a file's blocks, from the one that has the byte at `offset`. A block that
    /// is being written counts as endless.
    async fn locate(
        &self,
        context: &Context,
        stated_user: StatedUser,
        file: InodeId,
        offset: u64,
        count: u16,
    ) -> FsResult<Page<LocatedBlock>>;
}

/// Who makes a change, and which of their changes it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// The user, who owns whatever the change makes.
    pub stated_user: StatedUser,
    /// The same for each retry of this change.
    pub request: RequestId,
}

/// What a new file is to be like.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewFile {
    /// A string of the client's choice that stands for this writer. Others are shown only what
    /// comes before a `#`.
    pub holder: String,
    /// Permission bits.
    pub mode: u16,
    /// Replicas of each block.
    pub replication: u16,
    /// The most bytes in a block.
    pub block_size: u64,
    /// Whether to replace a file of the same name, even one that is being written.
    pub overwrite: bool,
    /// Whether to make missing parents.
    pub parents: bool,
}

/// New values for a file or directory; `None` leaves one as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// Only the superuser gives a file away.
    pub owner: Option<String>,
    /// The owner may pick one of their own groups.
    pub group: Option<String>,
    /// Permission bits, with the sticky bit.
    pub mode: Option<u16>,
    /// In milliseconds since 1970.
    pub modified_ms: Option<u64>,
    /// Likewise.
    pub accessed_ms: Option<u64>,
    /// Of a file only. The datanodes follow in their own time.
    pub replication: Option<u16>,
}

/// A file that has been opened for writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenedFile {
    /// The file.
    pub file: InodeId,
    /// After this long without a renewal, another writer may have it.
    pub lease_time: Duration,
}

/// A writer's exclusive right to a file. It names the inode, so it survives a rename.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    /// The file.
    pub file: InodeId,
    /// As given at its creation.
    pub holder: String,
}

/// A lease, and the user who opened its file. It is of no use to any other.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UserLease {
    /// The user.
    pub stated_user: StatedUser,
    /// The lease.
    pub lease: Lease,
}

/// The namenode's permission to write one block, with the datanodes to use.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    /// The block, with the length that the namenode knows of.
    pub block: Block,
    /// The datanodes to write it through, in order. A new block with none must be abandoned.
    pub pipeline: Vec<DatanodeAddress>,
    /// The fewest datanodes with which the write may go on.
    pub min_replicas: u16,
    /// Whether the cluster has one datanode, on loopback, so that a short pipeline needs no
    /// warning.
    pub is_one_host: bool,
    /// A position up to which the journal is durable, and includes the block.
    pub position: JournalPosition,
    /// What lets the caller write it. A holder of the secret needs none.
    pub token: Option<BlockToken>,
}
