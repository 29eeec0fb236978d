//! `devices`, `doctor` and `ping`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use verbline_conf::Config;
use verbline_rpc::{Bulk, CheckStatus, ErrorKind};

use crate::output::{say_json, say_table};

pub async fn devices(config: &Config, json: bool) -> Result<()> {
    let ports = match endpoint_without_secret(config)?.ports().await {
        // An empty list is the true answer here, not a failure.
        Err(cause) if cause.kind() == ErrorKind::NoDevice => {
            complain!("{cause}");
            Vec::new()
        }
        ports => ports?,
    };
    if json {
        return say_json(&ports);
    }
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".into(), |value| value.to_string())
    }
    if !ports.is_empty() {
        let rows = ports.into_iter().map(|port| {
            [
                port.name,
                cell(port.state),
                cell(port.link_layer),
                cell(port.interface),
                cell(port.mtu),
                cell(port.gid),
                port.reason,
            ]
        });
        say_table(["PORT", "STATE", "LINK", "INTERFACE", "MTU", "GID", "USE"], rows)?;
    }
    Ok(())
}

pub async fn doctor(config: &Config, address: Option<&str>, json: bool) -> Result<ExitCode> {
    // Checks of this host need no secret, and without one the server's refusal is the finding.
    let endpoint = match (address, config.endpoint()) {
        (_, Ok(endpoint)) => endpoint,
        (address, Err(problem @ verbline_conf::Error::Secret { .. })) => {
            address.inspect(|_| tracing::warn!("{problem}"));
            endpoint_without_secret(config)?
        }
        (_, Err(other)) => return Err(other.into()),
    };
    let checkup = endpoint.doctor(address).await;
    if json {
        say_json(&checkup)?;
    } else {
        for check in &checkup.checks {
            let status = match check.status {
                CheckStatus::Passed => "ok",
                CheckStatus::Failed => "FAILED",
                _ => "skipped",
            };
            let line = format!(
                "{status:8}{:21}{}",
                check.step,
                check.detail.replace('\n', &format!("\n{:27}", ""))
            );
            say!("{}", line.trim_end())?;
        }
        say!("\n{}", checkup.verdict)?;
    }
    Ok(if checkup.works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn ping(config: &Config, address: &str, count: u32) -> Result<()> {
    let connection = config.endpoint()?.connect(address).await?;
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
