//! Waits for the cluster to reach some state, for up to `dfs.client.retry.time`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use verbline_client::{Client, ClusterReport};
use verbline_conf::{Config, keys};
use verbline_rpc::Endpoint;

use super::report::count_live;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub async fn wait_for_datanodes(
    config: &Config,
    endpoint: &Endpoint,
    count: usize,
) -> Result<Client> {
    wait_until(config, endpoint, |report| {
        let live = count_live(report);
        (live < count).then(|| format!("{live} of {count} datanodes are live"))
    })
    .await
}

/// Waits, for the namenode too, until `obstacle` finds none.
pub async fn wait_until(
    config: &Config,
    endpoint: &Endpoint,
    obstacle: impl Fn(&ClusterReport) -> Option<String>,
) -> Result<Client> {
    let limit = config.get(&keys::RETRY_TIME)?;
    let start = Instant::now();
    let client = Client::unconnected(config, endpoint.clone())?;
    loop {
        let Some(obstacle) = obstacle(&client.cluster_report().await?) else { return Ok(client) };
        if start.elapsed() >= limit {
            bail!("gave up after {limit:?} (dfs.client.retry.time): {obstacle}");
        }
        tokio::time::sleep(POLL_INTERVAL + start.elapsed() / 50).await;
    }
}
