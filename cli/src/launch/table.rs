//! One line for each daemon, and how many of the datanodes are on RDMA.

use anyhow::Result;
use verbline_client::{Client, ClusterReport};
use verbline_rpc::ConnectionInfo;

use super::roster::{self, Entry};
use super::row::Row;
use crate::daemon::{Phase, Role, Running};
use crate::dfsadmin::print_fallbacks;
use crate::output::say_table;

const HEADING: [&str; 7] = ["HOST", "DAEMON", "STATE", "PID", "ADDRESS", "TRANSPORT", "PORT"];

/// What the table has shown.
pub struct Verdict {
    /// Every daemon that the settings name does its work.
    pub are_listed_well: bool,
    /// So does every other datanode that the namenode knows.
    pub are_all_well: bool,
}

#[derive(Default)]
struct Line {
    host: String,
    daemon: String,
    state: String,
    pid: Option<String>,
    address: Option<String>,
    transport: Option<String>,
    rdma_port: Option<String>,
}

impl Line {
    fn of(row: &Row<'_>) -> Self {
        Self {
            host: row.host.name.clone(),
            daemon: row.host.daemon_name(row.role),
            state: row.state.into(),
            pid: row.running.as_ref().map(|running| running.pid.to_string()),
            ..Self::default()
        }
    }

    fn cells(self) -> [String; 7] {
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
        [
            self.host,
            self.daemon,
            self.state,
            or_dash(self.pid),
            or_dash(self.address),
            or_dash(self.transport),
            or_dash(self.rdma_port),
        ]
    }
}

/// What this process has from the active namenode.
struct Contact {
    report: ClusterReport,
    connection: ConnectionInfo,
}

fn namenode_line(row: &Row<'_>, contact: Option<&Contact>) -> Line {
    let mut line = Line::of(row);
    let Some(running) = &row.running else { return line };
    let (Phase::Serving { address, .. }, Some(contact)) = (&running.phase, contact) else {
        line.state += ", but out of touch";
        return line;
    };
    if let Some(member) = row.as_member(&contact.report) {
        line.state += &format!(", {}", member.role);
    }
    let path = &contact.connection.path;
    line.address = Some(address.to_string());
    line.transport = Some(path.transport().to_string());
    line.rdma_port = path.rdma().map(|path| path.peer_port.clone());
    line
}

fn datanode_line(entry: &Entry<'_>) -> Line {
    let mut line = entry.row.map(Line::of).unwrap_or_default();
    if line.pid.is_some() && !entry.is_live {
        line.state += ", but out of touch";
    }
    let Some(known) = entry.known else { return line };
    if entry.row.is_none() {
        line.host = known.host_name.clone();
        line.daemon = Role::Datanode.to_string();
        line.state = known.health.to_string();
        line.address = Some(known.address.clone());
    }
    if known.retirement.is_some() {
        line.state += if entry.has_retired() { ", retired" } else { ", retiring" };
    }
    if entry.is_live {
        line.address = Some(known.address.clone());
        line.transport = Some(known.transport.clone());
        line.rdma_port = known.rdma_port.clone();
    }
    line
}

fn print_count(datanodes: &[Entry<'_>]) -> Result<()> {
    let expected = datanodes.iter().filter(|entry| entry.is_expected()).count();
    let live = datanodes.iter().filter(|entry| entry.is_live).filter_map(|entry| entry.known);
    let on_rdma = live.clone().filter(|known| known.rdma_port.is_some()).count();
    say!("{} of {expected} datanodes are live, {on_rdma} of those on RDMA", live.count())?;
    Ok(())
}

fn print_status_pages(namenode: &Row<'_>) -> Result<()> {
    let Some(Running { phase: Phase::Serving { http, https, .. }, .. }) = &namenode.running else {
        return Ok(());
    };
    for (scheme, address) in [("http", http), ("https", https)] {
        match address {
            Some(any) if any.ip().is_unspecified() => {
                say!("Status page: {scheme}://{}:{}/", namenode.host.name, any.port())?
            }
            Some(address) => say!("Status page: {scheme}://{address}/")?,
            None => {}
        }
    }
    Ok(())
}

pub async fn print(rows: &[Row<'_>], client: Option<&Client>) -> Result<Verdict> {
    let contact = match client {
        Some(client) => Some(Contact {
            report: client.cluster_report().await?,
            connection: client.connection_info().await?,
        }),
        None => None,
    };
    let namenodes: Vec<_> = rows.iter().filter(|row| row.role == Role::Namenode).collect();
    let datanodes = roster::datanodes(rows, contact.as_ref().map(|contact| &contact.report));
    let lines = namenodes
        .iter()
        .map(|row| namenode_line(row, contact.as_ref()))
        .chain(datanodes.iter().map(datanode_line));
    say_table(HEADING, lines.map(Line::cells))?;
    let Some(Contact { report, .. }) = &contact else {
        return Ok(Verdict { are_listed_well: false, are_all_well: false });
    };
    print_count(&datanodes)?;
    for namenode in &namenodes {
        print_status_pages(namenode)?;
    }
    print_fallbacks(report)?;
    if let Some(reason) = &report.safe_mode {
        say!("Safe mode is on: {reason}")?;
    }
    let is_group_whole = namenodes.iter().all(|row| row.running.is_some() && row.has_vote(report));
    let missing: Vec<_> =
        datanodes.iter().filter(|entry| entry.is_expected() && !entry.is_live).collect();
    Ok(Verdict {
        are_listed_well: is_group_whole && missing.iter().all(|entry| entry.row.is_none()),
        are_all_well: is_group_whole && missing.is_empty(),
    })
}
