//! Edits as the journal stores them: protocol buffers with explicit tags, apart from the RPC's
//! types. A tag is never reused, and a new kind of edit raises the journal's format version.

use std::time::SystemTime;

use prost::{Message, Oneof};
use uuid::Uuid;
use verbline_protocol::RequestId;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Edit {
    /// Applying an edit reads no clock, so it brings its own time.
    #[prost(uint64, tag = 1)]
    pub time_ms: u64,
    #[prost(message, optional, tag = 2)]
    pub request: Option<Request>,
    #[prost(oneof = "Action", tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 12")]
    pub action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(fixed64, tag = 1)]
    client_high: u64,
    #[prost(fixed64, tag = 2)]
    client_low: u64,
    #[prost(uint64, tag = 3)]
    call: u64,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Action {
    #[prost(message, tag = 3)]
    MakeRoot(MakeRoot),
    #[prost(message, tag = 4)]
    BeginTerm(BeginTerm),
    #[prost(message, tag = 5)]
    Create(Create),
    #[prost(message, tag = 6)]
    AddBlock(AddBlock),
    #[prost(message, tag = 7)]
    AbandonBlock(AbandonBlock),
    #[prost(message, tag = 8)]
    Complete(Complete),
    #[prost(message, tag = 9)]
    Rename(Rename),
    #[prost(message, tag = 10)]
    Delete(Delete),
    #[prost(message, tag = 11)]
    Disown(Disown),
    #[prost(message, tag = 12)]
    SetReplication(SetReplication),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MakeRoot {
    #[prost(string, tag = 1)]
    pub owner: String,
    #[prost(string, tag = 2)]
    pub group: String,
}

/// The first edit after each start.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct BeginTerm {}

/// Makes `names`, each inside the one before. The last replaces a file of its name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Create {
    #[prost(uint64, tag = 1)]
    pub parent: u64,
    #[prost(string, repeated, tag = 2)]
    pub names: Vec<String>,
    /// The inode of the first name; the others follow on.
    #[prost(uint64, tag = 3)]
    pub first_inode: u64,
    #[prost(string, tag = 4)]
    pub owner: String,
    #[prost(uint32, tag = 5)]
    pub mode: u32,
    /// Without this, the last name is a directory too.
    #[prost(message, optional, tag = 6)]
    pub file: Option<NewFile>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NewFile {
    #[prost(uint32, tag = 1)]
    pub replication: u32,
    #[prost(uint64, tag = 2)]
    pub block_size: u64,
    #[prost(string, tag = 3)]
    pub holder: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct AddBlock {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    /// The length of the block that was being written, if one was.
    #[prost(uint64, tag = 2)]
    pub previous_length: u64,
    #[prost(uint64, tag = 3)]
    pub block: u64,
    #[prost(uint64, tag = 4)]
    pub stamp: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct AbandonBlock {
    #[prost(uint64, tag = 1)]
    pub file: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Complete {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    /// The length of the block that was being written, if one was.
    #[prost(uint64, tag = 2)]
    pub last_length: u64,
}

/// Replaces whatever has the new name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Rename {
    #[prost(uint64, tag = 1)]
    pub from_parent: u64,
    #[prost(string, tag = 2)]
    pub from_name: String,
    #[prost(uint64, tag = 3)]
    pub to_parent: u64,
    #[prost(string, tag = 4)]
    pub to_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Delete {
    #[prost(uint64, tag = 1)]
    pub parent: u64,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct SetReplication {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint32, tag = 2)]
    pub replication: u32,
}

/// The operator accepts that edits up to a position are lost. The counters move past the
/// highest values that datanodes have reported, and a new term begins.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Disown {
    #[prost(uint64, tag = 1)]
    pub term: u64,
    #[prost(uint64, tag = 2)]
    pub index: u64,
    #[prost(uint64, tag = 3)]
    pub block: u64,
    #[prost(uint64, tag = 4)]
    pub stamp: u64,
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

impl Edit {
    pub fn new(request: Option<RequestId>, action: Action) -> Self {
        let request = request.map(|RequestId { client, call }| {
            let (client_high, client_low) = client.as_u64_pair();
            Request { client_high, client_low, call }
        });
        Self { time_ms: now_ms(), request, action: Some(action) }
    }
}

impl From<Request> for RequestId {
    fn from(request: Request) -> Self {
        Self {
            client: Uuid::from_u64_pair(request.client_high, request.client_low),
            call: request.call,
        }
    }
}
