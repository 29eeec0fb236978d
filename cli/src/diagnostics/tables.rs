//! The tables of checks, ports and pairs of ports, which `devices` and `doctor` share.

use anyhow::Result;
use verbline_rpc::{CheckStatus, Checkup, PairReport, PortReport};

use crate::output::say_table;

pub(super) fn say_checks(checkup: &Checkup) -> Result<()> {
    for check in &checkup.checks {
        let status = match check.status {
            CheckStatus::Passed => "ok",
            CheckStatus::Failed => "FAILED",
            _ => "skipped",
        };
        let detail = check.detail.replace('\n', &format!("\n{:27}", ""));
        say!("{}", format!("{status:8}{:21}{detail}", check.step).trim_end())?;
    }
    if checkup.pairs.is_empty() { Ok(()) } else { say_pairs(&checkup.pairs) }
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
    say_table(["PORT", "STATE", "LINK", "INTERFACE", "MTU", "GID", "RATE", "NUMA", "USE"], rows)?;
    Ok(())
}

pub(super) fn say_pairs(pairs: &[PairReport]) -> Result<()> {
    let rows = pairs.iter().map(|pair| {
        let answer = pair.cause.as_ref().map_or("yes".into(), |cause| format!("no: {cause}"));
        [pair.local_port.clone(), pair.peer_port.clone(), pair.rate.to_string(), answer]
    });
    say!("")?;
    say_table(["PORT", "SERVER'S PORT", "RATE", "REACHES"], rows)?;
    Ok(())
}
