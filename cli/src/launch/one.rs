//! `--daemon`: one daemon of this host.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use verbline_conf::Config;

use super::exit_code;
use super::host::Host;
use super::messages::{Action, Facts, State};
use super::row::Row;
use super::start::launch;
use super::wait::wait_until_serving;
use crate::daemon::{Phase, Role};
use crate::settings::Origin;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum DaemonAction {
    Start,
    Stop,
    Restart,
    Status,
}

/// It formats nothing. A datanode counts as started once it serves, whether a namenode runs or not.
pub(super) async fn start<'a>(host: &'a Host, role: Role, origin: &Origin) -> Row<'a> {
    let mut row =
        launch(host, role, origin, Action::Start { role, secret: None, preparation: None }).await;
    wait_until_serving(&mut row, origin).await;
    row
}

pub async fn act(
    config: &Config,
    origin: &Origin,
    role: Role,
    action: DaemonAction,
) -> Result<ExitCode> {
    let member = if role == Role::Namenode { config.own_namenode_name()? } else { None };
    let host = Host { member, ..Host::new("localhost", role).await };
    let name = host.daemon_name(role);
    if action == DaemonAction::Status {
        let State { running, .. } = host.ask(origin, Action::Examine(role)).await?;
        match &running {
            Some(running) => say!("{name}: running as process {}", running.pid)?,
            None => say!("{name}: not running")?,
        }
        return Ok(exit_code(running.is_some()));
    }
    if action != DaemonAction::Stop {
        // First, so that a bad setting leaves a running daemon alone.
        host.ask::<Facts>(origin, Action::Check(vec![role]))
            .await
            .context("nothing was changed")?;
    }
    if action != DaemonAction::Start {
        say!("{name}: {}", host.ask::<String>(origin, Action::Stop(role)).await?)?;
    }
    if action == DaemonAction::Stop {
        return Ok(ExitCode::SUCCESS);
    }
    let row = start(&host, role, origin).await;
    say!("{name}: {}", row.state)?;
    Ok(exit_code(row.running.is_some_and(|running| matches!(running.phase, Phase::Serving { .. }))))
}
