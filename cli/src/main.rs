//! The `verbline` binary: the daemons, the shell and the diagnostics.

#[macro_use]
mod output;

mod arguments;
mod bench;
mod daemons;
mod demo;
mod dfsadmin;
mod diagnostics;
mod fsck;
mod process;
mod shell;

use std::process::ExitCode;

use anyhow::Result;
use verbline_conf::Config;

use crate::arguments::{Arguments, Bench, Command};

fn main() -> ExitCode {
    let Arguments { settings, command } = Arguments::from_command_line();
    let is_daemon = matches!(
        command,
        Command::Namenode { .. } | Command::Datanode | Command::Bench(Bench::Serve { .. })
    );
    process::start_logging(is_daemon);
    process::raise_limits();

    let mut config = Config::new();
    for (key, value) in &settings {
        config.set(key, value);
    }
    for warning in config.warnings() {
        tracing::warn!("{warning}");
    }
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(command, config));
        // A read of standard input may never end.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        if !output::is_closed_pipe(&error) {
            complain!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

async fn run(command: Command, config: Config) -> Result<ExitCode> {
    match command {
        Command::Dfs { arguments } => return shell::run(&config, &arguments).await,
        Command::Fsck { arguments } => return fsck::run(&config, &arguments).await,
        Command::Doctor { address, json } => {
            return diagnostics::doctor(&config, address.as_deref(), json).await;
        }
        Command::Demo { file } => demo::run(config, file).await,
        Command::Devices { json } => diagnostics::devices(&config, json).await,
        Command::Ping { address, count } => diagnostics::ping(&config, &address, count).await,
        Command::Namenode { arguments } => daemons::namenode(&config, &arguments).await,
        Command::Datanode => daemons::datanode(&config).await,
        Command::Dfsadmin { arguments } => dfsadmin::run(&config, &arguments).await,
        Command::Bench(Bench::Serve { address }) => bench::serve(&config, &address).await,
        Command::Bench(Bench::Rpc(load)) => bench::rpc(&config, &load).await,
    }
    .map(|()| ExitCode::SUCCESS)
}
