//! What `start-dfs`, `stop-dfs` and `status` say to the agent on each host, in JSON. Both ends must
//! be of one version.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::daemon::{Role, Running};
use crate::settings::Origin;

/// Starts the answer's line, since a login script may print too.
pub const MARK: &str = "verbline-agent: ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const STOP_TIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub origin: Origin,
    pub log_filter: Option<String>,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// Answered by [`Facts`].
    Check(Vec<Role>),
    /// Answered by [`Started`], once the daemon serves or has proved to be slow.
    Start { role: Role, secret: Option<Vec<u8>>, preparation: Option<Preparation> },
    /// Answered by a line on what was done.
    Stop(Role),
    /// Answered by [`State`].
    Examine(Role),
}

/// What an empty name folder is to become.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Preparation {
    Format,
    Join,
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub host_name: String,
    pub namenode: String,
    pub secret: Option<Vec<u8>>,
    pub needs_format: bool,
    /// Why a new file system might hide one that the host had under another name.
    pub doubt_of_renaming: Option<String>,
    pub holds_replicas: bool,
    /// Why no other host could reach the namenode.
    pub isolation: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Started {
    pub running: Running,
    pub was_running: bool,
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub host_name: String,
    pub running: Option<Running>,
    pub log: String,
}
