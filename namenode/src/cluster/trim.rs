//! Deletes excess and bad replicas of live blocks, in two steps. A trim is first only proposed.
//! It is decided as its order leaves, and only if enough other datanodes hold good replicas and
//! have been heard from since: one that has just died still counts as live for a while.
//! One of them must also have checked its replica against its checksums, since rot is silent.
//! And each must have told of all that earlier leaders had it delete.

use std::time::{Duration, Instant};

use verbline_protocol::{Block, BlockId, DatanodeId, GenerationStamp, Replica, ReplicaState};

use super::replica_check::{CheckStage, ReplicaCheck};
use super::{Cluster, DatanodeDescriptor};
use crate::namespace::Namespace;

/// Checks that one datanode may have in hand.
const CHECKS_PER_DATANODE: usize = 2000;
/// After this long, a check that is unanswered is given up, and one that has passed is outdated.
const CHECK_TIME: Duration = Duration::from_secs(600);

/// What becomes of a proposed trim.
enum TrimVerdict {
    Keep,
    Wait,
    CheckFirst { survivor: DatanodeId, block: Block },
    Delete(GenerationStamp),
}

impl Cluster {
    pub(super) fn propose_trims(&mut self, block: Block, wanted: usize, now: Instant) {
        let mut kept = self.staying_holders(block, now);
        if kept.len() < wanted {
            return;
        }
        let good = Replica { block, state: ReplicaState::Finalized };
        let replicas = self.replicas.of(block.id);
        let mut needless: Vec<_> =
            replicas.filter(|(_, replica)| *replica != good).map(|(holder, _)| holder).collect();
        while kept.len() > wanted {
            let neighbours = |datanode: &DatanodeDescriptor| {
                kept.iter().filter(|other| other.host == datanode.host).count()
            };
            let worst = (0..kept.len()).max_by_key(|&index| {
                let is_moving_out =
                    kept[index].moving.as_ref().is_some_and(|batch| batch.has(block.id));
                (is_moving_out, neighbours(kept[index]), u64::MAX - kept[index].usage.remaining)
            });
            needless.push(kept.swap_remove(worst.unwrap_or(0)).address.id);
        }
        for holder in needless {
            self.datanodes.entry(holder).and_modify(|datanode| {
                datanode.proposed_trims.entry(block.id).or_insert(now);
            });
        }
    }

    /// Up to `limit` deletions that `holder` is to be sent now. Their replicas stop counting.
    pub(super) fn decide_trims(
        &mut self,
        holder: DatanodeId,
        limit: usize,
        namespace: &Namespace,
        now: Instant,
    ) -> Vec<(BlockId, GenerationStamp)> {
        debug_assert!(self.may_give_orders(), "a standby, or safe mode, orders a deletion");
        let proposed =
            self.datanodes.get(&holder).into_iter().flat_map(|datanode| &datanode.proposed_trims);
        let proposed: Vec<_> = proposed.take(limit).map(|(&id, &since)| (id, since)).collect();
        let mut deletions = Vec::new();
        for (id, since) in proposed {
            match self.judge_trim(holder, id, since, namespace, now) {
                TrimVerdict::Wait => {}
                TrimVerdict::CheckFirst { survivor, block } => {
                    let check = ReplicaCheck { block, stage: CheckStage::Unsent, since: now };
                    if let Some(survivor) = self.datanodes.get_mut(&survivor) {
                        survivor.checks.insert(id, check);
                    }
                }
                TrimVerdict::Keep => {
                    self.withdraw_proposal(holder, id);
                    // The reason may pass unseen, as when a holder is stale between two rounds.
                    self.repairs.schedule([id]);
                }
                TrimVerdict::Delete(stamp) => {
                    self.withdraw_proposal(holder, id);
                    if let Some(datanode) = self.datanodes.get_mut(&holder) {
                        datanode.blocks.remove(id);
                        datanode.being_deleted.insert(id);
                    }
                    deletions.push((id, stamp));
                    self.unlist(holder, id);
                }
            }
        }
        deletions
    }

