//! `demo`: a namenode and three datanodes in this process and a temporary folder.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use verbline_client::{Client, CreateOptions};
use verbline_conf::{Config, keys};
use verbline_datanode::Datanode;
use verbline_namenode::Namenode;
use verbline_protocol::WebAddresses;

use crate::dfsadmin::wait_for_datanodes;
use crate::output::mebibytes_per_second;
use crate::process::StopSignals;

const DATANODES: usize = 3;
const BLOCK_SIZE: u64 = 8 << 20;
const SAMPLE_MEBIBYTES: usize = 32;
const STORED: &str = "/demo";

pub async fn run(config: Config, file: Option<PathBuf>) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    let folder = tempfile::Builder::new()
        .prefix("verbline-demo-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary folder")?;
    let file = file.map_or_else(|| write_sample(folder.path()), Ok)?;
    ensure!(file.is_file(), "{} is not a regular file", file.display());
    signals
        .unless_received(run_cluster(config, folder.path(), &file))
        .await
        .context("interrupted")??;
    folder.close().context("cannot remove the temporary folder")
}

fn write_sample(folder: &Path) -> Result<PathBuf> {
    let path = folder.join("sample");
    let mut file = std::fs::File::create(&path)?;
    let mut bytes = vec![0; 1 << 20];
    for _ in 0..SAMPLE_MEBIBYTES {
        fastrand::fill(&mut bytes);
        file.write_all(&bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

async fn run_cluster(mut config: Config, folder: &Path, file: &Path) -> Result<()> {
    // These override the user's settings, so that the demo never touches a real cluster.
    if let Some(service) = config.nameservice()? {
        config.set(&format!("dfs.ha.namenodes.{service}"), "").set(keys::NAMESERVICES.name(), "");
    }
    config
        .set(keys::NAMENODE_ADDRESS.name(), "127.0.0.1:0")
        .set(keys::NAMENODE_BIND_HOST.name(), "127.0.0.1")
        .set(keys::DATANODE_ADDRESS.name(), "127.0.0.1:0")
        .set(keys::DATANODE_HOST.name(), "127.0.0.1")
        .set(keys::NAME_FOLDER.name(), folder.join("name").display())
        .set(keys::SECRET_FILE.name(), folder.join("secret").display());
    config.create_secret_if_absent()?;
    verbline_namenode::format(&config, false)?;

    let endpoint = config.endpoint()?;
    let namenode = Namenode::start(&config, &endpoint, endpoint.server()).await?;
    config
        .set(keys::NAMENODE_ADDRESS.name(), "")
        .set(keys::DEFAULT_FS.name(), namenode.local_addr());
    let mut datanodes = Vec::new();
    for number in 1..=DATANODES {
        config.set(keys::DATA_FOLDERS.name(), folder.join(format!("data{number}")).display());
        datanodes.push(
            Datanode::start(&config, &endpoint, endpoint.server(), WebAddresses::default()).await?,
        );
    }
    let client = wait_for_datanodes(&config, &endpoint, DATANODES).await?;
    say!("Started a namenode and {DATANODES} datanodes in {}", folder.display())?;
    say!("Transport: {}", client.connection_info().await?.path)?;

    store_and_compare(&client, file).await?;
    let traffic = endpoint.stats().traffic;
    if traffic.bulk_bytes_sent > 0 {
        say!("{} MiB moved on the RDMA bulk path", traffic.bulk_bytes_sent >> 20)?;
    }
    for datanode in datanodes {
        datanode.shutdown().await;
    }
    namenode.shutdown().await;
    Ok(())
}

async fn store_and_compare(client: &Client, file: &Path) -> Result<()> {
    let open = async || {
        tokio::fs::File::open(file).await.with_context(|| format!("cannot open {}", file.display()))
    };
    let start = Instant::now();
    let options = CreateOptions::new().block_size(BLOCK_SIZE).replication(DATANODES as u16);
    let mut source = BufReader::with_capacity(1 << 20, open().await?);
    let mut writer = client.create(STORED, options).await?;
    let length = tokio::io::copy_buf(&mut source, &mut writer).await?;
    writer.close().await?;
    let blocks = length.div_ceil(BLOCK_SIZE);
    let speed = mebibytes_per_second(length, start.elapsed());
    say!("Stored {length} bytes in {blocks} blocks of {DATANODES} replicas, at {speed:.0} MiB/s")?;

    let start = Instant::now();
    let mut stored = client.open(STORED).await?;
    let mut original = open().await?;
    let mut expected = Vec::new();
    ensure!(
        stored.status().length == length,
        "the stored file has {} bytes",
        stored.status().length
    );
    while let found = stored.fill_buf().await?
        && !found.is_empty()
    {
        expected.resize(found.len(), 0);
        original.read_exact(&mut expected).await?;
        ensure!(found == expected, "the bytes read back differ from {}", file.display());
        stored.consume(expected.len());
    }
    say!(
        "Read them back, identical, at {:.0} MiB/s",
        mebibytes_per_second(length, start.elapsed())
    )?;
    Ok(())
}
