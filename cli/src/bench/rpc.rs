//! `bench rpc`: calls through the public typed API.

use anyhow::{Result, ensure};
use serde::Serialize;
use verbline_conf::Config;
use verbline_rpc::{Bulk, ConnectionInfo, Endpoint};

use super::options::Load;
use super::service::{BenchClient, EvolvableBenchClient, random_payload};
use super::stream::{StreamFigures, measure_streams};
use super::times::{Bucket, measure};
use crate::output::say_json;

/// In a sweep, no size moves more bytes than all the calls would at this one.
const SWEEP_FULL_SIZE: u32 = 16 << 10;
/// The longest bar of a histogram, in characters.
const BAR: usize = 50;

#[derive(Serialize)]
#[serde(untagged)]
enum Figures {
    Calls(CallFigures),
    Stream(StreamFigures),
}

#[derive(Serialize)]
pub struct CallFigures {
    transport: String,
    size: u32,
    pub p50_us: f64,
    pub p99_us: f64,
    mean_us: f64,
    pub calls_per_s: f64,
    /// Of the requests' payload.
    pub mib_per_s: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    histogram: Vec<Bucket>,
}

pub async fn run(config: &Config, load: &Load) -> Result<()> {
    ensure!(
        load.stream || load.connections <= load.callers,
        "--connections {} needs at least as many --callers",
        load.connections
    );
    let endpoint = config.endpoint()?;
    let mut clients = Vec::new();
    for _ in 0..load.connections {
        clients.push(BenchClient::new(endpoint.connect(&load.address).await?));
    }
    let ConnectionInfo { path, sealing, .. } = clients[0].connection().info().await?;
    if !load.json {
        say!("transport: {path}")?;
        say!("sealed: {sealing}")?;
    }
    let mut all = Vec::new();
    for step in if load.sweep { sweep(load) } else { vec![load.clone()] } {
        let transport = path.transport().to_string();
        let figures = if load.stream {
            Figures::Stream(measure_streams(&clients, transport, &step).await?)
        } else {
            Figures::Calls(measure_calls(&endpoint, &clients, transport, &step).await?)
        };
        if !load.json {
            let label =
                if load.sweep { format!("{:>7} bytes: ", step.size) } else { String::new() };
            match &figures {
                Figures::Calls(figures) => figures.print(&label)?,
                Figures::Stream(figures) => figures.print(&label)?,
            }
        }
        all.push(figures);
    }
    if !load.json {
        return Ok(());
    }
    if load.sweep { say_json(&all) } else { all.iter().try_for_each(say_json) }
}

fn sweep(load: &Load) -> Vec<Load> {
    let fewest_calls = load.callers.max(10).min(load.calls);
    let step = |size: u32| {
        let calls = (load.calls / size.div_ceil(SWEEP_FULL_SIZE)).max(fewest_calls);
        Load { size, calls, ..load.clone() }
    };
    (6..=22).step_by(2).map(|power| step(1 << power)).collect()
}

impl CallFigures {
    fn print(&self, label: &str) -> std::io::Result<()> {
        let Self { p50_us, p99_us, calls_per_s, mib_per_s, histogram, .. } = self;
        say!(
            "{label}p50 {p50_us:.1} µs, p99 {p99_us:.1} µs, {calls_per_s:.0} calls/s, \
             {mib_per_s:.1} MiB/s"
        )?;
        let fullest = histogram.iter().map(|bucket| bucket.calls).max().unwrap_or(1);
        histogram.iter().try_for_each(|Bucket { under_us, calls }| {
            say!("  < {under_us:>8} µs {calls:>9} {}", "#".repeat((calls * BAR).div_ceil(fullest)))
        })
    }
}

/// The method that is called, with its client.
enum Method {
    Echo(BenchClient),
    InlineEcho(BenchClient),
    EvolvableEcho(EvolvableBenchClient),
    Sink(BenchClient),
    InlineSink(BenchClient),
}

impl Method {
    fn new(client: BenchClient, load: &Load) -> Self {
        if load.evolvable {
            return Self::EvolvableEcho(EvolvableBenchClient::new(client.connection().clone()));
        }
        match (load.bulk, load.inline) {
            (false, false) => Self::Echo(client),
            (false, true) => Self::InlineEcho(client),
            (true, false) => Self::Sink(client),
            (true, true) => Self::InlineSink(client),
        }
    }
}

struct Caller {
    method: Method,
    payload: Bulk,
}

impl Caller {
    async fn call(self: Box<Self>, _number: u32) -> Result<Box<Self>> {
        let Self { method, payload } = &*self;
        let length = payload.len() as u64;
        let is_right = match method {
            Method::Echo(client) => client.echo(payload.clone()).await? == *payload,
            Method::InlineEcho(client) => client.echo_inline(payload.clone()).await? == *payload,
            Method::EvolvableEcho(client) => client.echo(payload.clone()).await? == *payload,
            Method::Sink(client) => client.sink(payload.clone()).await? == length,
            Method::InlineSink(client) => client.sink_inline(payload.clone()).await? == length,
        };
        ensure!(is_right, "the server's reply does not match what was sent");
        Ok(self)
    }
}

pub async fn measure_calls(
    endpoint: &Endpoint,
    clients: &[BenchClient],
    transport: String,
    load: &Load,
) -> Result<CallFigures> {
    let payload = random_payload(endpoint, load.size);
    let new_caller = |number: u32| {
        let client = clients[number as usize % clients.len()].clone();
        Box::new(Caller { method: Method::new(client, load), payload: payload.clone() })
    };
    measure(load.callers, load.warm_up_calls(), new_caller, Caller::call).await?;
    let times = measure(load.callers, load.calls, new_caller, Caller::call).await?;
    Ok(CallFigures {
        transport,
        size: load.size,
        p50_us: times.percentile_us(50),
        p99_us: times.percentile_us(99),
        mean_us: times.mean_us(),
        calls_per_s: times.per_second(),
        mib_per_s: load.mebibytes(times.per_second()),
        histogram: if load.histogram { times.histogram() } else { Vec::new() },
    })
}
