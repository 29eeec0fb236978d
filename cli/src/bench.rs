//! `bench serve` and `bench rpc`: calls through the public typed API.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use tokio::task::JoinSet;
use verbline_conf::Config;
use verbline_rpc::Bulk;

use crate::arguments::Load;
use crate::output::{mebibytes_per_second, say_json};
use crate::process::StopSignals;

/// Untimed calls first, so that buffers are registered and pages touched.
const WARM_UP_CALLS: u32 = 100;

#[verbline_rpc::service(name = "bench")]
trait Bench {
    async fn echo(&self, value: Bulk) -> Bulk;
    /// Returns the value's length.
    async fn sink(&self, value: Bulk) -> u64;
}

struct Target;

impl Bench for Target {
    async fn echo(&self, value: Bulk) -> Bulk {
        value
    }

    async fn sink(&self, value: Bulk) -> u64 {
        value.len() as u64
    }
}

pub async fn serve(config: &Config, address: &str) -> Result<()> {
    config.create_secret_if_absent()?;
    let server = config.endpoint()?.server().add(BenchServer::new(Target)).bind(address).await?;
    let mut signals = StopSignals::catch()?;
    tracing::info!("the benchmark server listens on {}", server.local_addr());
    signals.received().await;
    server.shutdown().await;
    Ok(())
}

#[derive(Serialize)]
struct Figures {
    transport: String,
    p50_us: f64,
    p99_us: f64,
    calls_per_s: f64,
    /// Of the requests' payload.
    mib_per_s: f64,
}

pub async fn rpc(config: &Config, load: &Load) -> Result<()> {
    let endpoint = config.endpoint()?;
    let client = BenchClient::new(endpoint.connect(&load.address).await?);
    let path = client.connection().info().await?.path;
    let mut payload = endpoint.buffer(load.size as usize);
    payload.resize(load.size as usize, 0);
    fastrand::fill(&mut payload);
    let payload = payload.freeze();

    make_calls(&client, &payload, load, WARM_UP_CALLS.min(load.calls / 10)).await?;
    let start = Instant::now();
    let mut times = make_calls(&client, &payload, load, load.calls).await?;
    let elapsed = start.elapsed();

    times.sort_unstable();
    let percentile = |percent: usize| {
        times[(times.len() * percent).div_ceil(100) - 1].as_nanos() as f64 / 1000.0
    };
    let figures = Figures {
        transport: path.transport().to_string(),
        p50_us: percentile(50),
        p99_us: percentile(99),
        calls_per_s: f64::from(load.calls) / elapsed.as_secs_f64(),
        mib_per_s: mebibytes_per_second(u64::from(load.calls) * u64::from(load.size), elapsed),
    };
    if load.json {
        return say_json(&figures);
    }
    let Figures { p50_us, p99_us, calls_per_s, mib_per_s, .. } = figures;
    say!("transport: {path}")?;
    Ok(say!(
        "p50 {p50_us:.1} µs, p99 {p99_us:.1} µs, {calls_per_s:.0} calls/s, {mib_per_s:.1} MiB/s"
    )?)
}

/// Shares `calls` among the callers, and returns the time of each.
async fn make_calls(
    client: &BenchClient,
    payload: &Bulk,
    load: &Load,
    calls: u32,
) -> Result<Vec<Duration>> {
    let callers = (0..load.callers).map(|caller| {
        let share = calls / load.callers + u32::from(caller < calls % load.callers);
        let (client, payload, one_way) = (client.clone(), payload.clone(), load.bulk);
        async move {
            let mut times = Vec::with_capacity(share as usize);
            for _ in 0..share {
                let start = Instant::now();
                let is_right = match one_way {
                    true => client.sink(payload.clone()).await? == payload.len() as u64,
                    false => client.echo(payload.clone()).await? == payload,
                };
                times.push(start.elapsed());
                ensure!(is_right, "the server's reply does not match what was sent");
            }
            Ok(times)
        }
    });
    let finished = callers.collect::<JoinSet<_>>().join_all().await;
    Ok(finished.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
