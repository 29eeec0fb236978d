//! Waits for daemons that have been launched. A slow one is never stopped: the waits only decide
//! when `start-dfs` reports, and the cluster still forms by itself after that.

use std::time::{Duration, Instant};

use anyhow::Result;
use verbline_client::Client;
use verbline_conf::{Config, keys};

use super::messages::{Action, State};
use super::row::Row;
use super::{complain_of, for_all};
use crate::daemon::{Phase, Role, START_TIME};
use crate::settings::Origin;

/// Each poll may cost a login, so they grow further apart.
pub async fn pause(waited: Duration) {
    tokio::time::sleep(Duration::from_millis(50) + waited.min(Duration::from_secs(10)) / 5).await;
}

impl Row<'_> {
    /// Asks the host about the daemon, and reports it if it has ended. Gives the end of its log.
    async fn examine(&mut self, origin: &Origin) -> Result<String> {
        let State { host_name, running, log } =
            self.host.ask(origin, Action::Examine(self.role)).await?;
        if running.is_none() {
            let role = self.role;
            complain_of(self.host, format_args!("the {role} ended before it was ready; {log}"));
            self.state = "FAILED";
        }
        self.running = running;
        self.host_name = Some(host_name);
        Ok(log)
    }

    fn is_starting(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.phase == Phase::Starting)
    }

    /// Says why the wait for this daemon ends, unless [`Self::examine`] has.
    fn give_up(&self, problem: &str, examined: Result<String>) {
        let role = self.role;
        match examined {
            Ok(_) if self.running.is_none() => {}
            Ok(log) => complain_of(self.host, format_args!("the {role} {problem}; {log}")),
            Err(error) => complain_of(self.host, error),
        }
    }
}

/// Waits for a daemon that is loading its folders or waiting for its devices.
pub async fn wait_until_serving(row: &mut Row<'_>, origin: &Origin) {
    let start = Instant::now();
    if row.is_starting() {
        let role = row.role;
        let notice = format_args!("the {role} is still starting; waiting up to {START_TIME:?}");
        complain_of(row.host, notice);
    }
    while row.is_starting() {
        pause(start.elapsed()).await;
        let examined = row.examine(origin).await;
        if row.is_starting() && start.elapsed() >= START_TIME {
            row.give_up("is still starting, and is left to go on", examined);
            return;
        }
    }
}

/// Waits for the datanodes to register, and for new namenodes to get their votes. `None` if no namenode is active.
pub async fn wait_for_cluster(
    rows: &mut [Row<'_>],
    config: &Config,
    origin: &Origin,
) -> Option<Client> {
    if !rows.iter().any(Row::is_serving_namenode) {
        return None;
    }
    let waited = async {
        let limit = config.get(&keys::RETRY_TIME)?;
        let client = connect(config).await?;
        wait_for_registrations(rows, &client, origin, limit).await?;
        wait_for_members(rows, &client, limit).await?;
        anyhow::Ok(client)
    };
    match waited.await {
        Ok(client) => Some(client),
        Err(error) => {
            for namenode in rows.iter_mut().filter(|row| row.is_serving_namenode()) {
                let examined = namenode.examine(origin).await;
                namenode.give_up(&format!("cannot be reached from here: {error:#}"), examined);
            }
            None
        }
    }
}

pub async fn connect(config: &Config) -> Result<Client> {
    Ok(Client::with_endpoint(&config.for_own_cluster()?, config.endpoint()?).await?)
}

/// After `limit`, the table shows those that are still joining.
async fn wait_for_members(rows: &[Row<'_>], client: &Client, limit: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let report = client.cluster_report().await?;
        let mut namenodes = rows.iter().filter(|row| row.is_serving_namenode());
        if namenodes.all(|row| row.has_vote(&report)) || start.elapsed() >= limit {
            return Ok(());
        }
        pause(start.elapsed()).await;
    }
}

/// Gives up once no datanode has registered for `limit`, and shows the logs of those that are left.
async fn wait_for_registrations(
    rows: &mut [Row<'_>],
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
        let awaited: Vec<_> = rows
            .iter_mut()
            .filter(|row| row.role == Role::Datanode && row.running.is_some())
            .filter(|row| !row.is_starting() && row.as_live(&report).is_none())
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
        for_all(awaited, |row| async move {
            let examined = row.examine(origin).await;
            if is_late && row.as_live(report).is_none() {
                row.give_up(problem, examined);
            }
        })
        .await;
        if is_late {
            return Ok(());
        }
        pause(last_progress.elapsed()).await;
    }
}
