//! `devices`, `doctor` and `ping`.

mod ports;
mod report;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use verbline_access::{endpoint_with_token, find_token};
use verbline_conf::Config;
use verbline_rpc::{Bulk, CheckStatus, Checkup, Endpoint};

pub use self::ports::devices;
use self::report::Report;
use crate::output::say_json;

pub async fn doctor(
    config: &Config,
    address: Option<&str>,
    measure: bool,
    json: bool,
) -> Result<ExitCode> {
    // Checks of this host need no secret, and without one the server's refusal is the finding.
    let endpoint = match (address, endpoint(config)?) {
        (_, Ok(endpoint)) => endpoint,
        (address, Err(problem @ verbline_conf::Error::Secret { .. })) => {
            address.inspect(|_| tracing::warn!("{problem}"));
            endpoint_without_secret(config)?
        }
        (_, Err(other)) => return Err(other.into()),
    };
    let works = if let Some(address) = address.filter(|_| measure) {
        let report = Report::gather(&endpoint, address).await;
        if json {
            say_json(&report)?
        } else {
            report.print()?
        }
        report.is_complete()
    } else {
        let checkup = endpoint.doctor(address).await;
        if json {
            say_json(&checkup)?;
        } else {
            say_checks(&checkup)?;
            say!("\n{}", checkup.verdict)?;
        }
        checkup.works
    };
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// With the secret, which any server takes; or with a token, for a user who has only that.
fn endpoint(config: &Config) -> Result<Result<Endpoint, verbline_conf::Error>> {
    let with_secret = config.endpoint();
    if matches!(with_secret, Err(verbline_conf::Error::Secret { .. }))
        && let Some(token) = find_token(config)?
    {
        return Ok(Ok(endpoint_with_token(config, &token)?));
    }
    Ok(with_secret)
}

fn say_checks(checkup: &Checkup) -> Result<()> {
    for check in &checkup.checks {
        let status = match check.status {
            CheckStatus::Passed => "ok",
            CheckStatus::Failed => "FAILED",
            _ => "skipped",
        };
        let detail = check.detail.replace('\n', &format!("\n{:27}", ""));
        say!("{}", format!("{status:8}{:21}{detail}", check.step).trim_end())?;
    }
    if checkup.pairs.is_empty() { Ok(()) } else { ports::say_pairs(&checkup.pairs) }
}

pub async fn ping(config: &Config, address: &str, count: u32) -> Result<()> {
    let connection = endpoint(config)??.connect(address).await?;
    let info = connection.info().await?;
    say!("connected to {} from {}: {}", info.peer_addr, info.local_addr, info.path)?;
    let (mut fastest, mut slowest, mut total) = (Duration::MAX, Duration::ZERO, Duration::ZERO);
    for number in 1..=count {
        let start = Instant::now();
        connection.ping(Bulk::new()).await?;
        let time = start.elapsed();
        (fastest, slowest, total) = (fastest.min(time), slowest.max(time), total + time);
        say!("call {number}: {time:.1?}")?;
    }
    Ok(say!("{count} calls: min {fastest:.1?}, mean {:.1?}, max {slowest:.1?}", total / count)?)
}

/// For looking at this host, which needs no secret.
fn endpoint_without_secret(config: &Config) -> Result<verbline_rpc::Endpoint> {
    Ok(config.endpoint_builder()?.sealing(verbline_rpc::Sealing::None).build()?)
}
