//! What one pair of ports can do, for `doctor --measure`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use verbline_rpc::{Endpoint, ErrorKind, PairReport};

use super::options::Load;
use super::rpc::measure_calls;
use super::service::BenchClient;
use super::stream::measure_streams;

/// A run is repeated, each time with more calls, until it lasts this long.
const LONG_ENOUGH: Duration = Duration::from_millis(300);
const GROWTH: u32 = 4;
const SMALL: u32 = 64;
const LARGE: u32 = 1 << 20;

#[derive(Serialize)]
pub struct PairFigures {
    /// Of 64-byte calls, one at a time.
    pub p50_us: f64,
    pub p99_us: f64,
    /// Of 64-byte calls, with 64 in flight.
    pub calls_per_s: f64,
    /// Of 1 MiB values, with four in flight.
    pub send_gbit_per_s: f64,
    /// Of a stream of 1 MiB values.
    pub receive_gbit_per_s: f64,
}

pub async fn measure(endpoint: &Endpoint, address: &str, pair: &PairReport) -> Result<PairFigures> {
    let clients = &[BenchClient::new(endpoint.connect_over(address, pair).await?)];
    match clients[0].echo("".into()).await {
        Err(error) if error.kind() == ErrorKind::UnknownMethod => {
            return Err(error).context("measuring needs `verbline bench serve` at that address");
        }
        echoed => echoed?,
    };
    let load = |size, callers| Load::new(address, size, callers);
    let calls = async |load: &Load| {
        let figures = measure_calls(endpoint, clients, String::new(), load).await?;
        Ok((figures.calls_per_s, figures))
    };
    let items = async |load: &Load| {
        let figures = measure_streams(clients, String::new(), load).await?;
        Ok((figures.items_per_s, figures))
    };
    let alone = for_long_enough(load(SMALL, 1), calls).await?;
    let many = for_long_enough(load(SMALL, 64), calls).await?;
    let sent = for_long_enough(Load { bulk: true, ..load(LARGE, 4) }, calls).await?;
    let received = for_long_enough(load(LARGE, 4), items).await?;
    let gigabits = |mebibytes: f64| mebibytes * f64::from(8 << 20) / 1e9;
    Ok(PairFigures {
        p50_us: alone.p50_us,
        p99_us: alone.p99_us,
        calls_per_s: many.calls_per_s,
        send_gbit_per_s: gigabits(sent.mib_per_s),
        receive_gbit_per_s: gigabits(received.mib_per_s),
    })
}

/// `run` returns its calls per second beside its figures.
async fn for_long_enough<T>(
    mut load: Load,
    run: impl AsyncFn(&Load) -> Result<(f64, T)>,
) -> Result<T> {
    loop {
        let (per_second, figures) = run(&load).await?;
        if f64::from(load.calls) / per_second >= LONG_ENOUGH.as_secs_f64() {
            return Ok(figures);
        }
        load.calls *= GROWTH;
    }
}
