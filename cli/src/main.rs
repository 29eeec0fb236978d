//! The `verbline` binary: the daemons, the shell and the diagnostics.

#[macro_use]
mod output;

mod arguments;
mod balancer;
mod bench;
mod completions;
mod daemon;
mod demo;
mod dfsadmin;
mod diagnostics;
mod fsck;
mod getconf;
mod haadmin;
mod host_names;
mod launch;
mod logging;
mod process;
mod settings;
mod shell;
mod token;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use verbline_conf::Config;

use crate::arguments::{Arguments, Command};
use crate::daemon::RotatingLog;
use crate::logging::Log;
use crate::output::Format;
use crate::settings::Origin;

fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    let is_server = arguments.command.is_server() && arguments.daemon.is_none();
    execute(arguments).unwrap_or_else(|error| {
        let message = format!("{error:#}");
        if is_server {
            // Standard error is its log.
            complain!("error: {}", output::printable(&message));
        } else if !output::is_closed_pipe(&error) {
            complain!("error: {message}");
        }
        ExitCode::FAILURE
    })
}

fn execute(arguments: Arguments) -> Result<ExitCode> {
    if matches!(arguments.command, Command::Detached { .. }) {
        process::close_inherited_descriptors().context("cannot list /proc/self/fd")?;
    }
    let action = arguments.daemon;
    let (command, config, origin) = configure(arguments)?;
    process::raise_limits();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = match action {
        Some(action) => {
            runtime.block_on(launch::act_on_daemon(&config, &origin, command.daemon()?, action))
        }
        None => runtime.block_on(run(command, config, &origin)),
    };
    // A read of standard input may never end.
    runtime.shutdown_background();
    result
}

/// Reads the settings and starts the log.
fn configure(
    Arguments { config: path, settings, command, daemon }: Arguments,
) -> Result<(Command, Config, Origin)> {
    // A detached daemon's environment is that of a login, not of the operator's command.
    let named =
        Config::path_in_environment().filter(|_| !matches!(command, Command::Detached { .. }));
    let mut origin =
        Origin { path: path.or(named).map(std::path::absolute).transpose()?, settings };
    if let Command::Detached { role } = command {
        let config = role.settings(&origin.load()?)?;
        let log = RotatingLog::open(&config, crate::daemon::log_path(&config, role)?)?;
        logging::start(Log::DetachedServer(Box::new(log)));
        return Ok((command, config, origin));
    }
    let is_server = command.is_server() && daemon.is_none();
    logging::start(if is_server { Log::ForegroundServer } else { Log::Command });
    match command {
        Command::Demo { .. } | Command::Agent | Command::Completions { .. } => origin.path = None,
        Command::Datanode if daemon.is_none() => {
            origin.wait_for_contact(crate::daemon::START_TIME)?
        }
        _ if command.only_waits() || command.needs_namenode() && origin.gives_retry_time() => {
            origin.wait_for_contact(Duration::ZERO)?;
        }
        _ => {}
    }
    let config = origin.load()?;
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok((command, config, origin))
}

/// The first commands choose their own exit code. The others succeed unless they return an error.
async fn run(command: Command, config: Config, origin: &Origin) -> Result<ExitCode> {
    match command {
        Command::StartDfs { partial } => return launch::start(&config, origin, partial).await,
        Command::Bench(bench) => return bench::run(&config, bench).await,
        Command::StopDfs => return launch::stop(&config, origin).await,
        Command::RestartDfs => return launch::restart(&config, origin).await,
        Command::Balancer { arguments } => return balancer::run(&config, &arguments).await,
        Command::Status => return launch::status(&config, origin).await,
        Command::Getconf { arguments } => return getconf::run(&config, &arguments),
        Command::Dfs { arguments } => return shell::run(&config, &arguments).await,
        Command::Fsck { arguments } => return fsck::run(&config, &arguments).await,
        Command::Doctor { address, measure, json } => {
            let format = Format::from_flag(json);
            return match address {
                Some(address) if measure => diagnostics::measure(&config, &address, format).await,
                address => diagnostics::doctor(&config, address.as_deref(), format).await,
            };
        }
        Command::Demo { file } => demo::run(config, file).await,
        Command::Devices { address, json } => {
            diagnostics::devices(&config, address.as_deref(), Format::from_flag(json)).await
        }
        Command::Ping { address, count } => diagnostics::ping(&config, &address, count).await,
        Command::Namenode { arguments } => daemon::namenode::command(&config, &arguments).await,
        Command::Datanode => daemon::datanode::run(&config, None).await,
        Command::Detached { role } => daemon::run_detached(&config, role).await,
        Command::Token { user, valid, file } => {
            token::issue(&config, &user, valid, file.as_deref())
        }
        Command::Agent => launch::agent::run().await,
        Command::Completions { shell } => completions::print(shell),
        Command::Haadmin { arguments } => haadmin::run(&config, &arguments).await,
        Command::Dfsadmin { arguments } => dfsadmin::run(&config, &arguments).await,
    }
    .map(|()| ExitCode::SUCCESS)
}
