//! One daemon as its host sees it, and how to find it in the namenode's report.

use anyhow::Result;
use verbline_client::{ClusterReport, DatanodeReport, Health, NamenodeReport};
use verbline_conf::is_same_host;

use super::host::Host;
use super::messages::{DaemonStatus, Preparation, Started};
use crate::daemon::{Phase, Process, Role};
use crate::host_names::is_host_of;
use crate::settings::Origin;

/// The most edits by which a standby that is well lags behind.
const SMALL_LAG: u64 = 10_000;

/// What a host last said of one of its daemons.
pub struct DaemonView<'a> {
    pub host: &'a Host,
    pub role: Role,
    /// For the table's column of that name.
    pub state: &'static str,
    /// `None` if it does not run, or if its host has not answered.
    pub process: Option<Process>,
    /// The host's own name for itself, if it has said.
    pub host_name: Option<String>,
}

impl<'h> DaemonView<'h> {
    fn new(host: &'h Host, role: Role, state: &'static str, process: Option<Process>) -> Self {
        debug_assert!(host.roles.contains(&role), "a host is asked only about its own daemons");
        Self { host, role, state, process, host_name: None }
    }

    /// Asks the host about the daemon. A failure is reported, and shows in the state.
    pub async fn query(host: &'h Host, role: Role, origin: &Origin) -> Self {
        match host.status(origin, role).await {
            Ok(DaemonStatus { process, host_name, .. }) => {
                let state = if process.is_some() { "running" } else { "not running" };
                Self { host_name: Some(host_name), ..Self::new(host, role, state, process) }
            }
            Err(error) => {
                host.complain(error);
                Self::new(host, role, "unknown", None)
            }
        }
    }

    /// Has the host start the daemon. A failure is reported, and shows in the state.
    pub async fn launch(
        host: &'h Host,
        role: Role,
        origin: &Origin,
        secret: Option<Vec<u8>>,
        preparation: Option<Preparation>,
    ) -> Self {
        match host.start(origin, role, secret, preparation).await {
            Ok(Started { process, was_running, note }) => {
                if let Some(note) = note {
                    // The start goes on even if standard output is closed.
                    let _ = say!("{note}");
                }
                let state = if was_running { "already running" } else { "started" };
                Self::new(host, role, state, Some(process))
            }
            Err(error) => {
                host.complain(error);
                Self::new(host, role, "FAILED", None)
            }
        }
    }

    /// Asks the host again about a daemon that was launched, and reports it if it has ended.
    /// Returns the end of its log.
    pub async fn refresh(&mut self, origin: &Origin) -> Result<String> {
        let DaemonStatus { host_name, process, log } = self.host.status(origin, self.role).await?;
        if process.is_none() {
            let role = self.role;
            self.host.complain(format_args!("the {role} ended before it was ready; {log}"));
            self.state = "FAILED";
        }
        self.process = process;
        self.host_name = Some(host_name);
        Ok(log)
    }

    pub fn is_starting(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.phase == Phase::Starting)
    }

    pub fn is_serving(&self) -> bool {
        self.process.as_ref().is_some_and(|process| matches!(process.phase, Phase::Serving { .. }))
    }

    /// `None` unless it is a datanode that serves.
    pub fn datanode_id(&self) -> Option<&str> {
        match &self.process.as_ref()?.phase {
            Phase::Serving { id, .. } => id.as_deref(),
            _ => None,
        }
    }

    /// Whether both are one datanode, whose host the workers file has under two names.
    pub fn is_same_datanode(&self, other: &DaemonView<'_>) -> bool {
        if self.role != Role::Datanode || other.role != Role::Datanode {
            return false;
        }
        match (self.datanode_id(), other.datanode_id()) {
            (None, None) => self.host_name.is_some() && self.host_name == other.host_name,
            (one, another) => one == another,
        }
    }

    pub fn is_on_host_of(&self, datanode: &DatanodeReport) -> bool {
        let listed = self.host.name.rsplit('@').next().unwrap_or_default();
        is_host_of(listed, &datanode.address)
            || is_same_host(self.host_name.as_deref().unwrap_or(listed), &datanode.host_name)
    }

    pub fn is_serving_namenode(&self) -> bool {
        self.role == Role::Namenode && self.is_serving()
    }

    /// A serving namenode's entry in the report. While a member is being replaced, two have its
    /// name, and this is the one that can be reached.
    pub fn as_member<'a>(&self, report: &'a ClusterReport) -> Option<&'a NamenodeReport> {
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

    pub fn is_active(&self, report: &ClusterReport) -> bool {
        self.as_member(report).is_some_and(|member| member.role == verbline_client::Role::Active)
    }

    /// Whether it does all that it should. A standby that is far behind does not, since it could
    /// not take over at once.
    pub fn is_well(&self, report: &ClusterReport) -> bool {
        let is_near = |member: &NamenodeReport| member.lag.is_some_and(|lag| lag <= SMALL_LAG);
        match self.role {
            Role::Datanode => self.as_live(report).is_some(),
            Role::Namenode => {
                self.is_serving_namenode()
                    && self.has_vote(report)
                    && self.as_member(report).is_none_or(is_near)
            }
        }
    }

    /// A live datanode's entry in the report. Its host must confirm that it has registered: the
    /// report alone would take a restarted datanode for live before that.
    pub fn as_live<'a>(&self, report: &'a ClusterReport) -> Option<&'a DatanodeReport> {
        let Phase::Serving { id: Some(id), is_registered: true, .. } =
            &self.process.as_ref()?.phase
        else {
            return None;
        };
        report
            .datanodes
            .iter()
            .find(|datanode| datanode.id == *id && datanode.health == Health::Live)
    }
}