    /// A block's checks go with its last proposal.
    fn withdraw_proposal(&mut self, holder: DatanodeId, id: BlockId) {
        if let Some(datanode) = self.datanodes.get_mut(&holder) {
            datanode.proposed_trims.remove(&id);
        }
        let holders: Vec<_> = self.replicas.of(id).map(|(holder, _)| holder).collect();
        let mut datanodes = holders.iter().filter_map(|holder| self.datanodes.get(holder));
        if datanodes.any(|datanode| datanode.proposed_trims.contains_key(&id)) {
            return;
        }
        for holder in &holders {
            if let Some(datanode) = self.datanodes.get_mut(holder) {
                datanode.checks.remove(&id);
            }
        }
    }

    /// The checks that `holder` is to be sent now.
    pub(super) fn take_checks(&mut self, holder: DatanodeId, now: Instant) -> Vec<Block> {
        let Some(datanode) = self.datanodes.get_mut(&holder) else { return Vec::new() };
        datanode.checks.retain(|_, check| now.saturating_duration_since(check.since) < CHECK_TIME);
        let mut blocks = Vec::new();
        for check in datanode.checks.values_mut() {
            if check.stage == CheckStage::Unsent {
                check.stage = CheckStage::Sent;
                blocks.push(check.block);
            }
        }
        blocks
    }

    pub(super) fn note_check_passed(&mut self, holder: DatanodeId, block: Block) {
        let Some(datanode) = self.datanodes.get_mut(&holder) else { return };
        if let Some(check) = datanode.checks.get_mut(&block.id).filter(|check| check.block == block)
        {
            check.stage = CheckStage::Passed;
            check.since = datanode.contact.time;
        }
    }

    fn judge_trim(
        &self,
        holder: DatanodeId,
        id: BlockId,
        since: Instant,
        namespace: &Namespace,
        now: Instant,
    ) -> TrimVerdict {
        let Some((block, file)) = namespace.finished_block(id) else { return TrimVerdict::Keep };
        let Some(replica) = self.replicas.on(holder, id) else { return TrimVerdict::Keep };
        let wanted = usize::from(file.replication).max(1);
        let mut others = self.staying_holders(block, now);
        others.retain(|other| other.address.id != holder);
        // One with a higher stamp than the namenode's is cut first, if it has the block's bytes.
        let is_to_be_cut = replica.block.stamp > block.stamp && replica.contains(block);
        if others.len() < wanted || self.repairs.is_copying(id) || is_to_be_cut {
            return TrimVerdict::Keep;
        }
        let mut checks = others
            .iter()
            .filter_map(|other| other.checks.get(&id))
            .filter(|check| check.block == block)
            .peekable();
        if checks.peek().is_none() {
            // At random among equals, so that one whose disk hangs is not asked for ever.
            let not_busy = others.iter().filter(|other| other.checks.len() < CHECKS_PER_DATANODE);
            let survivor = not_busy
                .min_by_key(|other| (other.proposed_trims.contains_key(&id), fastrand::u32(..)));
            return survivor.map_or(TrimVerdict::Wait, |survivor| TrimVerdict::CheckFirst {
                survivor: survivor.address.id,
                block,
            });
        }
        let is_checked = checks.any(|check| check.stage == CheckStage::Passed);
        let epoch = namespace.history().last().epoch;
        let is_heard_from =
            |other: &&&DatanodeDescriptor| other.contact.time > since && other.fenced_at >= epoch;
        let heard_from = others.iter().filter(is_heard_from).count();
        let is_fenced = self.datanodes.get(&holder).is_some_and(|holder| holder.fenced_at >= epoch);
        if is_checked && is_fenced && heard_from >= wanted {
            TrimVerdict::Delete(replica.block.stamp)
        } else {
            TrimVerdict::Wait
        }
    }
}
