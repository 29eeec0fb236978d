//! One daemon as its host sees it, and how to find it in the namenode's report.

use verbline_client::{ClusterReport, DatanodeReport, Health, NamenodeReport};
use verbline_conf::is_same_host;

use super::host::Host;
use crate::daemon::{Phase, Role, Running};
use crate::host_names::is_host_of;

/// In edits.
const SMALL_LAG: u64 = 10_000;

pub struct Row<'a> {
    pub host: &'a Host,
    pub role: Role,
    pub state: &'static str,
    pub running: Option<Running>,
    /// The host's own name for itself, if it has said.
    pub host_name: Option<String>,
}

impl<'h> Row<'h> {
    pub fn new(host: &'h Host, role: Role, state: &'static str, running: Option<Running>) -> Self {
        Self { host, role, state, running, host_name: None }
    }

    /// That of a datanode that serves.
    pub fn datanode_id(&self) -> Option<&str> {
        match &self.running.as_ref()?.phase {
            Phase::Serving { id, .. } => id.as_deref(),
            _ => None,
        }
    }

    /// Whether both are one datanode, whose host the workers file has under two names.
    pub fn is_same_datanode(&self, other: &Row<'_>) -> bool {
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
        let is_serving = |running: &Running| matches!(running.phase, Phase::Serving { .. });
        self.role == Role::Namenode && self.running.as_ref().is_some_and(is_serving)
    }

    /// Of one that is being replaced, this is the new one.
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

    /// Whether it does all that it should. A standby that is far behind could not take over at once.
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
