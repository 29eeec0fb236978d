//! One block's write: keeps each packet until it is acknowledged, and mends a pipeline that fails.
//!
//! The caller sends packets that fit the block, and none after the last. After an error it must
//! drop the write. Only [`BlockWrite::await_failure`] may be cancelled. In return, every
//! acknowledged byte is on every datanode of the pipeline that the namenode has committed.
//!
//! A recovery keeps that true by its order:
//!
//! 1. It drops the old pipeline, and has the namenode issue a new stamp.
//! 2. It opens a pipeline of the datanodes that are left. Each must have the acknowledged length,
//!    and takes the stamp, which ends the old write there.
//! 3. It has the namenode commit the stamp, the datanodes and that length. No packet is sent before
//!    that, or a datanode that was left out would still count while it lacks acknowledged bytes.
//! 4. It sends the unacknowledged packets again, and waits for their acknowledgements.
//!
//! If a datanode fails at any step, it starts again with yet another stamp.

use std::collections::VecDeque;

use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Acknowledgement, Block, Chunks, DatanodeAddress, Failure, Grant, PACKET_SIZE, PACKET_WINDOW,
    Packet, PipelineError, WriteKind,
};
use verbline_rpc::Bulk;
use verbline_transfer::{Pause, Pipeline};

use super::adding::add_block;
use super::blame::{Blame, Remedy};
use super::leased_file::{LeasedFile, no_datanode};
use super::unsynced::UnsyncedBlock;
use crate::{Error, ErrorKind, Result};

/// The `sync` and `last` of a [`Packet`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct PacketFlags {
    pub sync: bool,
    pub last: bool,
}

pub(super) struct BlockWrite {
    /// What the namenode has committed, with the length that the pipeline has acknowledged.
    grant: Grant,
    /// The open write to the datanodes of `grant.pipeline`. `None` during a recovery, and once the
    /// last packet is acknowledged.
    downstream: Option<Pipeline>,
    sent: Prefix,
    /// In order and without a gap, up to `sent`.
    unacknowledged: VecDeque<Packet>,
    is_synced_at_end: bool,
    /// Whether a recovery has gone on without a datanode.
    pub has_lost_node: bool,
}

/// The offset in the block at which a packet ends.
fn end_of(packet: &Packet) -> u64 {
    packet.after.length + packet.chunks.data.len() as u64
}

impl BlockWrite {
    fn new(grant: Grant, downstream: Option<Pipeline>) -> Self {
        Self {
            grant,
            downstream,
            sent: Prefix::default(),
            unacknowledged: VecDeque::new(),
            is_synced_at_end: false,
            has_lost_node: false,
        }
    }

    pub async fn add(file: &mut LeasedFile, previous: Option<Block>) -> Result<Self> {
        let (grant, downstream) = add_block(file, previous).await?;
        Ok(Self::new(grant, Some(downstream)))
    }

    /// Goes on with the file's `last` block, if the namenode agrees.
    pub async fn reopen(file: &mut LeasedFile, last: Block) -> Result<Option<Self>> {
        let Some(grant) = file
            .ask(|leader, lease| async move { leader.files.reopen_block(lease, last).await })
            .await?
        else {
            return Ok(None);
        };
        let mut write = Self::new(grant, None);
        write.recover(file, None).await?;
        let stored = write.downstream.as_ref().map(|downstream| downstream.opened.stored);
        write.sent = stored.filter(|stored| stored.length == last.length).ok_or_else(|| {
            ErrorKind::Corrupt
                .because(format_args!("a replica of {} is longer than the block", last.id))
        })?;
        Ok(Some(write))
    }

    /// With the length that has been sent.
    pub fn block(&self) -> Block {
        Block { length: self.sent.length, ..self.grant.block }
    }

    /// For a block that is finished. `None` if its datanodes have all synced it.
    pub fn unsynced(&self) -> Option<UnsyncedBlock> {
        debug_assert!(
            self.downstream.is_none() && self.unacknowledged.is_empty(),
            "the block's last packet is not acknowledged"
        );
        (!self.is_synced_at_end).then(|| UnsyncedBlock {
            block: self.block(),
            pipeline: self.grant.pipeline.clone(),
            min_replicas: self.grant.min_replicas,
            token: self.grant.token.clone(),
        })
    }

    /// Returns once the packet is on its way; the last one, once it is acknowledged.
    pub async fn send(
        &mut self,
        file: &mut LeasedFile,
        data: Bulk,
        PacketFlags { sync, last }: PacketFlags,
    ) -> Result<()> {
        debug_assert!(self.downstream.is_some(), "a packet follows the last one, or an error");
        debug_assert!(
            data.len() <= PACKET_SIZE && self.sent.length + data.len() as u64 <= file.block_size,
            "a packet does not fit its block"
        );
        self.wait_until_at_most(file, PACKET_WINDOW - 1).await?;
        debug_assert!(
            self.unacknowledged.len() < PACKET_WINDOW,
            "the pipeline would drop a packet beyond the window"
        );
        debug_assert!(
            self.unacknowledged.back().is_none_or(|newest| end_of(newest) == self.sent.length),
            "the packets that a recovery would send again have a gap"
        );
        let after = self.sent;
        let checksums = after.compute(&data);
        self.sent = after.extended(data.len(), &checksums);
        let chunks = Chunks { data, checksums: checksums.into() };
        let packet = Packet { after, chunks, sync, last };
        self.downstream.as_ref().ok_or_else(no_datanode)?.packets.send(packet.clone());
        self.unacknowledged.push_back(packet);
        if last {
            self.drain(file).await?;
            self.is_synced_at_end =
                self.downstream.take().is_some_and(|downstream| downstream.opened.syncs_at_end);
        }
        Ok(())
    }

