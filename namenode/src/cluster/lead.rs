//! Every member of the group keeps the map of replicas, but only the leader plans and gives orders.

use super::repairs::Repairs;
use super::{Census, Cluster};
use crate::namespace::Namespace;

impl Cluster {
    pub fn take_lead(&mut self, namespace: &Namespace) {
        debug_assert!(!self.is_leading, "the plans of an earlier lead have not been dropped");
        self.is_leading = true;
        // Only a leader sees a retirement through, so what this member has noted is outdated.
        for id in std::mem::take(&mut self.retiring).into_keys() {
            self.follow_hosts_for(id, namespace, self.started);
        }
        // No report will ever mention a block that is missing.
        self.repairs.agenda.add_rescan(&namespace.block_ids().collect());
    }

    pub(super) fn may_give_orders(&self) -> bool {
        self.is_leading && !self.safe_mode.is_on()
    }

    /// Drops all plans, but keeps the record of orders that have left, which may yet be carried
    /// out.
    pub fn give_up_lead(&mut self) {
        self.is_leading = false;
        self.repairs = Repairs::default();
        self.census = Census::default();
        for datanode in self.datanodes.values_mut() {
            datanode.proposed_trims.clear();
            datanode.checks.clear();
            datanode.to_cut.clear();
            datanode.copy_candidates.clear();
            datanode.moving = None;
        }
    }
}
