//! The namenode's service for operators.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use verbline_rpc::Context;

use crate::{ClusterReport, Door, FsResult, InodeId, Page, Revocation, StatedUser};

/// The state of the cluster. Anyone may ask; only a superuser who holds the secret may change it.
#[verbline_rpc::service(name = "admin", evolvable, failure = "crate::is_failure")]
pub trait Admin {
    /// Describes the cluster and each datanode.
    async fn report(&self) -> FsResult<ClusterReport>;

    /// Acts on safe mode, and returns why it is on afterwards, if it is.
    async fn safe_mode(
        &self,
        context: &Context,
        stated_user: StatedUser,
        action: SafeModeAction,
    ) -> FsResult<Option<String>>;

    /// Writes an image of the namespace as it is now, and trims the journal.
    async fn save_namespace(&self, context: &Context, stated_user: StatedUser) -> FsResult<()>;

    /// Has these tokens refused from now on, and ends their connections. Until every live datanode
    /// knows, the error is [`RetryLater`](crate::ErrorKind::RetryLater).
    async fn revoke(
        &self,
        context: &Context,
        stated_user: StatedUser,
        tokens: Revocation,
    ) -> FsResult<()>;

    /// Has the active namenode read `dfs.hosts` and `dfs.hosts.exclude` again, and the group follow
    /// them. Returns remarks for the operator.
    async fn refresh_nodes(
        &self,
        context: &Context,
        stated_user: StatedUser,
    ) -> FsResult<Vec<String>>;

    /// Begins to move some replicas, and returns the bytes that their datanode is now moving.
    async fn move_replicas(
        &self,
        context: &Context,
        stated_user: StatedUser,
        asked: Move,
    ) -> FsResult<u64>;

    /// Overrides [`Move::bytes_per_second`], for as long as this namenode runs.
    async fn set_move_bandwidth(
        &self,
        context: &Context,
        stated_user: StatedUser,
        bytes_per_second: u64,
    ) -> FsResult<()>;

    /// One page of the files that are being written, by inode, starting after `after`.
    async fn open_files(
        &self,
        context: &Context,
        stated_user: StatedUser,
        after: InodeId,
    ) -> FsResult<Page<OpenFile>>;

    /// Puts a request that another daemon's door has turned away in the audit log.
    async fn audit_stranger(&self, context: &Context, stranger: Stranger) -> FsResult<()>;
}

/// What the balancer asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Move {
    /// The address of the datanode that is to have less.
    pub from: String,
    /// The address of the one that is to have more.
    pub to: String,
    /// The most to move. The namenode may choose far less.
    pub most_bytes: u64,
    /// The limit on the rate of copying.
    pub bytes_per_second: u64,
}

/// A file that is being written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenFile {
    /// Its id.
    pub inode: InodeId,
    /// Where it is now.
    pub path: String,
    /// What its writer calls itself.
    pub writer: String,
    /// Whether its last block is being written through a datanode that is retiring.
    pub holds_up_retirement: bool,
}

/// A request with no good token.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stranger {
    /// The protocol that it has used.
    pub door: Door,
    /// The host that it has come from.
    pub address: IpAddr,
    /// The user of a genuine token that has expired or is revoked.
    pub user: Option<String>,
    /// What it has asked about.
    pub path: Option<String>,
}

/// What to do about safe mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SafeModeAction {
    /// Only ask.
    Get,
    /// Refuse changes until told otherwise.
    Enter,
    /// Take changes again, even if blocks are missing.
    Leave,
    /// Leave even though a datanode knows of edits that the namenode lacks. Blocks that only
    /// those edits mention are then deleted.
    ForceExit,
}

/// The numbers of blocks that lack good replicas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AilingBlocks {
    /// With a good replica, but fewer than their file wants.
    pub under_replicated: u64,
    /// With corrupt replicas only.
    pub corrupt: u64,
    /// With no replica, or only on dead datanodes.
    pub missing: u64,
}
