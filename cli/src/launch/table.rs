//! One line for each daemon, and how many of the datanodes are on RDMA.

use anyhow::Result;
use verbline_client::{Client, ClusterReport, DatanodeReport, Health, NamenodeReport};

use super::host::Host;
use crate::daemon::{Phase, Role, Running};
use crate::dfsadmin::print_fallbacks;
use crate::output::say_table;

pub struct Row<'a> {
    pub host: &'a Host,
    pub role: Role,
    pub state: &'static str,
    pub running: Option<Running>,
}

impl Row<'_> {
    pub fn is_serving_namenode(&self) -> bool {
        let is_serving = |running: &Running| matches!(running.phase, Phase::Serving { .. });
        self.role == Role::Namenode && self.running.as_ref().is_some_and(is_serving)
    }

    /// Of one that is being replaced, this is the new one.
    fn as_member<'a>(&self, report: &'a ClusterReport) -> Option<&'a NamenodeReport> {
        let id = self.host.member.as_ref().filter(|_| self.is_serving_namenode())?;
        let named = report.namenodes.iter().filter(|member| member.name == *id);
        named.min_by_key(|member| member.role == verbline_client::Role::Unreachable)
    }

    /// True for a namenode that is alone.
    pub fn has_vote(&self, report: &ClusterReport) -> bool {
        use verbline_client::Role::{Active, Standby};
        self.host.member.is_none()
            || self.as_member(report).is_some_and(|member| matches!(member.role, Active | Standby))
    }

    /// The report alone would take a restarted datanode for live before it has registered again.
    pub fn as_live<'a>(&self, report: &'a ClusterReport) -> Option<&'a DatanodeReport> {
        let Phase::Serving { id: Some(id), is_registered: true, .. } =
            &self.running.as_ref()?.phase
        else {
            return None;
        };
        report
            .datanodes
            .iter()
            .find(|datanode| datanode.id == *id && datanode.health == Health::Live)
    }
}

/// Returns whether all is well.
pub async fn print(rows: &[Row<'_>], client: Option<&Client>) -> Result<bool> {
    // Two names may lead to one host.
    let mut seen = std::collections::HashSet::new();
    let id = |row: &Row<'_>| match &row.running.as_ref()?.phase {
        Phase::Serving { id, .. } => id.clone(),
        _ => None,
    };
    let rows: Vec<_> = rows.iter().filter(|row| id(row).is_none_or(|id| seen.insert(id))).collect();
    let (report, path) = match client {
        Some(client) => {
            (Some(client.cluster_report().await?), Some(client.connection_info().await?.path))
        }
        None => (None, None),
    };
    let line = |row: &Row<'_>| {
        let live = report.as_ref().and_then(|report| row.as_live(report));
        let (address, transport, port) =
            match (row.running.as_ref().map(|running| &running.phase), live, &path) {
                (_, Some(live), _) => (
                    Some(live.address.clone()),
                    Some(live.transport.clone()),
                    live.rdma_port.clone(),
                ),
                (Some(Phase::Serving { address, .. }), _, Some(path))
                    if row.role == Role::Namenode =>
                {
                    (
                        Some(address.to_string()),
                        Some(path.transport().to_string()),
                        path.rdma().map(|path| path.peer_port.clone()),
                    )
                }
                _ => (None, None, None),
            };
        let state = if row.running.is_some() && address.is_none() {
            format!("{}, but out of touch", row.state)
        } else if let Some(member) = report.as_ref().and_then(|report| row.as_member(report)) {
            format!("{}, {}", row.state, member.role)
        } else {
            row.state.into()
        };
        let [pid, address, transport, port] =
            [row.running.as_ref().map(|running| running.pid.to_string()), address, transport, port]
                .map(|cell| cell.unwrap_or_else(|| "-".into()));
        [
            row.host.name.clone(),
            row.host.daemon_name(row.role),
            state,
            pid,
            address,
            transport,
            port,
        ]
    };
    say_table(
        ["HOST", "DAEMON", "STATE", "PID", "ADDRESS", "TRANSPORT", "PORT"],
        rows.iter().copied().map(line),
    )?;
    let Some(report) = &report else { return Ok(false) };
    let live: Vec<_> = rows.iter().filter_map(|row| row.as_live(report)).collect();
    let (wanted, on_rdma) = (
        rows.iter().filter(|row| row.role == Role::Datanode).count(),
        live.iter().filter(|datanode| datanode.rdma_port.is_some()).count(),
    );
    say!("{} of {wanted} datanodes are live, {on_rdma} of those on RDMA", live.len())?;
    for row in rows.iter().filter(|row| row.role == Role::Namenode) {
        let Some(Running { phase: Phase::Serving { http, https, .. }, .. }) = &row.running else {
            continue;
        };
        for (scheme, address) in [("http", http), ("https", https)] {
            match address {
                Some(any) if any.ip().is_unspecified() => {
                    say!("Status page: {scheme}://{}:{}/", row.host.name, any.port())?
                }
                Some(address) => say!("Status page: {scheme}://{address}/")?,
                None => {}
            }
        }
    }
    print_fallbacks(report)?;
    report.safe_mode.as_ref().map(|reason| say!("Safe mode is on: {reason}")).transpose()?;
    let mut namenodes = rows.iter().filter(|row| row.role == Role::Namenode);
    let is_group_whole = namenodes.all(|row| row.has_vote(report));
    Ok(live.len() == wanted && is_group_whole && rows.iter().all(|row| row.running.is_some()))
}
