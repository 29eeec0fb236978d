//! `namenode` and `datanode`: each runs until a signal or a fatal error.

mod contact;
pub mod datanode;
mod emptier;
mod lifecycle;
mod log;
pub mod name_folder;
pub mod namenode;
mod pid;
pub mod private;
pub mod renamed;
mod role;
pub mod warnings;

use std::time::Duration;

use anyhow::Result;
use verbline_conf::Config;

pub use self::log::{RotatingLog, log_path};
use self::pid::PidFile;
pub use self::pid::{Phase, Process};
pub use self::role::Role;

/// How long others wait for a daemon to start. A namenode may have a long journal to replay.
pub const START_TIME: Duration = Duration::from_secs(600);

/// Runs a daemon for `start-dfs`: apart from its terminal, and with a pid file.
pub async fn run_detached(config: &Config, role: Role) -> Result<()> {
    rustix::process::setsid()?;
    let pid_file = PidFile::lock(config, role)?;
    match role {
        Role::Namenode => namenode::run(config, None, Some(&pid_file)).await,
        Role::Datanode => datanode::run(config, Some(&pid_file)).await,
    }
    .inspect_err(|error| tracing::error!("{error:#}"))
}
