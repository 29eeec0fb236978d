//! `--daemon`: one daemon of this host.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use verbline_conf::Config;

use super::host::Host;
use super::view::DaemonView;
use super::wait::wait_until_serving;
use crate::daemon::Role;
use crate::process::exit_code;
use crate::settings::Origin;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum DaemonAction {
    Start,
    Stop,
    Restart,
    Status,
}

/// It formats nothing. A datanode counts as started once it serves, whether a namenode runs or not.
pub(super) async fn start<'a>(host: &'a Host, role: Role, origin: &Origin) -> DaemonView<'a> {
    let mut view = DaemonView::launch(host, role, origin, None, None).await;
    wait_until_serving(&mut view, origin).await;
    view
}

pub async fn act_on_daemon(
    config: &Config,
    origin: &Origin,
    role: Role,
    action: DaemonAction,
) -> Result<ExitCode> {
    let member = role.member(config)?;
    let host = Host { member, ..Host::resolve("localhost", role).await };
    let name = host.daemon_name(role);
    if action == DaemonAction::Status {
        let process = host.status(origin, role).await?.process;
        match &process {
            Some(process) => say!("{name}: running as process {}", process.pid)?,
            None => say!("{name}: not running")?,
        }
        return Ok(exit_code(process.is_some()));
    }
    if action != DaemonAction::Stop {
        // First, so that a bad setting leaves a running daemon alone.
        host.check(origin).await.context("nothing was changed")?;
    }
    if action != DaemonAction::Start {
        say!("{name}: {}", host.stop(origin, role).await?)?;
    }
    if action == DaemonAction::Stop {
        return Ok(ExitCode::SUCCESS);
    }
    let view = start(&host, role, origin).await;
    say!("{name}: {}", view.state)?;
    Ok(exit_code(view.is_serving()))
}
