//! Waits for daemons that have been launched. A slow one is never stopped: the waits only decide
//! when `start-dfs` reports, and the cluster still forms by itself after that.

use std::time::{Duration, Instant};

use anyhow::Result;
use verbline_client::Client;
use verbline_conf::{Config, keys};

use super::parallel::for_all;
use super::view::DaemonView;
use crate::daemon::{Role, START_TIME};
use crate::settings::Origin;

/// Each poll may cost a login, so they grow further apart.
pub async fn pause(waited: Duration) {
    tokio::time::sleep(Duration::from_millis(50) + waited.min(Duration::from_secs(10)) / 5).await;
}

/// Says why the wait for a daemon ends, unless [`DaemonView::refresh`] has. `log` is its result.
fn give_up(view: &DaemonView<'_>, problem: &str, log: Result<String>) {
    let role = view.role;
    match log {
        Ok(_) if view.process.is_none() => {}
        Ok(log) => view.host.complain(format_args!("the {role} {problem}; {log}")),
        Err(error) => view.host.complain(error),
    }
}

/// Waits for a daemon that is loading its folders or waiting for its devices.
pub async fn wait_until_serving(view: &mut DaemonView<'_>, origin: &Origin) {
    let start = Instant::now();
    if view.is_starting() {
        let role = view.role;
        let notice = format_args!("the {role} is still starting; waiting up to {START_TIME:?}");
        view.host.complain(notice);
    }
    while view.is_starting() {
        pause(start.elapsed()).await;
        let log = view.refresh(origin).await;
        if view.is_starting() && start.elapsed() >= START_TIME {
            give_up(view, "is still starting, and is left to go on", log);
            return;
        }
    }
}

/// Waits for the datanodes to register, and for new namenodes to get their votes. `None` if no
/// namenode is active.
pub async fn wait_for_cluster(
    views: &mut [DaemonView<'_>],
    config: &Config,
    origin: &Origin,
) -> Option<Client> {
    if !views.iter().any(DaemonView::is_serving_namenode) {
        return None;
    }
    let waited = async {
        let limit = config.get(&keys::RETRY_TIME)?;
        let client = connect(config).await?;
        wait_for_registrations(views, &client, origin, limit).await?;
        wait_for_members(views, &client, limit).await?;
        anyhow::Ok(client)
    };
    match waited.await {
        Ok(client) => Some(client),
        Err(error) => {
            for namenode in views.iter_mut().filter(|view| view.is_serving_namenode()) {
                let log = namenode.refresh(origin).await;
                give_up(namenode, &format!("cannot be reached from here: {error:#}"), log);
            }
            None
        }
    }
}

pub async fn connect(config: &Config) -> Result<Client> {
    Ok(Client::with_endpoint(&config.for_own_cluster()?, config.endpoint()?).await?)
}

/// After `limit`, the table shows those that are still joining.
async fn wait_for_members(
    views: &[DaemonView<'_>],
    client: &Client,
    limit: Duration,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let report = client.cluster_report().await?;
        let mut namenodes = views.iter().filter(|view| view.is_serving_namenode());
        if namenodes.all(|view| view.has_vote(&report)) || start.elapsed() >= limit {
            return Ok(());
        }
        pause(start.elapsed()).await;
    }
}

/// Gives up once no datanode has registered for `limit`, and shows the logs of those that are left.
async fn wait_for_registrations(
    views: &mut [DaemonView<'_>],
    client: &Client,
    origin: &Origin,
    limit: Duration,
) -> Result<()> {
    let problem =
        &format!("has not registered within {limit:?} (dfs.client.retry.time), but keeps trying");
    let mut fewest_awaited = usize::MAX;
    let mut last_progress = Instant::now();
    loop {
        let report = client.cluster_report().await?;
        let awaited: Vec<_> = views
            .iter_mut()
            .filter(|view| view.role == Role::Datanode && view.process.is_some())
            .filter(|view| !view.is_starting() && view.as_live(&report).is_none())
            .collect();
        if awaited.is_empty() {
            return Ok(());
        }
        if awaited.len() < fewest_awaited {
            fewest_awaited = awaited.len();
            last_progress = Instant::now();
        }
        let is_late = last_progress.elapsed() >= limit;
        let report = &report;
        for_all(awaited, |view| async move {
            let log = view.refresh(origin).await;
            if is_late && view.as_live(report).is_none() {
                give_up(view, problem, log);
            }
        })
        .await;
        if is_late {
            return Ok(());
        }
        pause(last_progress.elapsed()).await;
    }
}
