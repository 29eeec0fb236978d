//! The cluster's datanodes, each once: those of the workers file, and any other that the namenode
//! knows, such as one that was started by hand.

use verbline_client::{ClusterReport, DatanodeReport, Health};

use super::view::DaemonView;
use crate::daemon::Role;

/// At least one of `view` and `reported` is there.
pub struct RosterEntry<'a> {
    /// What its host says.
    pub view: Option<&'a DaemonView<'a>>,
    /// What the namenode says.
    pub reported: Option<&'a DatanodeReport>,
    pub is_live: bool,
}

impl RosterEntry<'_> {
    pub fn has_retired(&self) -> bool {
        self.reported.is_some_and(DatanodeReport::has_retired)
    }

    /// Whether it ought to be live. A datanode that has retired may stop.
    pub fn is_expected(&self) -> bool {
        self.is_live || !self.has_retired()
    }
}

/// Pairs each listed datanode with its entry in the report: by its id, or else by its host.
pub fn datanodes<'a>(
    views: &'a [DaemonView<'a>],
    report: Option<&'a ClusterReport>,
) -> Vec<RosterEntry<'a>> {
    let mut listed: Vec<&DaemonView<'_>> = Vec::new();
    for view in views.iter().filter(|view| view.role == Role::Datanode) {
        if !listed.iter().any(|earlier| earlier.is_same_datanode(view)) {
            listed.push(view);
        }
    }
    let mut unclaimed: Vec<_> = report.iter().flat_map(|report| &report.datanodes).collect();
    // Of several on one host, a view that has no id is most likely the one that has fallen silent.
    unclaimed.sort_by_key(|reported| std::cmp::Reverse(reported.last_contact_ms));
    let mut claim = |is_own: &dyn Fn(&DatanodeReport) -> bool| {
        let index = unclaimed.iter().position(|reported| is_own(reported))?;
        Some(unclaimed.remove(index))
    };
    let by_id: Vec<_> = listed
        .iter()
        .map(|view| claim(&|reported| view.datanode_id() == Some(reported.id.as_str())))
        .collect();
    let mut entries = Vec::new();
    for (view, reported) in listed.into_iter().zip(by_id) {
        let is_live = report.is_some_and(|report| view.as_live(report).is_some());
        let reported = reported.or_else(|| claim(&|reported| view.is_on_host_of(reported)));
        entries.push(RosterEntry { view: Some(view), reported, is_live });
    }
    if !unclaimed.is_empty() {
        // With no workers file this host was only a guess, and the datanodes are elsewhere.
        entries.retain(|entry| {
            let is_guess =
                |view: &DaemonView<'_>| view.host.is_assumed_worker && view.process.is_none();
            entry.reported.is_some() || !entry.view.is_some_and(is_guess)
        });
    }
    unclaimed.sort_by_key(|reported| &reported.address);
    for reported in unclaimed {
        let is_live = reported.health == Health::Live;
        entries.push(RosterEntry { view: None, reported: Some(reported), is_live });
    }
    entries
}
