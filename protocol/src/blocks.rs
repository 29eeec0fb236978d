//! A datanode's service, for clients and for the datanode before it in a chain.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, CallError, Context};

use crate::{BlockId, DatanodeAddress, ErrorKind, FsError, FsResult, Position, Stamp, checksum};

/// The most data in one packet or one read: one buffer of the bulk path.
pub const PACKET_SIZE: usize = 1 << 20;
/// Packets of one write that may be unacknowledged.
pub const PACKET_WINDOW: usize = 4;
/// What one write reserves at each datanode and on each connection.
pub const WINDOW_BYTES: usize =
    PACKET_WINDOW * (PACKET_SIZE + checksum::size_for(PACKET_SIZE) + 1024);
/// A datanode closes a write after this long without a packet, so an idle writer sends empty ones.
pub const WRITE_IDLE_LIMIT: Duration = Duration::from_secs(90);
/// The most replicas that a block can have.
pub const MAX_REPLICATION: u16 = 512;

/// How long to wait for the first of a chain of `length` datanodes. It shrinks down the chain,
/// so the node next to a stalled one gives up first, and names it.
pub fn chain_timeout(length: usize) -> Duration {
    Duration::from_secs(55 + 5 * length as u64)
}

/// Replicas.
#[verbline_rpc::service(name = "datanode")]
pub trait Blocks {
    /// Starts a replica here and down the chain. Each node reserves a whole window of packets or
    /// refuses at once with [`ErrorKind::RetryLater`], so chains that cross cannot deadlock.
    async fn open_write(&self, write: OpenWrite) -> Result<(), ChainError>;

    /// Returns once every node from here on has every byte up to the packet's end.
    async fn write_packet(&self, context: &Context, packet: Packet) -> Result<(), ChainError>;

    /// Ends an unfinished write here and down the chain. The replicas keep what they have.
    async fn abort_write(&self, block: BlockId, stamp: Stamp);

    /// Says that a replica has failed a reader's check. The datanode checks it again, soon, before
    /// it is condemned.
    async fn suspect(&self, block: BlockId, stamp: Stamp);

    /// Reads up to [`PACKET_SIZE`] bytes of a finished replica, from a chunk's start to a chunk's
    /// end or the replica's.
    async fn read(
        &self,
        block: BlockId,
        stamp: Stamp,
        offset: u64,
        length: u32,
    ) -> FsResult<Chunks>;
}

/// The start of a block's write.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenWrite {
    /// The block.
    pub block: BlockId,
    /// Its generation.
    pub stamp: Stamp,
    /// The most bytes that it may get.
    pub block_size: u64,
    /// Whether this copies a finished block of exactly `block_size` bytes. A copy replaces a bad
    /// replica once it is whole, and leaves nothing behind if it fails.
    pub is_copy: bool,
    /// From the namenode's grant.
    pub position: Position,
    /// The node that is called, then those after it.
    pub chain: Vec<DatanodeAddress>,
}

/// Bytes with their checksums.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Chunks {
    /// The bytes, from a chunk's start.
    pub data: Bulk,
    /// See [`checksum`].
    pub checksums: Bulk,
}

/// A stretch of a block. Packets may arrive in any order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packet {
    /// The block.
    pub block: BlockId,
    /// Its generation.
    pub stamp: Stamp,
    /// Where the bytes start.
    pub offset: u64,
    /// Whole chunks, except in the last packet.
    pub chunks: Chunks,
    /// Whether to make the bytes durable before acknowledging them.
    pub sync: bool,
    /// Whether the block ends here.
    pub last: bool,
}

/// A failure somewhere along a chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("datanode {}: {cause}", node.address)]
pub struct ChainError {
    /// The node that failed, or that could not be reached.
    pub node: DatanodeAddress,
    /// Why.
    pub cause: FsError,
}

impl ChainError {
    /// The failure of a call to `node`: its own word, or else that it is out of reach.
    pub fn from_call(node: &DatanodeAddress, error: CallError<Self>) -> Self {
        match error {
            CallError::Service(error) => error,
            other => Self { node: node.clone(), cause: ErrorKind::Unavailable.because(other) },
        }
    }
}

impl From<ChainError> for FsError {
    fn from(error: ChainError) -> Self {
        error.cause.kind().because(error)
    }
}
