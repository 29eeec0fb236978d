//! `start-dfs`, `stop-dfs`, `restart-dfs` and `status`: the whole cluster, from the `workers` file.

pub mod agent;
mod host;
mod messages;
mod one;
mod restart;
mod roster;
mod row;
mod start;
mod table;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use verbline_client::Client;
use verbline_conf::{Address, Config, keys};

use self::host::Host;
use self::messages::{Action, State};
pub use self::one::{DaemonAction, act};
pub use self::restart::restart;
use self::row::Row;
pub use self::start::start;
use crate::daemon::Role;
use crate::output::say_table;
use crate::settings::Origin;

const HOSTS_AT_ONCE: usize = 64;

/// Runs `work` for all items in parallel, and gives the results in their order.
async fn for_all<I, F: Future>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> F,
) -> Vec<F::Output> {
    let work = &work;
    let numbered = stream::iter(items.into_iter().enumerate())
        .map(|(number, item)| async move { (number, work(item).await) });
    let mut results: Vec<_> = numbered.buffer_unordered(HOSTS_AT_ONCE).collect().await;
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// For hosts to compare their settings by.
fn listed_namenodes(config: &Config) -> Result<String> {
    Ok(config.namenode_addresses()?.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}

async fn namenodes_hosts(config: &Config) -> Result<Vec<Host>> {
    let members = config.named_namenodes()?;
    if members.is_empty() {
        return Ok(vec![Host::new(&config.namenode_address()?.host, Role::Namenode).await]);
    }
    let host_of = |(id, address): (String, Address)| async move {
        Host { member: Some(id), ..Host::new(&address.host, Role::Namenode).await }
    };
    Ok(for_all(members, host_of).await)
}

/// The namenodes' hosts, then the others. It says where they come from.
async fn find_hosts(config: &Config) -> Result<Vec<Host>> {
    let mut hosts = namenodes_hosts(config).await?;
    let workers = config.workers()?;
    say!(
        "Config:  {}",
        config.path().map_or("built-in defaults".into(), |path| path.display().to_string())
    )?;
    say!(
        "Workers: {}",
        workers.as_ref().map_or("this host".into(), |(path, _)| path.display().to_string())
    )?;
    let is_assumed = workers.is_none();
    let workers = workers.map_or_else(|| vec!["localhost".into()], |(_, names)| names);
    for worker in for_all(&workers, |name| Host::new(name, Role::Datanode)).await {
        match hosts.iter_mut().find(|host| {
            host.is_local && worker.is_local || host.name.eq_ignore_ascii_case(&worker.name)
        }) {
            Some(same) if same.roles.contains(&Role::Datanode) => {}
            Some(same) => same.roles.push(Role::Datanode),
            None => hosts.push(worker),
        }
    }
    for host in &mut hosts {
        host.is_assumed_worker = is_assumed && host.is_local;
    }
    Ok(hosts)
}

fn daemons(hosts: &[Host]) -> impl Iterator<Item = (&Host, Role)> {
    hosts.iter().flat_map(|host| host.roles.iter().map(move |&role| (host, role)))
}

fn complain_of(host: &Host, problem: impl std::fmt::Display) {
    complain!("{}: {}", host.name, format!("{problem:#}").replace('\n', "\n  "));
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The namenodes go first, so that they do not take the datanodes for lost.
pub async fn stop(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let mut rows = Vec::new();
    let mut is_stopped = true;
    for turn in [Role::Namenode, Role::Datanode] {
        let stops =
            for_all(daemons(&hosts).filter(|(_, role)| *role == turn), |(host, role)| async move {
                (host, host.ask::<String>(origin, Action::Stop(role)).await)
            });
        for (host, outcome) in stops.await {
            is_stopped &= outcome.is_ok();
            rows.push([
                host.name.clone(),
                host.daemon_name(turn),
                outcome
                    .inspect_err(|error| complain_of(host, error))
                    .unwrap_or_else(|_| "unknown".into()),
            ]);
        }
    }
    say_table(["HOST", "DAEMON", "STATE"], rows)?;
    Ok(exit_code(is_stopped))
}

async fn examine_all<'a>(hosts: &'a [Host], origin: &Origin) -> Vec<Row<'a>> {
    for_all(daemons(hosts), |(host, role)| async move {
        match host.ask::<State>(origin, Action::Examine(role)).await {
            Ok(State { running, host_name, .. }) => {
                let state = if running.is_some() { "running" } else { "not running" };
                Row { host_name: Some(host_name), ..Row::new(host, role, state, running) }
            }
            Err(error) => {
                complain_of(host, error);
                Row::new(host, role, "unknown", None)
            }
        }
    })
    .await
}

/// Succeeds only if every daemon runs and every datanode is live.
pub async fn status(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let rows = examine_all(&hosts, origin).await;
    let client =
        Client::from_config(config.for_own_cluster()?.set(keys::RETRY_TIME.name(), 0)).await;
    let client = client.inspect_err(|error| {
        if rows.iter().any(|row| row.running.is_some()) {
            complain!("cannot reach the namenode: {error}")
        }
    });
    let verdict = table::print(&rows, client.ok().as_ref()).await?;
    Ok(exit_code(verdict.are_all_well))
}
