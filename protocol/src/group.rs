//! The namenodes as a group: who leads, and who is a member.

use std::fmt;

use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, Context, Streaming};

use crate::{ClusterId, FsResult, StatedUser};

/// Any member answers [`Self::view`], and to anyone. The rest is for the leader, and needs the
/// secret.
#[verbline_rpc::service(name = "group", failure = "crate::is_failure")]
pub trait Group {
    /// What this member knows. It may be outdated, even where it says that it leads.
    async fn view(&self) -> FsResult<GroupView>;

    /// Admits a member with an empty folder. It gets a vote once it has caught up, in the place of
    /// any other of its name.
    async fn join(
        &self,
        context: &Context,
        id: u64,
        name: String,
        address: String,
    ) -> FsResult<ClusterId>;

    /// Succeeds at the member called `to`, once that leads. Any other leader hands over to it, and
    /// fails as [`NotLeader`](crate::ErrorKind::NotLeader).
    async fn hand_over(
        &self,
        context: &Context,
        stated_user: StatedUser,
        to: String,
    ) -> FsResult<()>;

    /// Takes a member out of the group.
    async fn remove_member(
        &self,
        context: &Context,
        stated_user: StatedUser,
        name: String,
    ) -> FsResult<()>;

    /// Saves an image of the namespace as it is now, and sends its file.
    async fn fetch_image(
        &self,
        context: &Context,
        stated_user: StatedUser,
    ) -> FsResult<FetchedImage>;
}

/// An image of the namespace, as it is being sent.
#[derive(Debug, Serialize, Deserialize)]
pub struct FetchedImage {
    /// The index of its last edit.
    pub last_edit: u64,
    /// Its bytes.
    pub pieces: Streaming<FsResult<Bulk>>,
}

/// What one member knows of itself and the others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupView {
    /// Its cluster.
    pub cluster: ClusterId,
    /// Random for each name folder.
    pub id: u64,
    /// As in `dfs.ha.namenodes`, or empty.
    pub name: String,
    /// Its own role.
    pub role: Role,
    /// Raft's term. Of two that say they lead, the one with the higher is right.
    pub term: u64,
    /// Whether it has lately heard from a leader, or is one.
    pub has_leader: bool,
    /// The index of the last committed edit that it has applied.
    pub last_edit: u64,
    /// Its files and directories.
    pub inodes: u64,
    /// Why it serves no calls, unless it does.
    pub refusal: Option<String>,
    /// What is wrong with its disk.
    pub disk_fault: Option<String>,
    /// Every member, itself too, by name.
    pub members: Vec<NamenodeReport>,
}

/// What a namenode does in its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// It leads, and serves all calls.
    Active,
    /// It keeps a copy, and can take over.
    Standby,
    /// It is catching up, and has no vote yet.
    Joining,
    /// It does not answer.
    Unreachable,
}

/// One namenode.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NamenodeReport {
    /// As in `dfs.ha.namenodes`. Empty for a namenode that runs without that key.
    pub name: String,
    /// Its RPC port, as `host:port`.
    pub address: String,
    /// What it does.
    pub role: Role,
    /// The committed edits that it has yet to apply, if that is known.
    pub lag: Option<u64>,
}

impl NamenodeReport {
    #[doc(hidden)]
    pub fn new(name: String, address: String, role: Role, lag: Option<u64>) -> Self {
        Self { name, address, role, lag }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Active => "active",
            Self::Standby => "standby",
            Self::Joining => "joining",
            Self::Unreachable => "unreachable",
        })
    }
}
