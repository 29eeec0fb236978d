//! Blocks, their tokens and their datanodes, as they appear in several calls.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Token {
    #[prost(bytes = "vec", required, tag = 1)]
    pub identifier: Vec<u8>,
    #[prost(bytes = "vec", required, tag = 2)]
    pub password: Vec<u8>,
    #[prost(string, required, tag = 3)]
    pub kind: String,
    #[prost(string, required, tag = 4)]
    pub service: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(string, required, tag = 1)]
    pub pool: String,
    #[prost(uint64, required, tag = 2)]
    pub id: u64,
    #[prost(uint64, required, tag = 3)]
    pub stamp: u64,
    #[prost(uint64, optional, tag = 4)]
    pub length: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DatanodeId {
    #[prost(string, required, tag = 1)]
    pub ip_address: String,
    #[prost(string, required, tag = 2)]
    pub host_name: String,
    #[prost(string, required, tag = 3)]
    pub uuid: String,
    #[prost(uint32, required, tag = 4)]
    pub transfer_port: u32,
    #[prost(uint32, required, tag = 5)]
    pub http_port: u32,
    #[prost(uint32, required, tag = 6)]
    pub ipc_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Datanode {
    #[prost(message, required, tag = 1)]
    pub id: DatanodeId,
    #[prost(string, optional, tag = 8)]
    pub rack: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocatedBlock {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(message, repeated, tag = 3)]
    pub datanodes: Vec<Datanode>,
    #[prost(bool, required, tag = 4)]
    pub is_corrupt: bool,
    #[prost(message, required, tag = 5)]
    pub token: Token,
    #[prost(int32, repeated, packed = "false", tag = 7)]
    pub storage_types: Vec<i32>,
    #[prost(string, repeated, tag = 8)]
    pub storage_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocatedBlocks {
    #[prost(uint64, required, tag = 1)]
    pub finished_length: u64,
    #[prost(message, repeated, tag = 2)]
    pub blocks: Vec<LocatedBlock>,
    #[prost(bool, required, tag = 3)]
    pub is_being_written: bool,
    #[prost(message, optional, tag = 4)]
    pub last: Option<LocatedBlock>,
    #[prost(bool, required, tag = 5)]
    pub is_last_complete: bool,
}
