//! Which datanodes are in the cluster: one for each id, and one for each address.

use std::time::Instant;

use verbline_protocol::{
    DatanodeAddress, ErrorKind, FsError, FsResult, Health, Introduction, Registration, RunId,
};

use super::retirement::check_allowed;
use super::{BLOCKS_PER_ROUND, Cluster, DatanodeDescriptor, LastContact};
use crate::namespace::Namespace;

/// Another process that has registered with a newcomer's id or address. If it has ended, the
/// newcomer is its restart or its replacement. If not, the two would evict each other for ever.
pub(crate) struct Rival {
    pub address: DatanodeAddress,
    run: RunId,
    /// Whether it is live, and took its place from this very newcomer.
    has_displaced_newcomer: bool,
}

impl Rival {
    /// Fails if the rival still runs, judging by which process, if any, `answers` at its address.
    pub fn check_ended(&self, newcomer: &Introduction, answers: Option<RunId>) -> FsResult<()> {
        if answers.map_or(self.has_displaced_newcomer, |run| run == self.run) {
            return Err(self.refusal(newcomer));
        }
        Ok(())
    }

    fn refusal(&self, newcomer: &Introduction) -> FsError {
        let DatanodeAddress { id, address, .. } = &self.address;
        if *id == newcomer.id {
            ErrorKind::AlreadyExists.because(format_args!(
                "another datanode, at {address}, is running with the same identity, {id}, so one \
                 data folder is a copy of the other; nothing was deleted\n  try: empty the copy, \
                 or stop the other datanode first"
            ))
        } else {
            ErrorKind::AlreadyExists.because(format_args!(
                "another datanode, {id}, is running and has announced the same address, \
                 {address}\n  try: give each its own dfs.datanode.hostname or \
                 dfs.datanode.address"
            ))
        }
    }
}

impl Cluster {
    fn in_place_of<'a>(
        &'a self,
        newcomer: &'a Introduction,
    ) -> impl Iterator<Item = &'a DatanodeDescriptor> {
        self.datanodes.values().filter(|other| {
            other.address.id == newcomer.id || other.address.address == newcomer.address
        })
    }

    pub fn rivals(&self, newcomer: &Introduction, now: Instant) -> Vec<Rival> {
        let others = self.in_place_of(newcomer).filter(|other| {
            other.run != newcomer.run
                && !other.is_stopping
                && other.health(&self.settings, now) != Health::Dead
        });
        let rival = |other: &DatanodeDescriptor| Rival {
            address: other.address.clone(),
            run: other.run,
            has_displaced_newcomer: other.displaced.contains(&newcomer.run)
                && other.health(&self.settings, now) <= Health::Joining,
        };
        others.map(rival).collect()
    }

    /// Forgets one slice of the replicas of another datanode whose address the newcomer has.
    /// Returns whether few enough are left for [`Self::register`].
    pub fn make_way_for(&mut self, newcomer: &Introduction) -> bool {
        let in_the_way = self.datanodes.values_mut().find(|other| {
            other.address.id != newcomer.id
                && other.address.address == newcomer.address
                && other.blocks.len() > BLOCKS_PER_ROUND
        });
        let Some(old) = in_the_way else { return true };
        // If it still runs, it must report them again.
        old.token = fastrand::u64(..);
        let id = old.address.id;
        let gone = old.blocks.take(BLOCKS_PER_ROUND);
        for block in gone {
            self.unlist(id, block);
        }
        false
    }

    /// The newcomer takes the place of its [`Self::rivals`].
    pub fn register(
        &mut self,
        introduction: &Introduction,
        contact: LastContact,
        namespace: &Namespace,
    ) -> FsResult<Registration> {
        check_allowed(namespace.hosts(), introduction, &contact)?;
        let now = contact.time;
        let mut datanode = DatanodeDescriptor::new(self.id, introduction, contact)?;
        let id = introduction.id;
        let replaced: Vec<_> = self.in_place_of(introduction).map(|old| old.address.id).collect();
        for old_id in replaced {
            let Some(old) = self.datanodes.remove(&old_id) else { continue };
            self.retiring.remove(&old_id);
            // A datanode forgets its orders when it registers.
            self.repairs.cancel_copies_involving(old_id);
            if old.run == datanode.run {
                datanode.displaced.extend(old.displaced.last());
            } else {
                datanode.displaced.push(old.run);
            }
            if old_id == id {
                datanode.unconfirmed = Some(old.blocks.clone());
                datanode.blocks = old.blocks;
            } else {
                tracing::warn!("datanode {id} replaces {old_id} at {}", old.address.address);
                for block in old.blocks.iter() {
                    self.unlist(old_id, block);
                }
            }
        }
        if !namespace.history().covers(introduction.position) {
            self.safe_mode.note_datanode_ahead(
                &datanode.address.address,
                introduction.position,
                None,
            );
        }
        tracing::info!(
            "datanode {} registered, over {}",
            datanode.address.address,
            datanode.contact.transport
        );
        let registration = Registration { datanode: id, token: datanode.token };
        self.datanodes.insert(id, datanode);
        self.follow_hosts_for(id, namespace, now);
        Ok(registration)
    }

    pub(super) fn registered(
        &mut self,
        registration: Registration,
    ) -> FsResult<&mut DatanodeDescriptor> {
        let datanode = self
            .datanodes
            .get_mut(&registration.datanode)
            .filter(|datanode| datanode.token == registration.token);
        datanode.ok_or_else(|| {
            ErrorKind::NotRegistered.because("the namenode does not know this registration")
        })
    }

    /// It counts as stale from now on. Its replicas are replaced only once it is dead.
    pub fn note_stop(&mut self, registration: Registration) -> FsResult<()> {
        let datanode = self.registered(registration)?;
        datanode.is_stopping = true;
        tracing::info!("datanode {} is stopping", datanode.address.address);
        Ok(())
    }
}
