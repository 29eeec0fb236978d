//! Follows the lists of hosts, and tells when a datanode's blocks are all safe without it.
//!
//! A retiring datanode serves reads and copies, but its replicas do not count towards a block's
//! number. So ordinary repair does the work. Only the lists are stored; each leader finds the rest
//! anew.

use std::time::Instant;

use verbline_protocol::{
    BlockId, DatanodeId, ErrorKind, FsResult, Health, Introduction, Retirement,
};

use super::{BLOCKS_PER_ROUND, Cluster, DatanodeDescriptor, LastContact};
use crate::host_lists::{DatanodeNames, HostLists};
use crate::namespace::Namespace;

/// So many of a datanode's blocks are searched for one that is stuck. The others leave in time.
const SAMPLE: usize = 100;

pub(super) fn check_allowed(
    lists: &HostLists,
    newcomer: &Introduction,
    contact: &LastContact,
) -> FsResult<()> {
    let Introduction { address, host_name, .. } = newcomer;
    if lists.allows(&DatanodeNames { announced: address, host_name, source: contact.source }) {
        return Ok(());
    }
    Err(ErrorKind::InvalidArgument.because(format_args!(
        "the datanode at {address} is not in the namenode's dfs.hosts; nothing was deleted\n  try: \
         add it there, and run dfsadmin -refreshNodes"
    )))
}

impl Cluster {
    pub(super) fn is_retiring(&self, datanode: &DatanodeDescriptor) -> bool {
        self.retiring.contains_key(&datanode.address.id)
    }

    pub(super) fn has_retired(&self, datanode: &DatanodeDescriptor) -> bool {
        let left = self.retiring.get(&datanode.address.id);
        left.is_some_and(|left| left.is_empty()) && datanode.unconfirmed.is_none()
    }

    /// Whether it may be given new replicas.
    pub(super) fn takes_replicas(&self, datanode: &DatanodeDescriptor, now: Instant) -> bool {
        datanode.health(&self.settings, now) == Health::Live && !self.is_retiring(datanode)
    }