    /// Returns once every packet so far is acknowledged.
    pub async fn drain(&mut self, file: &mut LeasedFile) -> Result<()> {
        self.wait_until_at_most(file, 0).await
    }

    /// Returns once at most `count` packets are unacknowledged, after a recovery if need be.
    async fn wait_until_at_most(&mut self, file: &mut LeasedFile, count: usize) -> Result<()> {
        if let Err(failure) = self.take_acknowledgements(count).await {
            self.recover(file, Some(failure)).await?;
        }
        Ok(())
    }

    /// Until no more than `left` packets are unacknowledged. Cancel-safe.
    async fn take_acknowledgements(&mut self, left: usize) -> Acknowledgement {
        while self.unacknowledged.len() > left
            && let Some(downstream) = &mut self.downstream
        {
            downstream.acknowledgements.next().await?;
            if let Some(packet) = self.unacknowledged.pop_front() {
                self.grant.block.length = end_of(&packet);
            }
        }
        Ok(())
    }

    /// Watches the pipeline while the writer has nothing to send, until it fails. Cancel-safe.
    pub async fn await_failure(&mut self) -> Option<PipelineError> {
        if let Err(failure) = self.take_acknowledgements(0).await {
            return Some(failure);
        }
        Some(self.downstream.as_mut()?.acknowledgements.failure().await)
    }

    /// Goes on under a new stamp, without the datanodes that fail. If too few are left, all of them
    /// get another chance after a pause. With no `failure`, it opens the pipeline of an append.
    /// When it succeeds, every packet is acknowledged.
    pub async fn recover(
        &mut self,
        file: &mut LeasedFile,
        mut failure: Option<PipelineError>,
    ) -> Result<()> {
        let mut retries = file.client.retry_budget();
        let mut blame = Blame::default();
        let mut left_out = Vec::<PipelineError>::new();
        let id = self.grant.block.id;
        loop {
            self.downstream = None;
            // A try that failed after its commit has taken some out of the pipeline for good.
            left_out.retain(|earlier| self.has_member(&earlier.node));
            if let Some(failure) = failure.take() {
                match blame.choose_remedy(&failure) {
                    Remedy::Reconnect => {}
                    Remedy::LeaveOut if self.can_spare(&failure.node, &left_out) => {
                        left_out.push(failure);
                    }
                    remedy => {
                        if remedy == Remedy::LeaveOut {
                            left_out.clear();
                        }
                        let cause = Error::from(failure).within(format!("cannot write {id}"));
                        retries.pause_or(cause).await?;
                    }
                }
            }
            let clock = file.client.datanodes.clock().clone();
            let (resumed, pause) = clock.watch(self.resume(file, &left_out)).await;
            if pause == Pause::Long {
                // Its new connections may have ended for that alone.
                blame = Blame::default();
            }
            match resumed? {
                Ok(()) => {
                    debug_assert!(
                        self.downstream.is_some() && self.unacknowledged.is_empty(),
                        "a recovery has ended before its packets were acknowledged"
                    );
                    return Ok(());
                }
                Err(next) => failure = Some(next),
            }
        }
    }

    fn has_member(&self, node: &DatanodeAddress) -> bool {
        self.grant.pipeline.iter().any(|member| member.id == node.id)
    }

    /// Whether the pipeline keeps its minimum of replicas without `node` as well.
    fn can_spare(&self, node: &DatanodeAddress, left_out: &[PipelineError]) -> bool {
        self.has_member(node)
            && left_out.iter().all(|earlier| earlier.node.id != node.id)
            && self.grant.pipeline.len() - left_out.len() > self.grant.min_replicas.max(1).into()
    }

    /// One try at the steps of a recovery. The outer error ends the write. The inner one is a
    /// datanode's failure, which another try may get past.
    async fn resume(
        &mut self,
        file: &mut LeasedFile,
        left_out: &[PipelineError],
    ) -> Result<Acknowledgement> {
        debug_assert!(self.downstream.is_none(), "the old pipeline is still open");
        debug_assert!(
            left_out.iter().all(|failure| self.has_member(&failure.node)),
            "only a datanode of the pipeline can be left out"
        );
        let Block { id, stamp: committed, length } = self.grant.block;
        let issued = file
            .ask(|leader, lease| async move { leader.files.issue_stamp(lease, id).await })
            .await?;
        let mut nodes = Vec::new();
        for member in &self.grant.pipeline {
            if left_out.iter().any(|failure| failure.node.id == member.id) {
                continue;
            }
            // A datanode may have come back at another address.
            let Some(node) = issued.pipeline.iter().find(|node| node.id == member.id) else {
                let absent = Failure::silence("it is not registered with the namenode");
                return Ok(Err(PipelineError::new(member, absent)));
            };
            nodes.push(node.clone());
        }
        let grant = Grant { block: Block { length, ..issued.block }, pipeline: nodes, ..issued };
        let downstream =
            match file.open_pipeline(&grant, WriteKind::Resume { committed, length }).await {
                Ok(downstream) => downstream.ok_or_else(no_datanode)?,
                Err(failure) => return Ok(Err(failure)),
            };
        let members: &Vec<_> = &grant.pipeline.iter().map(|node| node.id).collect();
        let block = grant.block;
        file.ask(|leader, lease| async move {
            leader.files.commit_pipeline(lease, block, members.clone()).await
        })
        .await?;
        self.grant = grant;
        for failure in left_out {
            file.exclude(failure);
            self.has_lost_node = true;
        }
        for packet in &self.unacknowledged {
            downstream.packets.send(packet.clone());
        }
        self.downstream = Some(downstream);
        Ok(self.take_acknowledgements(0).await)
    }
}
