//! `status`: what each host says of its daemons, beside what the namenode says of them.

use std::process::ExitCode;

use anyhow::Result;
use verbline_client::Client;
use verbline_conf::{Config, keys};

use super::host::Host;
use super::layout::{daemons, find_hosts};
use super::parallel::for_all;
use super::table;
use super::view::DaemonView;
use crate::process::exit_code;
use crate::settings::Origin;

pub async fn query_all<'a>(hosts: &'a [Host], origin: &Origin) -> Vec<DaemonView<'a>> {
    for_all(daemons(hosts), |(host, role)| DaemonView::query(host, role, origin)).await
}

/// Succeeds only if every daemon runs and every datanode is live.
pub async fn status(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let views = query_all(&hosts, origin).await;
    let client =
        Client::from_config(config.for_own_cluster()?.set(keys::RETRY_TIME.name(), 0)).await;
    if let Err(error) = &client
        && views.iter().any(|view| view.process.is_some())
    {
        complain!("cannot reach the namenode: {error}");
    }
    let verdict = table::print(&views, client.ok().as_ref()).await?;
    Ok(exit_code(verdict.are_all_well))
}
