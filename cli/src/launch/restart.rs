//! `restart-dfs`: each daemon in turn, and each only while all others are well.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use verbline_client::{Client, ClusterReport};
use verbline_conf::{Config, keys};

use super::messages::{Action, Facts, State};
use super::row::Row;
use super::table;
use super::wait::{connect, pause};
use super::{examine_all, exit_code, find_hosts, for_all, one};
use crate::daemon::{Role, START_TIME};
use crate::settings::Origin;

pub async fn restart(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let checks = for_all(&hosts, async |host| {
        let facts = host.ask::<Facts>(origin, Action::Check(host.roles.clone())).await;
        facts.with_context(|| format!("{} has failed its checks; nothing was restarted", host.name))
    });
    for check in checks.await {
        check?;
    }
    let mut rows = examine_all(&hosts, origin).await;
    ensure!(
        rows.iter().any(Row::is_serving_namenode),
        "no namenode runs, so nothing was restarted\n  try: verbline start-dfs"
    );
    let client = connect(config).await?;
    // A lone namenode takes its lists of hosts unchecked when it starts.
    client.refresh_nodes().await.context("nothing was restarted")?;
    let report = wait_until_well(&mut rows, &client, origin, config.get(&keys::RETRY_TIME)?).await;
    let report = report.context("nothing was restarted")?;
    // The active namenode goes last, so that the lead moves only once.
    let mut turns: Vec<_> = (0..rows.len()).collect();
    turns.sort_by_key(|&turn| (rows[turn].role == Role::Namenode, rows[turn].is_active(&report)));
    for turn in turns {
        let Row { host, role, .. } = rows[turn];
        say!("Restarting the {} on {}", host.daemon_name(role), host.name)?;
        host.ask::<String>(origin, Action::Stop(role)).await?;
        rows[turn] = one::start(host, role, origin).await;
        let well = wait_until_well(&mut rows, &client, origin, START_TIME).await;
        well.context("the other daemons were left as they are")?;
    }
    let verdict = table::print(&rows, Some(&client)).await?;
    Ok(exit_code(verdict.are_listed_well))
}

async fn wait_until_well(
    rows: &mut [Row<'_>],
    client: &Client,
    origin: &Origin,
    limit: Duration,
) -> Result<ClusterReport> {
    let start = Instant::now();
    loop {
        let report = client.cluster_report().await?;
        let Some(row) = rows.iter_mut().find(|row| !row.is_well(&report)) else {
            match &report.safe_mode {
                Some(reason) if start.elapsed() >= limit => bail!("safe mode is on: {reason}"),
                Some(_) => pause(start.elapsed()).await,
                None => return Ok(report),
            }
            continue;
        };
        let State { running, log, .. } = row.host.ask(origin, Action::Examine(row.role)).await?;
        let daemon = format!("the {} on {}", row.host.daemon_name(row.role), row.host.name);
        if running.is_none() {
            bail!("{daemon} does not run; {log}");
        } else if start.elapsed() >= limit {
            bail!("{daemon} has not joined the cluster within {limit:?}; {log}");
        }
        row.running = running;
        pause(start.elapsed()).await;
    }
}
