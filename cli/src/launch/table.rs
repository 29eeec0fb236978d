//! One line for each daemon, and how many of the datanodes are on RDMA.

use anyhow::Result;
use verbline_client::{Client, ClusterReport};
use verbline_rpc::ConnectionInfo;

use super::roster::{self, RosterEntry};
use super::view::DaemonView;
use crate::daemon::{Phase, Process, Role};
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
    fn of(view: &DaemonView<'_>) -> Self {
        Self {
            host: view.host.name.clone(),
            daemon: view.host.daemon_name(view.role),
            state: view.state.into(),
            pid: view.process.as_ref().map(|process| process.pid.to_string()),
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
struct NamenodeAnswer {
    report: ClusterReport,
    connection: ConnectionInfo,
}

fn namenode_line(view: &DaemonView<'_>, answer: Option<&NamenodeAnswer>) -> Line {
    let mut line = Line::of(view);
    let Some(process) = &view.process else { return line };
    let (Phase::Serving { address, .. }, Some(answer)) = (&process.phase, answer) else {
        line.state += ", but out of touch";
        return line;
    };
    if let Some(member) = view.as_member(&answer.report) {
        line.state += &format!(", {}", member.role);
    }
    let path = &answer.connection.path;
    line.address = Some(address.to_string());
    line.transport = Some(path.transport().to_string());
    line.rdma_port = path.rdma().map(|path| path.peer_port.clone());
    line
}

fn datanode_line(entry: &RosterEntry<'_>) -> Line {
    let mut line = entry.view.map(Line::of).unwrap_or_default();
    if line.pid.is_some() && !entry.is_live {
        line.state += ", but out of touch";
    }
    let Some(reported) = entry.reported else { return line };
    if entry.view.is_none() {
        line.host = reported.host_name.clone();
        line.daemon = Role::Datanode.to_string();
        line.state = reported.health.to_string();
        line.address = Some(reported.address.clone());
    }
    if reported.retirement.is_some() {
        line.state += if entry.has_retired() { ", retired" } else { ", retiring" };
    }
    if entry.is_live {
        line.address = Some(reported.address.clone());
        line.transport = Some(reported.transport.clone());
        line.rdma_port = reported.rdma_port.clone();
    }
    line
}

fn print_count(datanodes: &[RosterEntry<'_>]) -> Result<()> {
    let expected = datanodes.iter().filter(|entry| entry.is_expected()).count();
    let live = datanodes.iter().filter(|entry| entry.is_live).filter_map(|entry| entry.reported);
    let on_rdma = live.clone().filter(|reported| reported.rdma_port.is_some()).count();
    say!("{} of {expected} datanodes are live, {on_rdma} of those on RDMA", live.count())?;
    Ok(())
}

fn print_status_pages(namenode: &DaemonView<'_>) -> Result<()> {
    let Some(Process { phase: Phase::Serving { http, https, .. }, .. }) = &namenode.process else {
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

pub async fn print(views: &[DaemonView<'_>], client: Option<&Client>) -> Result<Verdict> {
    let answer = match client {
        Some(client) => Some(NamenodeAnswer {
            report: client.cluster_report().await?,
            connection: client.connection_info().await?,
        }),
        None => None,
    };
    let namenodes: Vec<_> = views.iter().filter(|view| view.role == Role::Namenode).collect();
    let datanodes = roster::datanodes(views, answer.as_ref().map(|answer| &answer.report));
    let lines = namenodes
        .iter()
        .map(|view| namenode_line(view, answer.as_ref()))
        .chain(datanodes.iter().map(datanode_line));
    say_table(HEADING, lines.map(Line::cells))?;
    let Some(NamenodeAnswer { report, .. }) = &answer else {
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
    let is_group_whole =
        namenodes.iter().all(|view| view.process.is_some() && view.has_vote(report));
    let missing: Vec<_> =
        datanodes.iter().filter(|entry| entry.is_expected() && !entry.is_live).collect();
    Ok(Verdict {
        are_listed_well: is_group_whole && missing.iter().all(|entry| entry.view.is_none()),
        are_all_well: is_group_whole && missing.is_empty(),
    })
}
