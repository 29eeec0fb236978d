//! `bench meta` and `bench io`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions};
use verbline_conf::Config;

use super::options::ClusterOptions;
use super::times::measure;
use crate::output::{say_json, say_table};
use crate::process::StopSignals;

const STATUSES_PER_FILE: u32 = 10;
const MIB: usize = 1 << 20;

/// A new directory in a cluster.
struct Scratch {
    client: Client,
    path: String,
    files: u32,
}

impl Scratch {
    fn file(&self, number: u32) -> String {
        format!("{}/f{}", self.path, number % self.files)
    }

    // The operations that are timed. Each hands its state back, as `measure` requires.

    async fn create_empty(self: Arc<Self>, number: u32) -> Result<Arc<Self>> {
        self.client.create(&self.file(number), CreateOptions::new()).await?.close().await?;
        Ok(self)
    }

    async fn status(self: Arc<Self>, number: u32) -> Result<Arc<Self>> {
        self.client.status(&self.file(number)).await?;
        Ok(self)
    }

    async fn remove(self: Arc<Self>, number: u32) -> Result<Arc<Self>> {
        self.client.remove(&self.file(number)).await?;
        Ok(self)
    }
}

/// The files of `bench io`, each of which is one random MiB over and over.
#[derive(Clone)]
struct LargeFiles {
    scratch: Arc<Scratch>,
    bytes: Arc<[u8]>,
    mib: u32,
}

impl LargeFiles {
    async fn write(self, number: u32) -> Result<Self> {
        let path = self.scratch.file(number);
        let mut writer = self.scratch.client.create(&path, CreateOptions::new()).await?;
        for _ in 0..self.mib {
            writer.write_all(&self.bytes).await?;
        }
        writer.close().await?;
        Ok(self)
    }

    /// The client checks every chunk against its writer's checksum.
    async fn read(self, number: u32) -> Result<Self> {
        let mut reader = self.scratch.client.open(&self.scratch.file(number)).await?;
        let mut length = 0;
        while let count @ 1.. = reader.fill_buf().await?.len() {
            reader.consume(count);
            length += count as u64;
        }
        let mib = self.mib;
        ensure!(
            length == u64::from(mib) * MIB as u64,
            "a file of {mib} MiB has given {length} bytes"
        );
        Ok(self)
    }
}

/// Runs `work` in a new directory, which is deleted whatever happens. Returns the transport's name
/// beside the result.
async fn in_scratch<T>(
    config: &Config,
    options: &ClusterOptions,
    files: u32,
    work: impl AsyncFnOnce(&Arc<Scratch>) -> Result<T>,
) -> Result<(String, T)> {
    let client = Client::from_config(config).await?;
    let mut signals = StopSignals::catch()?;
    let transport = client.connection_info().await?.path.transport().to_string();
    let path = format!("{}/verbline-bench-{:08x}", options.under, fastrand::u32(..));
    client.create_dir(&path).await?;
    let scratch = Arc::new(Scratch { client, path, files });
    let outcome = signals.unless_received(work(&scratch)).await;
    let removed = scratch.client.remove_all(&scratch.path).await;
    let value = outcome.context("interrupted")??;
    removed?;
    Ok((transport, value))
}

pub async fn meta(
    config: &Config,
    callers: u32,
    files: u32,
    options: &ClusterOptions,
) -> Result<()> {
    let (transport, [creates, statuses, deletes]) =
        in_scratch(config, options, files, async |scratch| {
            let state = |_| Arc::clone(scratch);
            Ok([
                measure(callers, files, state, Scratch::create_empty).await?,
                measure(callers, STATUSES_PER_FILE * files, state, Scratch::status).await?,
                measure(callers, files, state, Scratch::remove).await?,
            ])
        })
        .await?;
    if options.json {
        return say_json(&serde_json::json!({
            "transport": transport,
            "creates_per_s": creates.per_second(),
            "statuses_per_s": statuses.per_second(),
            "deletes_per_s": deletes.per_second(),
        }));
    }
    say!("transport: {transport}")?;
    let rows = [("create and close", creates), ("status", statuses), ("delete", deletes)].map(
        |(name, times)| {
            [
                name.into(),
                format!("{:.0}", times.per_second()),
                format!("{:.0}", times.percentile_us(50)),
                format!("{:.0}", times.percentile_us(99)),
            ]
        },
    );
    say_table(["OPERATION", "PER SECOND", "P50 µs", "P99 µs"], rows)?;
    Ok(())
}

pub async fn io(config: &Config, mib: u32, files: u32, options: &ClusterOptions) -> Result<()> {
    let mut bytes = vec![0; MIB];
    fastrand::fill(&mut bytes);
    let (transport, times) = in_scratch(config, options, files, async |scratch| {
        let large = LargeFiles { scratch: Arc::clone(scratch), bytes: bytes.into(), mib };
        let written = measure(files, files, |_| large.clone(), LargeFiles::write).await?;
        let read = measure(files, files, |_| large.clone(), LargeFiles::read).await?;
        Ok([written, read])
    })
    .await?;
    let [write, read] = times.map(|times| times.per_second() * f64::from(mib));
    if options.json {
        return say_json(&serde_json::json!({
            "transport": transport,
            "write_mib_per_s": write,
            "read_mib_per_s": read,
        }));
    }
    say!("transport: {transport}\nwrite {write:.0} MiB/s, read {read:.0} MiB/s")?;
    Ok(())
}
