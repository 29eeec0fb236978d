//! Plans the repair of each block on the agenda. It has replicas that contain their block cut to
//! it, and asks for copies where good ones are too few, and for trims where they are too many.

use std::time::Instant;

use verbline_protocol::{Block, BlockId, DatanodeId, Health, Replica, ReplicaState};

use super::block_set::BlockSet;
use super::repairs::Repairs;
use super::{BLOCKS_PER_ROUND, Cluster};
use crate::namespace::Namespace;

/// The most cuts in one heartbeat's answer.
const CUTS_PER_HEARTBEAT: usize = 1000;

fn needs_cut(replica: Replica, block: Block) -> bool {
    replica.contains(block) && replica != Replica { block, state: ReplicaState::Finalized }
}

impl Cluster {
    /// One round of planning. Returns whether blocks may still be on the agenda.
    pub fn plan_repairs(&mut self, namespace: &Namespace, now: Instant) -> bool {
        for datanode in self.datanodes.values_mut() {
            datanode.lacking.retain(|&block| namespace.is_pending(block));
        }
        if self.forget_dismissed() {
            return true;
        }
        if !self.is_leading {
            // A standby needs no agenda, since a new leader starts with every block.
            self.repairs = Repairs::default();
            return false;
        }
        // While datanodes are returning, the map shows fewer replicas than there are.
        if now.saturating_duration_since(self.started) < self.settings.return_time {
            return false;
        }
        let may_repair = !self.safe_mode.is_on();
        self.note_changes_of_health(now);
        self.recount_pending(namespace, now);
        self.repairs.end_overdue_copies(now);
        self.review_moves(namespace, now);
        self.repairs.agenda.retry_stuck_if_due(now);
        for _ in 0..BLOCKS_PER_ROUND {
            let Some(id) = self.repairs.agenda.pop(may_repair) else { return false };
            self.recount(id, namespace, now);
            self.update_retirements(id, namespace, now);
            if may_repair {
                self.plan_block_repair(id, namespace, now);
            } else {
                self.repairs.agenda.postpone(id);
            }
        }
        true
    }

    fn note_changes_of_health(&mut self, now: Instant) {
        for datanode in self.datanodes.values_mut() {
            let health = datanode.health(&self.settings, now);
            if datanode.planned_health == health {
                continue;
            }
            datanode.planned_health = health;
            match health {
                Health::Live => self.repairs.agenda.retry_stuck(),
                Health::Stale => self.repairs.cancel_copies_involving(datanode.address.id),
                Health::Dead
                    if self.retiring.get(&datanode.address.id).is_some_and(BlockSet::is_empty) => {}
                Health::Dead => {
                    tracing::warn!(
                        "datanode {} is dead; its {} replicas will be replaced",
                        datanode.address.address,
                        datanode.blocks.len()
                    );
                    self.repairs.cancel_copies_involving(datanode.address.id);
                }
                _ => continue,
            }
            self.repairs.agenda.add_rescan(&datanode.blocks);
        }
    }

    fn propose_cuts(&mut self, block: Block) {
        for (holder, replica) in self.replicas.of(block.id) {
            if needs_cut(replica, block)
                && let Some(datanode) = self.datanodes.get_mut(&holder)
            {
                datanode.to_cut.insert(block.id);
            }
        }
    }

    /// The cuts that `holder` is to be sent now, judged by the blocks as they are now.
    pub(super) fn take_cuts(
        &mut self,
        holder: DatanodeId,
        namespace: &Namespace,
    ) -> Vec<(Replica, Block)> {
        let Some(datanode) = self.datanodes.get_mut(&holder) else { return Vec::new() };
        let proposed: Vec<_> =
            std::iter::from_fn(|| datanode.to_cut.pop_first()).take(CUTS_PER_HEARTBEAT).collect();
        let cut = |id| {
            let (block, _) = namespace.finished_block(id)?;
            let replica = self.replicas.on(holder, id)?;
            needs_cut(replica, block).then_some((replica, block))
        };
        proposed.into_iter().filter_map(cut).collect()
    }

    fn plan_block_repair(&mut self, id: BlockId, namespace: &Namespace, now: Instant) {
        let Some((block, file)) = namespace.finished_block(id) else {
            self.repairs.forget(id);
            return;
        };
        self.propose_cuts(block);
        let wanted = usize::from(file.replication);
        let good = self.counted_holders(block, now).count();
        let staying =
            self.counted_holders(block, now).filter(|holder| !self.is_retiring(holder)).count();
        if self.repairs.is_copying(id) {
            // The end of the copy schedules the block again.
        } else if staying < wanted {
            self.offer_to_sources(block, good, now);
        } else {
            self.repairs.forget_failures(id);
            self.propose_trims(block, wanted, now);
        }
    }
}
