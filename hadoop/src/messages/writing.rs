//! The arguments and results of a writer's calls. If `file_id` is absent or 0, the path names the
//! file.

use prost::Message;

use super::{Block, Datanode, DatanodeId, FileStatus, LocatedBlock, Permission};

#[derive(Clone, PartialEq, Message)]
pub struct Create {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(message, required, tag = 2)]
    pub permission: Permission,
    #[prost(string, required, tag = 3)]
    pub client: String,
    #[prost(uint32, required, tag = 4)]
    pub flags: u32,
    #[prost(bool, required, tag = 5)]
    pub parents: bool,
    #[prost(uint32, required, tag = 6)]
    pub replication: u32,
    #[prost(uint64, required, tag = 7)]
    pub block_size: u64,
    #[prost(string, optional, tag = 10)]
    pub erasure_coding: Option<String>,
    #[prost(string, optional, tag = 11)]
    pub storage_policy: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Append {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(string, required, tag = 2)]
    pub client: String,
}

/// It leaves out the last block, so the client begins a new one.
#[derive(Clone, PartialEq, Message)]
pub struct AppendReply {
    #[prost(message, optional, tag = 2)]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AddBlock {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(string, required, tag = 2)]
    pub client: String,
    #[prost(message, optional, tag = 3)]
    pub previous: Option<Block>,
    #[prost(message, repeated, tag = 4)]
    pub excluded: Vec<Datanode>,
    #[prost(uint64, optional, tag = 5)]
    pub file_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockReply {
    #[prost(message, required, tag = 1)]
    pub block: LocatedBlock,
}

#[derive(Clone, PartialEq, Message)]
pub struct AbandonBlock {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(string, required, tag = 2)]
    pub path: String,
    #[prost(string, required, tag = 3)]
    pub client: String,
    #[prost(uint64, optional, tag = 4)]
    pub file_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Complete {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(string, required, tag = 2)]
    pub client: String,
    #[prost(message, optional, tag = 3)]
    pub last: Option<Block>,
    #[prost(uint64, optional, tag = 4)]
    pub file_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fsync {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(string, required, tag = 2)]
    pub client: String,
    #[prost(sint64, optional, tag = 3)]
    pub last_block_length: Option<i64>,
    #[prost(uint64, optional, tag = 4)]
    pub file_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RenewLease {
    #[prost(string, required, tag = 1)]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetAdditionalDatanode {
    #[prost(message, required, tag = 2)]
    pub block: Block,
    #[prost(message, repeated, tag = 3)]
    pub survivors: Vec<Datanode>,
    #[prost(string, required, tag = 6)]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdateBlockForPipeline {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(string, required, tag = 2)]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdatePipeline {
    #[prost(string, required, tag = 1)]
    pub client: String,
    #[prost(message, required, tag = 3)]
    pub block: Block,
    #[prost(message, repeated, tag = 4)]
    pub pipeline: Vec<DatanodeId>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReportBadBlocks {
    #[prost(message, repeated, tag = 1)]
    pub blocks: Vec<LocatedBlock>,
}
