//! `restart-dfs`: each daemon in turn, and each only while all others are well.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use verbline_client::{Client, ClusterReport};
use verbline_conf::{Config, keys};

use super::layout::find_hosts;
use super::messages::DaemonStatus;
use super::parallel::for_all;
use super::status::query_all;
use super::view::DaemonView;
use super::wait::{connect, pause};
use super::{one, table};
use crate::daemon::{Role, START_TIME};
use crate::process::exit_code;
use crate::settings::Origin;

pub async fn restart(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let checks = for_all(&hosts, async |host| {
        let facts = host.check(origin).await;
        facts.with_context(|| format!("{} has failed its checks; nothing was restarted", host.name))
    });
    for check in checks.await {
        check?;
    }
    let mut views = query_all(&hosts, origin).await;
    ensure!(
        views.iter().any(DaemonView::is_serving_namenode),
        "no namenode runs, so nothing was restarted\n  try: verbline start-dfs"
    );
    let client = connect(config).await?;
    // A lone namenode takes its lists of hosts unchecked when it starts, so have them checked now.
    client.refresh_nodes().await.context("nothing was restarted")?;
    let report = wait_until_well(&mut views, &client, origin, config.get(&keys::RETRY_TIME)?).await;
    let report = report.context("nothing was restarted")?;
    // The active namenode goes last, so that the lead moves only once.
    let mut order: Vec<_> = (0..views.len()).collect();
    order.sort_by_key(|&index| {
        (views[index].role == Role::Namenode, views[index].is_active(&report))
    });
    for index in order {
        let DaemonView { host, role, .. } = views[index];
        say!("Restarting the {} on {}", host.daemon_name(role), host.name)?;
        host.stop(origin, role).await?;
        views[index] = one::start(host, role, origin).await;
        let well = wait_until_well(&mut views, &client, origin, START_TIME).await;
        well.context("the other daemons were left as they are")?;
    }
    let verdict = table::print(&views, Some(&client)).await?;
    Ok(exit_code(verdict.are_listed_well))
}

/// Waits until every daemon is well and safe mode is off. Fails at once if a daemon has ended.
async fn wait_until_well(
    views: &mut [DaemonView<'_>],
    client: &Client,
    origin: &Origin,
    limit: Duration,
) -> Result<ClusterReport> {
    let start = Instant::now();
    loop {
        let report = client.cluster_report().await?;
        let Some(view) = views.iter_mut().find(|view| !view.is_well(&report)) else {
            match &report.safe_mode {
                Some(reason) if start.elapsed() >= limit => bail!("safe mode is on: {reason}"),
                Some(_) => pause(start.elapsed()).await,
                None => return Ok(report),
            }
            continue;
        };
        let DaemonStatus { process, log, .. } = view.host.status(origin, view.role).await?;
        let daemon = format!("the {} on {}", view.host.daemon_name(view.role), view.host.name);
        if process.is_none() {
            bail!("{daemon} does not run; {log}");
        } else if start.elapsed() >= limit {
            bail!("{daemon} has not joined the cluster within {limit:?}; {log}");
        }
        view.process = process;
        pause(start.elapsed()).await;
    }
}
