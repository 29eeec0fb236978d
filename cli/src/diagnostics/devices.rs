//! `devices`: this host's ports, and which of a server's they reach.

use anyhow::Result;
use serde::Serialize;
use verbline_conf::Config;
use verbline_rpc::{ErrorKind, PairReport, PortReport};

use super::endpoints;
use super::tables::{say_pairs, say_ports};
use crate::output::{Format, say_json};

#[derive(Serialize)]
struct PortJson<'a> {
    #[serde(flatten)]
    port: &'a PortReport,
    /// The server's ports, if one was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    reaches: Option<Vec<&'a str>>,
}

pub async fn devices(config: &Config, address: Option<&str>, format: Format) -> Result<()> {
    let ports = match endpoints::anonymous(config)?.ports().await {
        // An empty list is the true answer here, not a failure.
        Err(cause) if cause.kind() == ErrorKind::NoDevice => {
            complain!("{cause}");
            Vec::new()
        }
        ports => ports?,
    };
    let pairs = match address.filter(|_| !ports.is_empty()) {
        Some(address) => Some(endpoints::authenticated(config)?.pairs(address).await?),
        None => None,
    };
    if let Format::Json = format {
        let row = |port| PortJson {
            port,
            reaches: pairs.as_deref().map(|pairs| reached_by(port, pairs)),
        };
        return say_json(&ports.iter().map(row).collect::<Vec<_>>());
    }
    say_ports(&ports)?;
    pairs.as_deref().map_or(Ok(()), say_pairs)
}

fn reached_by<'a>(port: &PortReport, pairs: &'a [PairReport]) -> Vec<&'a str> {
    let working = pairs.iter().filter(|pair| pair.works && pair.local_port == port.name);
    working.map(|pair| &*pair.peer_port).collect()
}
