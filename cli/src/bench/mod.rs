//! `bench`: measures calls, the namenode and files, all through the public API.

mod cluster;
mod options;
pub mod pairs;
mod rpc;
mod service;
mod stream;
mod times;

use std::process::ExitCode;

use anyhow::Result;
use verbline_conf::Config;

pub use self::options::BenchCommand;

pub async fn run(config: &Config, bench: BenchCommand) -> Result<ExitCode> {
    match bench {
        BenchCommand::Serve { address } => service::serve(config, &address).await,
        BenchCommand::Rpc(load) => rpc::run(config, &load).await,
        BenchCommand::Meta { callers, files, options } => {
            cluster::meta(config, callers, files, &options).await
        }
        BenchCommand::Io { mib, files, options } => cluster::io(config, mib, files, &options).await,
    }
    .map(|()| ExitCode::SUCCESS)
}
