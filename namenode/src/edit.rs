//! Edits as the journal stores them: protocol buffers with explicit tags, apart from the RPC's
//! types. A tag is never reused. A new kind of edit raises the journal's format version, and so
//! does a new field, unless an older release, which would drop it unseen, can do without.

use prost::{Message, Oneof};
use uuid::Uuid;
use verbline_protocol::{DatanodeId, RequestId, Revocation};

use crate::host_lists::HostLists;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Edit {
    /// Applying an edit reads no clock, so it brings its own time.
    #[prost(uint64, tag = 1)]
    pub time_ms: u64,
    #[prost(message, optional, tag = 2)]
    pub request: Option<StoredRequestId>,
    #[prost(
        oneof = "Action",
        tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22"
    )]
    pub action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct StoredRequestId {
    #[prost(message, required, tag = 1)]
    client: StoredUuid,
    #[prost(uint64, tag = 2)]
    call: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct StoredUuid {
    #[prost(fixed64, tag = 1)]
    high: u64,
    #[prost(fixed64, tag = 2)]
    low: u64,
}

/// What an edit does. A new kind takes the next tag, here and in the list on [`Edit::action`].
#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Action {
    #[prost(message, tag = 3)]
    MakeRoot(MakeRoot),
    #[prost(message, tag = 4)]
    BeginEpoch(BeginEpoch),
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
    SetAttributes(SetAttributes),
    #[prost(message, tag = 13)]
    OpenForAppend(OpenForAppend),
    #[prost(message, tag = 14)]
    ReopenBlock(ReopenBlock),
    #[prost(message, tag = 15)]
    IssueStamp(IssueStamp),
    #[prost(message, tag = 16)]
    CommitPipeline(CommitPipeline),
    #[prost(message, tag = 17)]
    CommitLength(CommitLength),
    #[prost(message, tag = 18)]
    PassTime(PassTime),
    #[prost(message, tag = 19)]
    Revoke(StoredRevocation),
    #[prost(message, tag = 20)]
    SetSafeMode(SetSafeMode),
    #[prost(message, tag = 21)]
    SetHosts(HostLists),
    #[prost(message, tag = 22)]
    Concat(Concat),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MakeRoot {
    #[prost(string, tag = 1)]
    pub owner: String,
    #[prost(string, tag = 2)]
    pub group: String,
}

/// Each leader's first edit.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct BeginEpoch {}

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
    /// The mode of all names but the last.
    #[prost(uint32, tag = 7)]
    pub parents_mode: u32,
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

#[derive(Clone, PartialEq, Message)]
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
    #[prost(message, repeated, tag = 5)]
    pub pipeline: Vec<StoredUuid>,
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
    /// The length of the block that was being written, if one was. With 0, that block is dropped.
    #[prost(uint64, tag = 2)]
    pub last_length: u64,
    #[prost(uint64, tag = 3)]
    pub last_stamp: u64,
}

/// Opens a closed file for a new writer.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct OpenForAppend {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(string, tag = 2)]
    pub holder: String,
}

/// Makes a file's last block the one being written.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReopenBlock {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(message, repeated, tag = 2)]
    pub pipeline: Vec<StoredUuid>,
}

/// Uses up a stamp, before any replica may take it.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct IssueStamp {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, tag = 2)]
    pub stamp: u64,
    /// Whether it is for a recovery of the lease, which the writer thereby loses.
    #[prost(bool, tag = 3)]
    pub recovers: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CommitPipeline {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, tag = 2)]
    pub stamp: u64,
    #[prost(message, repeated, tag = 3)]
    pub pipeline: Vec<StoredUuid>,
}

/// So much of the block being written is durable.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct CommitLength {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, tag = 2)]
    pub length: u64,
}

/// Lets old replies expire when no other edit comes.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct PassTime {}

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

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetAttributes {
    #[prost(uint64, tag = 1)]
    pub inode: u64,
    #[prost(string, optional, tag = 2)]
    pub owner: Option<String>,
    #[prost(string, optional, tag = 3)]
    pub group: Option<String>,
    #[prost(uint32, optional, tag = 4)]
    pub mode: Option<u32>,
    #[prost(uint64, optional, tag = 5)]
    pub modified_ms: Option<u64>,
    #[prost(uint64, optional, tag = 6)]
    pub accessed_ms: Option<u64>,
    #[prost(uint32, optional, tag = 7)]
    pub replication: Option<u32>,
}

/// The operator accepts that edits up to a position are lost. The counters move past the
/// highest values that datanodes have reported, and a new epoch begins.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Disown {
    #[prost(uint64, tag = 1)]
    pub epoch: u64,
    #[prost(uint64, tag = 2)]
    pub index: u64,
    #[prost(uint64, tag = 3)]
    pub block: u64,
    #[prost(uint64, tag = 4)]
    pub stamp: u64,
}

/// Moves the blocks of the `sources` to the end of `file`, and deletes them. From version 2 on.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Concat {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    #[prost(uint64, repeated, tag = 2)]
    pub sources: Vec<u64>,
}

/// An operator turns safe mode on or off. From version 2 on.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct SetSafeMode {
    #[prost(bool, tag = 1)]
    pub is_on: bool,
}

/// From version 2 on.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredRevocation {
    #[prost(string, tag = 1)]
    user: String,
    #[prost(uint64, tag = 2)]
    first_issued_ms: u64,
    #[prost(uint64, tag = 3)]
    last_issued_ms: u64,
    #[prost(uint64, optional, tag = 4)]
    expires_ms: Option<u64>,
}

impl From<Revocation> for StoredRevocation {
    fn from(Revocation { user, issued_ms, expires_ms }: Revocation) -> Self {
        let (first_issued_ms, last_issued_ms) = issued_ms.into_inner();
        Self { user, first_issued_ms, last_issued_ms, expires_ms }
    }
}

impl From<StoredRevocation> for Revocation {
    fn from(stored: StoredRevocation) -> Self {
        let issued_ms = stored.first_issued_ms..=stored.last_issued_ms;
        Self { user: stored.user, issued_ms, expires_ms: stored.expires_ms }
    }
}

impl Edit {
    pub fn new(time_ms: u64, request: Option<RequestId>, action: Action) -> Self {
        let request = request
            .map(|RequestId { client, call }| StoredRequestId { client: client.into(), call });
        Self { time_ms, request, action: Some(action) }
    }
}

impl From<StoredRequestId> for RequestId {
    fn from(request: StoredRequestId) -> Self {
        Self { client: request.client.into(), call: request.call }
    }
}

impl From<Uuid> for StoredUuid {
    fn from(uuid: Uuid) -> Self {
        let (high, low) = uuid.as_u64_pair();
        Self { high, low }
    }
}

impl From<StoredUuid> for Uuid {
    fn from(stored: StoredUuid) -> Self {
        Self::from_u64_pair(stored.high, stored.low)
    }
}

pub(crate) fn store_pipeline(pipeline: &[DatanodeId]) -> Vec<StoredUuid> {
    pipeline.iter().map(|datanode| datanode.0.into()).collect()
}

pub(crate) fn load_pipeline(pipeline: &[StoredUuid]) -> Vec<DatanodeId> {
    pipeline.iter().map(|&datanode| DatanodeId(datanode.into())).collect()
}
