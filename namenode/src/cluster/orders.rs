//! Answers heartbeats with orders.
//!
//! Orders whose answer was lost are not sent again, since they may no longer be safe. The datanode
//! is asked to report those blocks instead, which has each planned afresh.

use verbline_protocol::{DatanodeId, ErrorKind, FsResult, Heartbeat, Orders, Registration};

use super::sent_orders::SentOrders;
use super::{Cluster, LastContact};
use crate::namespace::Namespace;

/// The most deletions in one heartbeat's answer.
const DELETIONS_PER_HEARTBEAT: usize = 10_000;

impl Cluster {
    /// The caller must hold the orders back until the namespace is committed, and its lead
    /// confirmed.
    pub fn heartbeat(
        &mut self,
        registration: Registration,
        heartbeat: Heartbeat,
        contact: LastContact,
        namespace: &Namespace,
    ) -> FsResult<Orders> {
        let id = registration.datanode;
        let datanode = self.registered(registration)?;
        if heartbeat.sequence <= datanode.sent.heartbeat {
            return Err(ErrorKind::RetryLater.because("a later heartbeat has come already"));
        }
        datanode.usage = heartbeat.usage;
        datanode.contact = contact;
        datanode.revocations = heartbeat.revocations;
        let sent = std::mem::take(&mut datanode.sent);
        let orders = if sent.heartbeat == heartbeat.last_answered {
            self.new_orders(id, heartbeat.copy_room, namespace)
        } else {
            // The last answer was lost. This one has no new orders, so those in doubt stay few.
            for block in sent.copies {
                self.repairs.cancel_copy(block, id);
            }
            Orders { report: sent.others, ..Orders::default() }
        };
        self.registered(registration)?.sent = SentOrders::of(heartbeat.sequence, &orders);
        Ok(orders)
    }

    fn new_orders(&mut self, id: DatanodeId, copy_room: usize, namespace: &Namespace) -> Orders {
        let mut orders = Orders::default();
        let Some(datanode) = self.datanodes.get_mut(&id) else { return orders };
        // Until its full report is in, the datanode may yet turn out to be ahead of the journal.
        let has_reported = datanode.unconfirmed.is_none();
        if !has_reported || !self.is_leading || self.safe_mode.is_behind() {
            return orders;
        }
        orders.position = namespace.history().last();
        if self.safe_mode.is_on() {
            return orders;
        }
        let now = datanode.contact.time;
        let needless = std::iter::from_fn(|| datanode.to_delete.pop_first());
        orders.delete.extend(needless.take(DELETIONS_PER_HEARTBEAT));
        orders.copy = self.take_copies(id, copy_room, namespace, now);
        orders.moves = self.take_moves(id, namespace, now);
        let most_trims = DELETIONS_PER_HEARTBEAT - orders.delete.len();
        orders.delete.extend(self.decide_trims(id, most_trims, namespace, now));
        orders.check = self.take_checks(id, now);
        orders.cut = self.take_cuts(id, namespace);
        orders
    }
}
