//! Clusters of real processes on this host, over TCP.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod access;
mod commands;
mod contracts;
mod copies;
mod crowds;
mod daemons;
mod disks;
mod files;
mod group;
mod hadoop_clients;
mod hadoop_door;
mod identities;
mod launch;
mod name_folder;
mod namenode;
mod operator;
mod pipeline;
mod protection;
mod reads;
mod recovery;
mod repair;
mod scripts;
mod settings;
mod shell;
mod stored;
mod uploads;
mod web;
mod writers;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions};
use verbline_integration::datanodes;

async fn write(client: &Client, path: &str, bytes: &[u8]) {
    let mut writer = client.create(path, CreateOptions::new().parents(true)).await.unwrap();
    writer.write_all(bytes).await.unwrap();
    writer.close().await.unwrap();
}

async fn read(client: &Client, path: &str) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    client.open(path).await?.read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// The replicas that each datanode has reported.
async fn replicas(client: &Client) -> Vec<u64> {
    datanodes(client).await.iter().map(|datanode| datanode.replicas).collect()
}

async fn replica_files(cluster: &verbline_integration::Cluster) -> usize {
    cluster.host().run("find data* -name 'blk_*' || true").await.lines().count()
}
