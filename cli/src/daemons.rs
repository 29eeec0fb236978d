//! `namenode` and `datanode`: each runs until a signal or a fatal error.

use anyhow::{Result, bail};
use verbline_conf::{Config, keys};
use verbline_datanode::Datanode;
use verbline_namenode::Namenode;

use crate::process::StopSignals;

pub async fn namenode(config: &Config, arguments: &[String]) -> Result<()> {
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {}
        ["-format"] => return format(config, false),
        ["-format", "-force"] | ["-force", "-format"] => return format(config, true),
        _ => bail!("usage: verbline namenode [-format [-force]]"),
    }
    let namenode = Namenode::start(config, &config.endpoint()?).await?;
    let failure = StopSignals::catch()?.unless_received(namenode.failed()).await;
    tracing::info!("stopping");
    namenode.shutdown().await;
    failure.map_or(Ok(()), |cause| Err(cause.into()))
}

fn format(config: &Config, force: bool) -> Result<()> {
    config.create_secret_if_absent()?;
    let cluster = verbline_namenode::format(config, force)?;
    Ok(say!("Formatted {} for cluster {cluster}", config.get(&keys::NAME_FOLDER)?.display())?)
}

pub async fn datanode(config: &Config) -> Result<()> {
    let mut datanode = Datanode::start(config, &config.endpoint()?).await?;
    let failure = StopSignals::catch()?.unless_received(datanode.failed()).await;
    tracing::info!("stopping");
    datanode.shutdown().await;
    failure.map_or(Ok(()), |cause| Err(cause.into()))
}
