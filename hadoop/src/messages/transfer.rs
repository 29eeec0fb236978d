//! The messages between a client and a datanode.

use prost::Message;

use super::{Block, Datanode, Token};

#[derive(Clone, PartialEq, Message)]
pub struct BlockHeader {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(message, required, tag = 2)]
    pub token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub struct ClientHeader {
    #[prost(message, required, tag = 1)]
    pub base: BlockHeader,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadBlock {
    #[prost(message, required, tag = 1)]
    pub header: ClientHeader,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct WriteBlock {
    #[prost(message, required, tag = 1)]
    pub header: ClientHeader,
    #[prost(message, repeated, tag = 2)]
    pub targets: Vec<Datanode>,
    #[prost(int32, required, tag = 4)]
    pub stage: i32,
    #[prost(uint64, required, tag = 6)]
    pub acknowledged: u64,
    #[prost(message, required, tag = 9)]
    pub checksum: ChecksumKind,
}

#[derive(Clone, PartialEq, Message)]
pub struct ChecksumBlock {
    #[prost(message, required, tag = 1)]
    pub header: BlockHeader,
    #[prost(message, optional, tag = 2)]
    pub options: Option<ChecksumOptions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ChecksumOptions {
    #[prost(int32, optional, tag = 1)]
    pub combination: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ChecksumKind {
    #[prost(int32, required, tag = 1)]
    pub algorithm: i32,
    #[prost(uint32, required, tag = 2)]
    pub chunk_size: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockOutcome {
    #[prost(int32, required, tag = 1)]
    pub status: i32,
    #[prost(string, optional, tag = 2)]
    pub first_bad_link: Option<String>,
    #[prost(message, optional, tag = 3)]
    pub checksum: Option<BlockChecksum>,
    #[prost(message, optional, tag = 4)]
    pub read: Option<ReadStart>,
    #[prost(string, optional, tag = 5)]
    pub message: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockChecksum {
    #[prost(uint32, required, tag = 1)]
    pub chunk_size: u32,
    #[prost(uint64, required, tag = 2)]
    pub chunks: u64,
    #[prost(bytes = "vec", required, tag = 3)]
    pub digest: Vec<u8>,
    #[prost(int32, optional, tag = 4)]
    pub algorithm: Option<i32>,
    #[prost(message, optional, tag = 5)]
    pub options: Option<ChecksumOptions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadStart {
    #[prost(message, required, tag = 1)]
    pub checksum: ChecksumKind,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct PacketHeader {
    #[prost(sfixed64, required, tag = 1)]
    pub offset: i64,
    #[prost(sfixed64, required, tag = 2)]
    pub number: i64,
    #[prost(bool, required, tag = 3)]
    pub is_last: bool,
    #[prost(sfixed32, required, tag = 4)]
    pub length: i32,
    #[prost(bool, optional, tag = 5)]
    pub sync: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PacketAck {
    #[prost(sint64, required, tag = 1)]
    pub number: i64,
    #[prost(int32, repeated, packed = "false", tag = 2)]
    pub statuses: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetVisibleLength {
    #[prost(message, required, tag = 1)]
    pub block: Block,
}
