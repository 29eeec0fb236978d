//! What `start-dfs`, `stop-dfs` and `status` say to the agent on each host, in JSON. Both ends must
//! be of one version.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use verbline_conf::Config;

use crate::daemon::{Process, Role};
use crate::settings::Origin;

/// Starts the answer's line, since a login script may print too.
pub const MARK: &str = "verbline-agent: ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a daemon has to end after each signal.
pub const STOP_TIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub origin: Origin,
    /// `VERBLINE_LOG`, for the daemons.
    pub log_filter: Option<String>,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// Answered by [`HostFacts`].
    Check(Vec<Role>),
    /// Answered by [`Started`], once the daemon serves or has proved to be slow.
    Start { role: Role, secret: Option<Vec<u8>>, preparation: Option<Preparation> },
    /// Answered by a line on what was done.
    Stop(Role),
    /// Answered by [`DaemonStatus`].
    Status(Role),
}

/// What an empty name folder is to become.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Preparation {
    Format,
    /// A new member of the group that the other namenodes form.
    Join,
}

#[derive(Serialize, Deserialize)]
pub struct HostFacts {
    pub host_name: String,
    /// As [`listed_namenodes`] gives them.
    pub namenodes: String,
    pub secret: Option<Vec<u8>>,
    pub needs_format: bool,
    /// Why a new file system might hide one that the host had under another name.
    pub doubt_of_renaming: Option<String>,
    /// True too if its datanode runs, and so cannot be inspected.
    pub holds_replicas: bool,
    /// Why no other host could reach the namenode.
    pub isolation: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Started {
    pub process: Process,
    pub was_running: bool,
    /// What was done to the name folder, if anything.
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct DaemonStatus {
    pub host_name: String,
    pub process: Option<Process>,
    /// The last lines of its log, as part of a sentence.
    pub log: String,
}

/// The namenodes' addresses as one text, by which hosts compare their settings.
pub fn listed_namenodes(config: &Config) -> Result<String> {
    Ok(config.namenode_addresses()?.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}
