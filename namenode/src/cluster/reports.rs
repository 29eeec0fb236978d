//! Takes in datanodes' reports of their replicas.

use verbline_protocol::{
    BlockId, BlockReport, DatanodeId, ErrorKind, FsResult, Health, JournalPosition, REPORT_PAGE,
    Registration, Replica,
};

use super::{BLOCKS_PER_ROUND, Cluster, DatanodeDescriptor};
use crate::namespace::Namespace;

impl Cluster {
    /// It may leave work for [`Self::finish_report`].
    pub fn take_report(
        &mut self,
        registration: Registration,
        report: &BlockReport,
        namespace: &Namespace,
    ) -> FsResult<()> {
        if report.items() > REPORT_PAGE {
            return Err(ErrorKind::InvalidArgument
                .because(format_args!("a report may name {REPORT_PAGE} replicas at most")));
        }
        let holder = registration.datanode;
        let datanode = self.registered(registration)?;
        if report.sequence <= datanode.last_sequence {
            return Ok(());
        }
        // Absence from a full report means something only if no page of it is missing.
        if report.sequence != datanode.last_sequence + 1 {
            return Err(ErrorKind::NotRegistered.because("an earlier report is missing"));
        }
        datanode.last_sequence = report.sequence;
        datanode.fenced_at = datanode.fenced_at.max(report.fenced_at);
        let last_heard = datanode.contact.time;

        for &block in &report.removed {
            self.remove_replica(holder, block, namespace);
        }
        for &replica in report.present.iter().filter(|replica| replica.block.is_possible()) {
            self.add_replica(holder, replica, namespace);
        }
        for &block in &report.failed_copies {
            self.repairs.note_copy_failed(block, holder, last_heard);
        }
        for &block in &report.sound {
            self.note_check_passed(holder, block);
        }
        if report.ends_full_report {
            self.registered(registration)?.has_ended_report = true;
            self.finish_report(registration, namespace)?;
        }
        Ok(())
    }

    /// Forgets one slice of the replicas that a full report has not mentioned. Returns whether the
    /// report is dealt with.
    pub fn finish_report(
        &mut self,
        registration: Registration,
        namespace: &Namespace,
    ) -> FsResult<bool> {
        let holder = registration.datanode;
        let datanode = self.registered(registration)?;
        let last_heard = datanode.contact.time;
        let unconfirmed = datanode.unconfirmed.as_mut().filter(|_| datanode.has_ended_report);
        let Some(unconfirmed) = unconfirmed else { return Ok(true) };
        let gone = unconfirmed.take(BLOCKS_PER_ROUND);
        let is_done = datanode.unconfirmed.take_if(|rest| rest.is_empty()).is_some();
        for block in gone {
            self.remove_replica(holder, block, namespace);
        }
        if is_done {
            self.note_unreported_writes(holder, namespace);
            let is_live = |datanode: &&DatanodeDescriptor| {
                datanode.health(&self.settings, last_heard) == Health::Live
            };
            let live = self.datanodes.values().filter(is_live).count();
            self.safe_mode.note_live_datanodes(live);
        }
        Ok(is_done)
    }

    fn add_replica(&mut self, holder: DatanodeId, replica: Replica, namespace: &Namespace) {
        let block = replica.block;
        self.unlist(holder, block.id);
        let Some(datanode) = self.datanodes.get_mut(&holder) else { return };
        if let Some(unconfirmed) = &mut datanode.unconfirmed {
            unconfirmed.remove(block.id);
        }
        datanode.lacking.remove(&block.id);
        if !namespace.has_issued(block.id, block.stamp) {
            self.safe_mode.note_datanode_ahead(
                &datanode.address.address,
                JournalPosition::default(),
                Some(block),
            );
        }
        if !namespace.has_block(block.id) {
            datanode.to_delete.insert(block.id, block.stamp);
            return;
        }
        if datanode.being_deleted.contains(&block.id) {
            return;
        }
        datanode.blocks.insert(block.id);
        self.retiring.entry(holder).and_modify(|left| left.insert(block.id));
        self.repairs.note_copy_arrived(holder, replica);
        self.replicas.insert(holder, replica);
        // One replica is enough, since a block that has lost others is repaired only afterwards.
        if self.safe_mode.awaits(block.id)
            && namespace
                .finished_block(block.id)
                .is_some_and(|(block, _)| self.readable_holders(block).next().is_some())
        {
            self.safe_mode.stop_awaiting(block.id);
        }
    }

    fn remove_replica(&mut self, holder: DatanodeId, block: BlockId, namespace: &Namespace) {
        self.unlist(holder, block);
        if let Some(datanode) = self.datanodes.get_mut(&holder) {
            datanode.blocks.remove(block);
            // Another leader may have ordered it.
            datanode.to_delete.remove(&block);
            datanode.being_deleted.remove(&block);
            if namespace.is_pending(block) {
                datanode.lacking.insert(block);
            }
        }
    }
}
