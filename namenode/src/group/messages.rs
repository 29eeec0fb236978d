//! What the members of a group say to each other.

use serde::{Deserialize, Serialize};
use verbline_protocol::FsResult;
use verbline_rpc::{Bulk, Context, Streaming};

use crate::log_entry::{Applied, EntryId, LogEntry, Vote};

/// Raft's calls. Each needs the secret, and does nothing at any other member than the one whose id
/// is `to`. So whatever has taken a member's address never speaks for it.
#[verbline_rpc::service(name = "replication")]
pub(super) trait Replication {
    async fn append(
        &self,
        context: &Context,
        to: u64,
        append: AppendEntries,
    ) -> FsResult<AppendEntriesReply>;

    async fn vote(&self, context: &Context, to: u64, candidacy: Candidacy) -> FsResult<Ballot>;

    /// Asks how the member would vote, which changes nothing.
    async fn pre_vote(&self, context: &Context, to: u64, candidacy: Candidacy) -> FsResult<Ballot>;

    /// Sends an image. The answer is the member's own vote.
    async fn install(
        &self,
        context: &Context,
        to: u64,
        leader: Vote,
        applied: Applied,
        pieces: Streaming<FsResult<Bulk>>,
    ) -> FsResult<Vote>;

    /// Has `successor` stand for election at once, and the others vote for it.
    async fn transfer(
        &self,
        context: &Context,
        to: u64,
        leader: Vote,
        successor: u64,
        last: EntryId,
    ) -> FsResult<()>;
}

/// With no entries, a heartbeat.
#[derive(Serialize, Deserialize)]
pub(super) struct AppendEntries {
    pub leader: Vote,
    pub after: EntryId,
    pub entries: Vec<LogEntry>,
    pub committed: EntryId,
}

#[derive(Serialize, Deserialize)]
pub(super) enum AppendEntriesReply {
    /// The member has synced the leader's entries up to this one.
    UpTo(EntryId),
    /// It lacks this entry.
    Conflict(EntryId),
    /// It has voted in a later election.
    Outvoted(Vote),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Candidacy {
    pub vote: Vote,
    pub last: EntryId,
    /// The leader that has asked for this election.
    pub on_behalf_of: Option<Vote>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ballot {
    pub vote: Vote,
    pub is_granted: bool,
    pub last: EntryId,
}
