//! `bench serve` and `bench rpc`: calls through the public typed API.

use anyhow::{Result, ensure};
use serde::Serialize;
use verbline_conf::Config;
use verbline_rpc::{Bulk, Endpoint};

use super::Load;
use super::times::{Bucket, measure};
use crate::output::say_json;
use crate::process::StopSignals;

/// Untimed calls first, so that buffers are registered and pages touched.
const WARM_UP_CALLS: u32 = 100;
/// In a sweep, no size moves more bytes than all the calls would at this one.
const SWEEP_FULL_SIZE: u32 = 16 << 10;
const BAR: usize = 50;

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
    size: u32,
    p50_us: f64,
    p99_us: f64,
    calls_per_s: f64,
    /// Of the requests' payload.
    mib_per_s: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    histogram: Vec<Bucket>,
}

pub async fn call(config: &Config, load: &Load) -> Result<()> {
    let endpoint = config.endpoint()?;
    let client = BenchClient::new(endpoint.connect(&load.address).await?);
    if !load.json {
        say!("transport: {}", client.connection().info().await?.path)?;
    }
    let fewer = |size: u32| {
        (load.calls / size.div_ceil(SWEEP_FULL_SIZE)).max(load.callers.max(10).min(load.calls))
    };
    let sweep = (6..=22).step_by(2).map(|power| Load {
        size: 1 << power,
        calls: fewer(1 << power),
        ..load.clone()
    });
    let mut all = Vec::new();
    for step in if load.sweep { sweep.collect() } else { vec![load.clone()] } {
        let figures = run(&endpoint, &client, &step).await?;
        if !load.json {
            print(&figures, load.sweep)?;
        }
        all.push(figures);
    }
    match load.json {
        true if load.sweep => say_json(&all),
        true => all.iter().try_for_each(say_json),
        false => Ok(()),
    }
}

fn print(
    Figures { size, p50_us, p99_us, calls_per_s, mib_per_s, histogram, .. }: &Figures,
    shows_size: bool,
) -> std::io::Result<()> {
    let size = if shows_size { format!("{size:>7} bytes: ") } else { String::new() };
    say!(
        "{size}p50 {p50_us:.1} µs, p99 {p99_us:.1} µs, {calls_per_s:.0} calls/s, {mib_per_s:.1} MiB/s"
    )?;
    let fullest = histogram.iter().map(|bucket| bucket.calls).max().unwrap_or(1);
    histogram.iter().try_for_each(|Bucket { under_us, calls }| {
        say!("  < {under_us:>8} µs {calls:>9} {}", "#".repeat((calls * BAR).div_ceil(fullest)))
    })
}

async fn run(endpoint: &Endpoint, client: &BenchClient, load: &Load) -> Result<Figures> {
    let mut payload = endpoint.buffer(load.size as usize);
    payload.resize(load.size as usize, 0);
    fastrand::fill(&mut payload);
    let state = (client.clone(), payload.freeze(), load.bulk);
    let round = |calls| {
        measure(load.callers, calls, &state, |(client, payload, one_way), _| async move {
            let is_right = match one_way {
                true => client.sink(payload.clone()).await? == payload.len() as u64,
                false => client.echo(payload.clone()).await? == payload,
            };
            ensure!(is_right, "the server's reply does not match what was sent");
            Ok((client, payload, one_way))
        })
    };
    round(WARM_UP_CALLS.min(load.calls / 10)).await?;
    let times = round(load.calls).await?;
    Ok(Figures {
        transport: client.connection().info().await?.path.transport().to_string(),
        size: load.size,
        p50_us: times.percentile_us(50),
        p99_us: times.percentile_us(99),
        calls_per_s: times.per_second(),
        mib_per_s: times.per_second() * f64::from(load.size) / f64::from(1 << 20),
        histogram: if load.histogram { times.histogram() } else { Vec::new() },
    })
}
