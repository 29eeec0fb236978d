//! A datanode's service, for clients and for the datanode before it in a pipeline.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, Context, Streaming};

use crate::checksum::{self, Prefix};
use crate::{
    Addressee, Block, BlockId, BlockToken, DatanodeAddress, Failure, FsError, FsResult,
    GenerationStamp, JournalPosition, Replica, RunId, Verdict,
};

/// The most data in one packet: one buffer of the bulk path.
pub const PACKET_SIZE: usize = 1 << 20;
/// The size of a message that has room for any packet.
pub const PACKET_MESSAGE_SIZE: usize = PACKET_SIZE + checksum::size_for(PACKET_SIZE) + 1024;
/// Packets of one write that may be unacknowledged.
pub const PACKET_WINDOW: usize = 4;
/// The most replicas that a block can have.
pub const MAX_REPLICATION: u16 = 512;
/// Keeps a file's length, and offsets in a replica's file, far from overflow.
pub const MAX_BLOCK_SIZE: u64 = 1 << 40;

/// Reads, writes and recovers replicas. A call whose [`Addressee`] is another datanode does
/// nothing, and fails with [`WrongDatanode`](crate::ErrorKind::WrongDatanode).
///
/// A user who holds no secret needs a [`BlockToken`] where a method takes one, and can call nothing
/// else.
#[verbline_rpc::service(name = "datanode", failure = "crate::is_failure")]
pub trait Blocks {
    /// Says which process answers at this address.
    async fn identify(&self, context: &Context) -> FsResult<RunId>;

    /// Starts or resumes a replica here and down the pipeline, ending any write of it with an older
    /// stamp. A busy node refuses at once, with [`RetryLater`](crate::ErrorKind::RetryLater).
    ///
    /// The reply does not wait for the other nodes. If it did, pipelines that cross could each hold
    /// the room for a call that the next one needs.
    ///
    /// The write ends with its last packet, its first failure, or the end of `packets`. The
    /// replicas of an unfinished write keep what they have.
    async fn write(
        &self,
        context: &Context,
        write: OpenWrite,
        packets: Streaming<Packet>,
    ) -> Result<Streaming<WriteEvent>, PipelineError>;

    /// Says that a replica has failed a reader's check. The datanode checks it again, soon, before
    /// it reports the replica as corrupt.
    async fn suspect(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()>;

    /// Reads `bytes`, from a chunk's start, of a replica with this stamp or a later one. They are
    /// cut as by [`packets_of`], and go on to the end of their last chunk, or of the replica.
    async fn read(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<OpenedRead>;

    /// The MD5 of the checksums of a replica's first `block.length` bytes, as HDFS computes it.
    async fn digest(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: Block,
    ) -> FsResult<[u8; 16]>;

    /// The replica, with the length that readers may see. `None` says that the block's write never
    /// came here; a replica from before this stamp, or one that may have been lost, is an error.
    async fn visible_replica(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<Option<Replica>>;

    /// Makes a finished replica durable.
    async fn sync_replica(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()>;

    /// The first step of a lease's recovery: ends any write with a stamp before `recovery`, waits
    /// for its I/O, and then answers as [`Self::visible_replica`].
    async fn stop_write(
        &self,
        context: &Context,
        to: Addressee,
        block: BlockId,
        recovery: GenerationStamp,
    ) -> FsResult<Option<Replica>>;

    /// The second step of a lease's recovery: gives a replica with at least the `committed` stamp
    /// the stamp and length of `block`, and finalises it durably.
    async fn finish_replica(
        &self,
        context: &Context,
        to: Addressee,
        block: Block,
        committed: GenerationStamp,
        position: JournalPosition,
    ) -> FsResult<()>;
}

/// What a write starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteKind {
    /// Nothing.
    New,
    /// Nothing, and it copies a finished block of exactly the block size. A copy replaces a bad
    /// replica once it is whole, and leaves nothing behind if it fails.
    Copy,
    /// An existing replica, which takes the write's stamp.
    Resume {
        /// The oldest stamp that the replica may have.
        committed: GenerationStamp,
        /// The bytes that it must have.
        length: u64,
    },
}

/// The start of a block's write.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenWrite {
    /// The block.
    pub block: BlockId,
    /// The generation stamp that its replicas take.
    pub stamp: GenerationStamp,
    /// The most bytes that it may get.
    pub block_size: u64,
    /// What it starts from.
    pub kind: WriteKind,
    /// From the namenode's [`Grant`](crate::Grant).
    pub position: JournalPosition,
    /// How long to wait for the last node; those before it get a little longer each.
    pub timeout: Duration,
    /// The node that is called, then those after it.
    pub pipeline: Vec<DatanodeAddress>,
    /// From the namenode's grant.
    pub token: Option<BlockToken>,
}

/// What a pipeline tells its writer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WriteEvent {
    /// Every node is ready. This comes first, and once.
    Opened(OpenedWrite),
    /// Every node has one more packet.
    Acknowledged,
    /// The write has failed. This comes last, and may come without [`Self::Opened`].
    Failed(PipelineError),
}

/// A pipeline that is ready for packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenedWrite {
    /// What its first node has of the block.
    pub stored: Prefix,
    /// Whether every node will sync its replica before it acknowledges the last packet.
    pub syncs_at_end: bool,
}

/// Bytes with their checksums.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Chunks {
    /// The bytes.
    pub data: Bulk,
    /// See [`checksum`].
    pub checksums: Bulk,
}

/// The packets of a read. The first is part of the reply, so a short read needs no stream.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenedRead {
    /// The first packet.
    pub first: Chunks,
    /// Any others.
    pub rest: Option<Streaming<FsResult<Chunks>>>,
}

/// Cuts a range of a block at each multiple of [`PACKET_SIZE`].
pub fn packets_of(mut bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> + Send {
    std::iter::from_fn(move || {
        let start = bytes.start;
        let room = PACKET_SIZE as u64 - start % PACKET_SIZE as u64;
        bytes.start = start.saturating_add(room).min(bytes.end);
        (start < bytes.start).then_some(start..bytes.start)
    })
}

/// The answer to a packet: every node from here on has every byte up to its end, or the write has
/// failed.
pub type Acknowledgement = Result<(), PipelineError>;

/// The next bytes of a block that is being written. After a recovery, it may repeat bytes that a
/// replica has already.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packet {
    /// The block up to the packet's first byte.
    pub after: Prefix,
    /// The bytes, which may start and end anywhere in a chunk.
    pub chunks: Chunks,
    /// Whether to make the bytes durable before acknowledging them.
    pub sync: bool,
    /// Whether the block ends here.
    pub last: bool,
}

/// A failure somewhere along a pipeline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("datanode {}: {cause}", node.address)]
pub struct PipelineError {
    /// The node that failed, or that could not be reached.
    pub node: DatanodeAddress,
    /// What the failure says about it.
    pub verdict: Verdict,
    /// Why.
    pub cause: FsError,
}

impl PipelineError {
    /// A failure of `node`, or of a call to it.
    pub fn new(node: &DatanodeAddress, failure: impl Into<Failure>) -> Self {
        let Failure { verdict, cause } = failure.into();
        Self { node: node.clone(), verdict, cause }
    }
}

impl AsRef<FsError> for PipelineError {
    fn as_ref(&self) -> &FsError {
        &self.cause
    }
}

impl From<PipelineError> for FsError {
    fn from(error: PipelineError) -> Self {
        error.cause.kind().because(error)
    }
}
