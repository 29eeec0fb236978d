//! The arguments and results of calls about names and attributes.

use prost::Message;

use super::LocatedBlocks;

#[derive(Clone, PartialEq, Message)]
pub struct Permission {
    #[prost(uint32, required, tag = 1)]
    pub mode: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileStatus {
    #[prost(int32, required, tag = 1)]
    pub file_type: i32,
    #[prost(bytes = "vec", required, tag = 2)]
    pub name: Vec<u8>,
    #[prost(uint64, required, tag = 3)]
    pub length: u64,
    #[prost(message, required, tag = 4)]
    pub permission: Permission,
    #[prost(string, required, tag = 5)]
    pub owner: String,
    #[prost(string, required, tag = 6)]
    pub group: String,
    #[prost(uint64, required, tag = 7)]
    pub modified_ms: u64,
    #[prost(uint64, required, tag = 8)]
    pub accessed_ms: u64,
    #[prost(uint32, optional, tag = 10)]
    pub replication: Option<u32>,
    #[prost(uint64, optional, tag = 11)]
    pub block_size: Option<u64>,
    #[prost(message, optional, tag = 12)]
    pub locations: Option<LocatedBlocks>,
    #[prost(uint64, optional, tag = 13)]
    pub file_id: Option<u64>,
    #[prost(int32, optional, tag = 14)]
    pub entries: Option<i32>,
}

/// For each call that has no other argument that matters.
#[derive(Clone, PartialEq, Message)]
pub struct OfPath {
    #[prost(string, required, tag = 1)]
    pub path: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusReply {
    #[prost(message, optional, tag = 1)]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetListing {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(bytes = "vec", required, tag = 2)]
    pub after: Vec<u8>,
    #[prost(bool, required, tag = 3)]
    pub needs_locations: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListingReply {
    #[prost(message, optional, tag = 1)]
    pub listing: Option<Listing>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Listing {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<FileStatus>,
    #[prost(uint32, required, tag = 2)]
    pub remaining: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetBlockLocations {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocationsReply {
    #[prost(message, optional, tag = 1)]
    pub locations: Option<LocatedBlocks>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mkdirs {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(message, required, tag = 2)]
    pub permission: Permission,
    #[prost(bool, required, tag = 3)]
    pub parents: bool,
}

/// Also for `rename2`, which alone has `overwrite`.
#[derive(Clone, PartialEq, Message)]
pub struct Rename {
    #[prost(string, required, tag = 1)]
    pub from: String,
    #[prost(string, required, tag = 2)]
    pub to: String,
    #[prost(bool, required, tag = 3)]
    pub overwrite: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Delete {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(bool, required, tag = 2)]
    pub recursive: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Concat {
    #[prost(string, required, tag = 1)]
    pub target: String,
    #[prost(string, repeated, tag = 2)]
    pub sources: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetPermission {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(message, required, tag = 2)]
    pub permission: Permission,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetOwner {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(string, optional, tag = 2)]
    pub owner: Option<String>,
    #[prost(string, optional, tag = 3)]
    pub group: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetTimes {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint64, required, tag = 2)]
    pub modified_ms: u64,
    #[prost(uint64, required, tag = 3)]
    pub accessed_ms: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetReplication {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint32, required, tag = 2)]
    pub replication: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct CheckAccess {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint32, required, tag = 2)]
    pub rights: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetSafeMode {
    #[prost(int32, required, tag = 1)]
    pub action: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct SummaryReply {
    #[prost(message, required, tag = 1)]
    pub summary: Summary,
}

#[derive(Clone, PartialEq, Message)]
pub struct Summary {
    #[prost(uint64, required, tag = 1)]
    pub bytes: u64,
    #[prost(uint64, required, tag = 2)]
    pub files: u64,
    #[prost(uint64, required, tag = 3)]
    pub directories: u64,
    #[prost(uint64, required, tag = 4)]
    pub quota: u64,
    #[prost(uint64, required, tag = 5)]
    pub replicated_bytes: u64,
    #[prost(uint64, required, tag = 6)]
    pub space_quota: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct QuotaReply {
    #[prost(message, required, tag = 1)]
    pub usage: QuotaUsage,
}

#[derive(Clone, PartialEq, Message)]
pub struct QuotaUsage {
    #[prost(uint64, required, tag = 1)]
    pub files_and_directories: u64,
    #[prost(uint64, required, tag = 2)]
    pub quota: u64,
    #[prost(uint64, required, tag = 3)]
    pub replicated_bytes: u64,
    #[prost(uint64, required, tag = 4)]
    pub space_quota: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct DefaultsReply {
    #[prost(message, required, tag = 1)]
    pub defaults: ServerDefaults,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerDefaults {
    #[prost(uint64, required, tag = 1)]
    pub block_size: u64,
    #[prost(uint32, required, tag = 2)]
    pub bytes_per_checksum: u32,
    #[prost(uint32, required, tag = 3)]
    pub packet_size: u32,
    #[prost(uint32, required, tag = 4)]
    pub replication: u32,
    #[prost(uint32, required, tag = 5)]
    pub buffer_size: u32,
    #[prost(uint64, optional, tag = 7)]
    pub trash_minutes: Option<u64>,
    #[prost(int32, optional, tag = 8)]
    pub checksum_type: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FsStats {
    #[prost(uint64, required, tag = 1)]
    pub capacity: u64,
    #[prost(uint64, required, tag = 2)]
    pub used: u64,
    #[prost(uint64, required, tag = 3)]
    pub remaining: u64,
    #[prost(uint64, required, tag = 4)]
    pub under_replicated: u64,
    #[prost(uint64, required, tag = 5)]
    pub corrupt_blocks: u64,
    #[prost(uint64, required, tag = 6)]
    pub missing_blocks: u64,
}
