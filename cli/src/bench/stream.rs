//! `bench rpc --stream`: one stream from the server on each connection.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::task::JoinSet;

use super::options::Load;
use super::service::BenchClient;

#[derive(Serialize)]
pub struct StreamFigures {
    transport: String,
    size: u32,
    pub items_per_s: f64,
    pub mib_per_s: f64,
}

impl StreamFigures {
    pub fn print(&self, label: &str) -> std::io::Result<()> {
        say!("{label}{:.0} items/s, {:.1} MiB/s", self.items_per_s, self.mib_per_s)
    }
}

pub async fn measure_streams(
    clients: &[BenchClient],
    transport: String,
    load: &Load,
) -> Result<StreamFigures> {
    read_all(clients, load.size, load.warm_up_calls()).await?;
    let start = Instant::now();
    read_all(clients, load.size, load.calls).await?;
    let items_per_s = f64::from(load.calls) / start.elapsed().as_secs_f64();
    let mib_per_s = load.mebibytes(items_per_s);
    Ok(StreamFigures { transport, size: load.size, items_per_s, mib_per_s })
}

/// Shares `items` out among the connections.
async fn read_all(clients: &[BenchClient], size: u32, items: u32) -> Result<()> {
    let connections = clients.len() as u32;
    let readers = (0..).zip(clients).map(|(number, client)| {
        let share = items / connections + u32::from(number < items % connections);
        read(client.clone(), size, share)
    });
    readers.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

async fn read(client: BenchClient, size: u32, count: u32) -> Result<()> {
    let mut items = client.produce(size, count).await?;
    let mut bytes = 0;
    while let Some(item) = items.next().await {
        bytes += item?.len() as u64;
    }
    ensure!(bytes == u64::from(size) * u64::from(count), "the stream is not what was asked for");
    Ok(())
}
