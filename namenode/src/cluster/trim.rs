//! Deletes excess and bad replicas of live blocks, in two steps. A trim is first only proposed.
//! It is decided as its order leaves, and only if enough other datanodes hold good replicas and
//! have been heard from since: one that has just died still counts as live for a while.

use std::time::Instant;

use verbline_protocol::{Block, BlockId, DatanodeId, Health, Replica, ReplicaState, Stamp};

use super::{Cluster, Datanode};
use crate::namespace::Namespace;

impl Cluster {
    pub(super) fn propose_trims(&mut self, block: Block, wanted: usize, now: Instant) {
        let mut kept = self.good_holders(block, Health::Live, now);
        if kept.len() < wanted {
            return;
        }
        let good = Replica { block, state: ReplicaState::Finalized };
        let replicas = self.replicas.get(&block.id).into_iter().flatten();
        let mut needless: Vec<_> =
            replicas.filter(|(_, replica)| *replica != good).map(|(holder, _)| *holder).collect();
        while kept.len() > wanted {
            let neighbours = |datanode: &Datanode| {
                kept.iter().filter(|other| other.host == datanode.host).count()
            };
            let worst = (0..kept.len()).max_by_key(|&index| {
                (neighbours(kept[index]), u64::MAX - kept[index].usage.remaining)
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
    ) -> Vec<(BlockId, Stamp)> {
        let proposed =
            self.datanodes.get(&holder).into_iter().flat_map(|datanode| &datanode.proposed_trims);
        let proposed: Vec<_> = proposed.take(limit).map(|(&id, &since)| (id, since)).collect();
        let mut deletions = Vec::new();
        for (id, since) in proposed {
            let verdict = self.judge(holder, id, since, namespace, now);
            let Some(datanode) =
                self.datanodes.get_mut(&holder).filter(|_| verdict != Verdict::Wait)
            else {
                continue;
            };
            datanode.proposed_trims.remove(&id);
            if let Verdict::Delete(stamp) = verdict {
                datanode.blocks.remove(&id);
                datanode.doomed.insert(id);
                deletions.push((id, stamp));
                self.unlist(holder, id);
            }
        }
        deletions
    }

    fn judge(
        &self,
        holder: DatanodeId,
        id: BlockId,
        since: Instant,
        namespace: &Namespace,
        now: Instant,
    ) -> Verdict {
        let replica = self
            .replicas
            .get(&id)
            .and_then(|replicas| replicas.iter().find(|(other, _)| *other == holder));
        let (Some((block, file)), Some((_, replica))) = (namespace.finished_block(id), replica)
        else {
            return Verdict::Keep;
        };
        let wanted = usize::from(file.replication).max(1);
        let mut others = self.good_holders(block, Health::Live, now);
        others.retain(|other| other.address.id != holder);
        // A higher stamp than the namenode's is never stale.
        if others.len() < wanted || self.repairs.is_copying(id) || replica.block.stamp > block.stamp
        {
            Verdict::Keep
        } else if others.iter().filter(|other| other.contact.time > since).count() < wanted {
            Verdict::Wait
        } else {
            Verdict::Delete(replica.block.stamp)
        }
    }
}

#[derive(PartialEq)]
enum Verdict {
    Keep,
    Wait,
    Delete(Stamp),
}