    /// Refuses lists that would shut out a datanode whose replicas are still needed. Otherwise it
    /// returns a line for each excluded host that is no datanode's.
    pub fn review_hosts(&self, lists: &HostLists, now: Instant) -> FsResult<Vec<String>> {
        let is_needed = |datanode: &&DatanodeDescriptor| {
            datanode.health(&self.settings, now) != Health::Dead
                && !datanode.blocks.is_empty()
                && !self.has_retired(datanode)
        };
        let mut needed = self.datanodes.values().filter(is_needed);
        if let Some(datanode) = needed.find(|datanode| !lists.allows(&datanode.names())) {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "dfs.hosts would shut out {}, which still holds blocks; nothing was changed\n  \
                 try: leave it there, and retire it first by dfs.hosts.exclude",
                datanode.address.address
            )));
        }
        let unknown = lists.excluded.iter().filter(|host| {
            !self.datanodes.values().any(|datanode| host.matches(&datanode.names()))
        });
        Ok(unknown.take(SAMPLE).map(|host| format!("no datanode is known as {host}")).collect())
    }

    /// For new lists, and for a new leader.
    pub fn follow_hosts(&mut self, namespace: &Namespace, now: Instant) {
        for id in self.datanodes.keys().copied().collect::<Vec<_>>() {
            self.follow_hosts_for(id, namespace, now);
        }
    }

    pub(super) fn follow_hosts_for(&mut self, id: DatanodeId, namespace: &Namespace, now: Instant) {
        let Some(datanode) = self.datanodes.get(&id) else { return };
        let lists = namespace.hosts();
        let is_excluded = lists.excludes(&datanode.names());
        let is_silent = datanode.health(&self.settings, now) >= Health::Stale;
        let is_gone = !is_excluded && is_silent && self.has_retired(datanode);
        if is_gone || !lists.allows(&datanode.names()) {
            self.datanodes.entry(id).and_modify(DatanodeDescriptor::dismiss);
            return;
        }
        if is_excluded == self.is_retiring(datanode) {
            return;
        }
        self.repairs.agenda.add_rescan(&datanode.blocks);
        let address = &datanode.address.address;
        if !is_excluded {
            tracing::info!("datanode {address} is back in service");
            self.retiring.remove(&id);
            self.repairs.agenda.retry_stuck();
            return;
        }
        tracing::info!("datanode {address} is retiring");
        let mut left = datanode.blocks.clone();
        // It may report one of these only after the block has ended.
        let open = namespace.pending_blocks().filter(|(_, pending)| pending.pipeline.contains(&id));
        left.extend(open.map(|(_, pending)| pending.block.id));
        self.retiring.insert(id, left);
    }

    /// Forgets one slice of a dismissed datanode. Returns whether there was one.
    pub(super) fn forget_dismissed(&mut self) -> bool {
        let dismissed = self.datanodes.values_mut().find(|datanode| datanode.is_dismissed);
        let Some(datanode) = dismissed else { return false };
        let id = datanode.address.id;
        let gone = datanode.blocks.take(BLOCKS_PER_ROUND);
        if datanode.blocks.is_empty() {
            self.datanodes.remove(&id);
            self.retiring.remove(&id);
            self.repairs.cancel_copies_involving(id);
        }
        for block in gone {
            self.unlist(id, block);
        }
        true
    }

    /// As in HDFS, a file that wants a replica on more datanodes than there are needs only the
    /// usual number.
    fn replicas_needed(&self, replication: u16, now: Instant) -> usize {
        let staying = self.datanodes.values().filter(|node| self.takes_replicas(node, now)).count();
        usize::from(replication).min(staying.max(self.settings.usual_replication))
    }

    /// Notes whether each retiring datanode is still needed for this block.
    pub(super) fn update_retirements(&mut self, id: BlockId, namespace: &Namespace, now: Instant) {
        if self.retiring.is_empty() {
            return;
        }
        let Some((block, file)) = namespace.finished_block(id) else {
            let pipeline = namespace.pipeline_of(id);
            for (_, left) in self.retiring.iter_mut().filter(|(node, _)| !pipeline.contains(node)) {
                left.remove(id);
            }
            return;
        };
        let staying = self.staying_holders(block, now).len();
        if staying >= file.replication.into()
            || staying >= self.replicas_needed(file.replication, now)
        {
            self.retiring.values_mut().for_each(|left| left.remove(id));
            return;
        }
        // One that has retired, and still runs, is of use again.
        let holders = self.good_holders(block, Health::Live, now);
        for holder in holders.iter().map(|holder| holder.address.id).collect::<Vec<_>>() {
            self.retiring.entry(holder).and_modify(|left| left.insert(id));
        }
    }

    pub(super) fn retirement_of(
        &self,
        datanode: &DatanodeDescriptor,
        namespace: &Namespace,
        now: Instant,
    ) -> Option<Retirement> {
        let id = datanode.address.id;
        let left = self.retiring.get(&id)?;
        let open = namespace.pending_blocks().filter(|(_, pending)| pending.pipeline.contains(&id));
        let mut retirement = Retirement::default();
        retirement.is_complete = self.has_retired(datanode);
        retirement.blocks_left = left.len() as u64;
        retirement.open_files = open.count() as u64;
        retirement.obstacle = if self.safe_mode.is_on() && !left.is_empty() {
            Some("nothing is copied in safe mode".into())
        } else {
            left.iter().take(SAMPLE).find_map(|block| self.obstacle(block, namespace, now))
        };
        Some(retirement)
    }

    fn obstacle(&self, id: BlockId, namespace: &Namespace, now: Instant) -> Option<String> {
        let (block, file) = namespace.finished_block(id)?;
        let needed = self.replicas_needed(file.replication, now);
        let holders = self.staying_holders(block, now);
        let staying: Vec<_> =
            self.datanodes.values().filter(|node| self.takes_replicas(node, now)).collect();
        let could_hold = |node: &&&DatanodeDescriptor| {
            node.usage.largest_room >= block.length || node.blocks.contains(id)
        };
        if holders.len() >= needed {
            None
        } else if staying.len() < needed {
            Some(format!(
                "{id} needs {needed} replicas, but only {} live datanodes would be left; add one, \
                 or lower its file's replication",
                staying.len()
            ))
        } else if staying.iter().filter(could_hold).count() < needed {
            Some(format!("too few of the other datanodes have room for {id}"))
        } else if self.good_holders(block, Health::Live, now).is_empty() {
            Some(format!("no live datanode has a good replica of {id}; fsck names its file"))
        } else {
            None
        }
    }
}
