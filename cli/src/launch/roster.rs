//! The cluster's datanodes, each once: those of the workers file, and any other that the namenode
//! knows, such as one that was started by hand.

use verbline_client::{ClusterReport, DatanodeReport, Health};

use super::row::Row;
use crate::daemon::Role;

/// At least one of the two views is there.
pub struct Entry<'a> {
    /// What its host says.
    pub row: Option<&'a Row<'a>>,
    /// What the namenode says.
    pub known: Option<&'a DatanodeReport>,
    pub is_live: bool,
}

impl Entry<'_> {
    pub fn has_retired(&self) -> bool {
        let retirement = self.known.and_then(|known| known.retirement.as_ref());
        retirement.is_some_and(|retirement| retirement.is_complete)
    }

    /// One that has retired may stop.
    pub fn is_expected(&self) -> bool {
        self.is_live || !self.has_retired()
    }
}

pub fn datanodes<'a>(rows: &'a [Row<'a>], report: Option<&'a ClusterReport>) -> Vec<Entry<'a>> {
    let mut listed: Vec<&Row<'_>> = Vec::new();
    for row in rows.iter().filter(|row| row.role == Role::Datanode) {
        if !listed.iter().any(|earlier| earlier.is_same_datanode(row)) {
            listed.push(row);
        }
    }
    let mut unclaimed: Vec<_> = report.iter().flat_map(|report| &report.datanodes).collect();
    // Of several on one host, a row that has no id is most likely the one that has fallen silent.
    unclaimed.sort_by_key(|known| std::cmp::Reverse(known.last_contact_ms));
    let mut claim = |is_own: &dyn Fn(&DatanodeReport) -> bool| {
        let place = unclaimed.iter().position(|known| is_own(known))?;
        Some(unclaimed.remove(place))
    };
    let by_id: Vec<_> = listed
        .iter()
        .map(|row| claim(&|known| row.datanode_id() == Some(known.id.as_str())))
        .collect();
    let mut entries = Vec::new();
    for (row, known) in listed.into_iter().zip(by_id) {
        let is_live = report.is_some_and(|report| row.as_live(report).is_some());
        let known = known.or_else(|| claim(&|known| row.is_on_host_of(known)));
        entries.push(Entry { row: Some(row), known, is_live });
    }
    if !unclaimed.is_empty() {
        // With no workers file this host was only a guess, and the datanodes are elsewhere.
        entries.retain(|entry| {
            let is_guess = |row: &Row<'_>| row.host.is_assumed_worker && row.running.is_none();
            entry.known.is_some() || !entry.row.is_some_and(is_guess)
        });
    }
    unclaimed.sort_by_key(|known| &known.address);
    for known in unclaimed {
        let is_live = known.health == Health::Live;
        entries.push(Entry { row: None, known: Some(known), is_live });
    }
    entries
}
