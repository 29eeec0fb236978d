//! `devices`: this host's ports, and which of a server's they reach.

use anyhow::Result;
use serde::Serialize;
use verbline_conf::Config;
use verbline_rpc::{ErrorKind, PairReport, PortReport};

use super::endpoint_without_secret;
use crate::output::{say_json, say_table};

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    port: &'a PortReport,
    /// The server's ports, if one was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    reaches: Option<Vec<&'a str>>,
}

pub async fn devices(config: &Config, address: Option<&str>, json: bool) -> Result<()> {
    let ports = match endpoint_without_secret(config)?.ports().await {
        // An empty list is the true answer here, not a failure.
        Err(cause) if cause.kind() == ErrorKind::NoDevice => {
            complain!("{cause}");
            Vec::new()
        }
        ports => ports?,
    };
    let pairs = match address.filter(|_| !ports.is_empty()) {
        Some(address) => Some(super::endpoint(config)??.pairs(address).await?),
        None => None,
    };
    if json {
        let row =
            |port| Row { port, reaches: pairs.as_deref().map(|pairs| reached_by(port, pairs)) };
        return say_json(&ports.iter().map(row).collect::<Vec<_>>());
    }
    say_ports(&ports)?;
    pairs.as_deref().map_or(Ok(()), say_pairs)
}

fn reached_by<'a>(port: &PortReport, pairs: &'a [PairReport]) -> Vec<&'a str> {
    let working = pairs.iter().filter(|pair| pair.works && pair.local_port == port.name);
    working.map(|pair| &*pair.peer_port).collect()
}

pub(super) fn say_ports(ports: &[PortReport]) -> Result<()> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".into(), |value| value.to_string())
    }
    if ports.is_empty() {
        return Ok(());
    }
    let rows = ports.iter().map(|port| {
        [
            port.name.clone(),
            cell(port.state),
            cell(port.link_layer),
            cell(port.interface.as_ref()),
            cell(port.mtu),
            cell(port.gid.as_ref()),
            cell(port.rate),
            cell(port.numa_node),
            port.reason.clone(),
        ]
    });
    Ok(say_table(
        ["PORT", "STATE", "LINK", "INTERFACE", "MTU", "GID", "RATE", "NUMA", "USE"],
        rows,
    )?)
}

pub(super) fn say_pairs(pairs: &[PairReport]) -> Result<()> {
    let rows = pairs.iter().map(|pair| {
        let answer = pair.cause.as_ref().map_or("yes".into(), |cause| format!("no: {cause}"));
        [pair.local_port.clone(), pair.peer_port.clone(), pair.rate.to_string(), answer]
    });
    say!("")?;
    Ok(say_table(["PORT", "SERVER'S PORT", "RATE", "REACHES"], rows)?)
}
