//! `bench meta` and `bench io`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions};
use verbline_conf::Config;

use super::Place;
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
}

/// Runs `work` in a new directory, which goes whatever happens.
async fn in_scratch<T>(
    config: &Config,
    place: &Place,
    files: u32,
    work: impl AsyncFnOnce(&Arc<Scratch>) -> Result<T>,
) -> Result<(String, T)> {
    let (client, mut signals) = (Client::from_config(config).await?, StopSignals::catch()?);
    let (transport, path) = (
        client.connection_info().await?.path.transport().to_string(),
        format!("{}/verbline-bench-{:08x}", place.under, fastrand::u32(..)),
    );
    client.create_dir(&path).await?;
    let scratch = Arc::new(Scratch { client, path, files });
    let (outcome, removed) = (
        signals.unless_received(work(&scratch)).await,
        scratch.client.remove_all(&scratch.path).await,
    );
    let value = outcome.context("interrupted")??;
    Ok(removed.map(|()| (transport, value))?)
}

pub async fn meta(config: &Config, callers: u32, files: u32, place: &Place) -> Result<()> {
    let (transport, [creates, statuses, deletes]) =
        in_scratch(config, place, files, async |scratch| {
            Ok([
                measure(
                    callers,
                    files,
                    |_| Arc::clone(scratch),
                    |scratch, number| async move {
                        scratch
                            .client
                            .create(&scratch.file(number), CreateOptions::new())
                            .await?
                            .close()
                            .await?;
                        Ok(scratch)
                    },
                )
                .await?,
                measure(
                    callers,
                    STATUSES_PER_FILE * files,
                    |_| Arc::clone(scratch),
                    |scratch, number| async move {
                        scratch.client.status(&scratch.file(number)).await?;
                        Ok(scratch)
                    },
                )
                .await?,
                measure(
                    callers,
                    files,
                    |_| Arc::clone(scratch),
                    |scratch, number| async move {
                        scratch.client.remove(&scratch.file(number)).await?;
                        Ok(scratch)
                    },
                )
                .await?,
            ])
        })
        .await?;
    if place.json {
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
    Ok(say_table(["OPERATION", "PER SECOND", "P50 µs", "P99 µs"], rows)?)
}

pub async fn io(config: &Config, mib: u32, files: u32, place: &Place) -> Result<()> {
    let mut bytes = vec![0; MIB];
    fastrand::fill(&mut bytes);
    let (transport, times) = in_scratch(config, place, files, async |scratch| {
        let state = (Arc::clone(scratch), Arc::<[u8]>::from(bytes), mib);
        let written = measure(
            files,
            files,
            |_| state.clone(),
            |(scratch, bytes, mib), number| async move {
                let mut writer =
                    scratch.client.create(&scratch.file(number), CreateOptions::new()).await?;
                for _ in 0..mib {
                    writer.write_all(&bytes).await?;
                }
                writer.close().await?;
                Ok((scratch, bytes, mib))
            },
        )
        .await?;
        // The client checks every chunk against its writer's checksum.
        let read = measure(
            files,
            files,
            |_| state.clone(),
            |(scratch, bytes, mib), number| async move {
                let (mut reader, mut length) =
                    (scratch.client.open(&scratch.file(number)).await?, 0);
                while let count @ 1.. = reader.fill_buf().await?.len() {
                    reader.consume(count);
                    length += count as u64;
                }
                ensure!(
                    length == u64::from(mib) * MIB as u64,
                    "a file of {mib} MiB has given {length} bytes"
                );
                Ok((scratch, bytes, mib))
            },
        )
        .await?;
        Ok([written, read])
    })
    .await?;
    let [write, read] = times.map(|times| times.per_second() * f64::from(mib));
    if place.json {
        return say_json(&serde_json::json!({
            "transport": transport,
            "write_mib_per_s": write,
            "read_mib_per_s": read,
        }));
    }
    Ok(say!("transport: {transport}\nwrite {write:.0} MiB/s, read {read:.0} MiB/s")?)
}
