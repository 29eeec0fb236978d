//! One block's write: keeps each packet until it is acknowledged, and mends a pipeline that fails.

use std::collections::VecDeque;

use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Acknowledgement, Block, Chunks, DatanodeAddress, Failure, Grant, PACKET_WINDOW, Packet,
    PipelineError, WriteKind,
};
use verbline_rpc::Bulk;
use verbline_transfer::{Pause, Pipeline};

use super::adding::add_block;
use super::blame::{Blame, Response};
use super::target::{Target, no_datanode};
use super::unsynced::Unsynced;
use crate::{Error, ErrorKind, Result};

/// See [`Packet`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flags {
    pub sync: bool,
    pub last: bool,
}

pub(super) struct BlockWrite {
    /// What the namenode has committed, with the length that the pipeline has acknowledged.
    grant: Grant,
    pipeline: Option<Pipeline>,
    sent: Prefix,
    unacknowledged: VecDeque<Packet>,
    is_synced_at_end: bool,
    pub has_lost_node: bool,
}

impl BlockWrite {
    fn new(grant: Grant, pipeline: Option<Pipeline>) -> Self {
        Self {
            grant,
            pipeline,
            sent: Prefix::default(),
            unacknowledged: VecDeque::new(),
            is_synced_at_end: false,
            has_lost_node: false,
        }
    }

    pub async fn add(target: &mut Target, previous: Option<Block>) -> Result<Self> {
        let (grant, pipeline) = add_block(target, previous).await?;
        Ok(Self::new(grant, Some(pipeline)))
    }

    /// Goes on with the file's `last` block, if the namenode agrees.
    pub async fn reopen(target: &mut Target, last: Block) -> Result<Option<Self>> {
        let Some(grant) = target
            .ask(|leader, lease| async move { leader.files.reopen_block(lease, last).await })
            .await?
        else {
            return Ok(None);
        };
        let mut write = Self::new(grant, None);
        write.recover(target, None).await?;
        write.sent = write
            .pipeline
            .as_ref()
            .map(|pipeline| pipeline.opened.stored)
            .filter(|stored| stored.length == last.length)
            .ok_or_else(|| {
                ErrorKind::Corrupt
                    .because(format_args!("a replica of {} is longer than the block", last.id))
            })?;
        Ok(Some(write))
    }

    /// With the length that has been sent.
    pub fn block(&self) -> Block {
        Block { length: self.sent.length, ..self.grant.block }
    }

    /// `None` if its datanodes have all synced it.
    pub fn unsynced(&self) -> Option<Unsynced> {
        (!self.is_synced_at_end).then(|| Unsynced {
            block: self.block(),
            pipeline: self.grant.pipeline.clone(),
            min_replicas: self.grant.min_replicas,
            token: self.grant.token.clone(),
        })
    }

    /// Returns once the packet is on its way; the last one, once it is acknowledged.
    pub async fn send(
        &mut self,
        target: &mut Target,
        data: Bulk,
        Flags { sync, last }: Flags,
    ) -> Result<()> {
        self.wait_until_at_most(target, PACKET_WINDOW - 1).await?;
        let after = self.sent;
        let checksums = after.compute(&data);
        self.sent = after.extended(data.len(), &checksums);
        let chunks = Chunks { data, checksums: checksums.into() };
        let packet = Packet { after, chunks, sync, last };
        self.pipeline.as_ref().ok_or_else(no_datanode)?.packets.send(packet.clone());
        self.unacknowledged.push_back(packet);
        if last {
            self.drain(target).await?;
            self.is_synced_at_end =
                self.pipeline.take().is_some_and(|pipeline| pipeline.opened.syncs_at_end);
        }
        Ok(())
    }

    pub async fn drain(&mut self, target: &mut Target) -> Result<()> {
        self.wait_until_at_most(target, 0).await
    }

    async fn wait_until_at_most(&mut self, target: &mut Target, count: usize) -> Result<()> {
        if let Err(failure) = self.take_acknowledgements(count).await {
            self.recover(target, Some(failure)).await?;
        }
        Ok(())
    }

    /// Until no more than `left` packets are unacknowledged. Cancel-safe.
    async fn take_acknowledgements(&mut self, left: usize) -> Acknowledgement {
        while self.unacknowledged.len() > left
            && let Some(pipeline) = &mut self.pipeline
        {
            pipeline.acknowledgements.next().await?;
            if let Some(packet) = self.unacknowledged.pop_front() {
                self.grant.block.length = packet.after.length + packet.chunks.data.len() as u64;
            }
        }
        Ok(())
    }

    /// Watches the pipeline while the writer has nothing to send, until it fails. Cancel-safe.
    pub async fn failure(&mut self) -> Option<PipelineError> {
        if let Err(failure) = self.take_acknowledgements(0).await {
            return Some(failure);
        }
        Some(self.pipeline.as_mut()?.acknowledgements.failure().await)
    }

    /// Goes on under a new stamp, without the datanodes that fail. If too few are left, all of them
    /// get another chance after a pause.
    pub async fn recover(
        &mut self,
        target: &mut Target,
        mut failure: Option<PipelineError>,
    ) -> Result<()> {
        let mut patience = target.client.patience();
        let mut blame = Blame::default();
        let mut left_out = Vec::<PipelineError>::new();
        let id = self.grant.block.id;
        loop {
            self.pipeline = None;
            left_out.retain(|earlier| self.has_member(&earlier.node));
            if let Some(failure) = failure.take() {
                match blame.respond_to(&failure) {
                    Response::Reconnect => {}
                    Response::LeaveOut if self.can_spare(&failure.node, &left_out) => {
                        left_out.push(failure);
                    }
                    response => {
                        if response == Response::LeaveOut {
                            left_out.clear();
                        }
                        let cause = Error::from(failure).within(format!("cannot write {id}"));
                        patience.pause_or(cause).await?;
                    }
                }
            }
            let clock = target.client.datanodes.clock().clone();
            let (resumed, pause) = clock.watch(self.resume(target, &left_out)).await;
            if pause == Pause::Long {
                // Its new connections may have ended for that alone.
                blame = Blame::default();
            }
            match resumed? {
                Ok(()) => return Ok(()),
                Err(next) => failure = Some(next),
            }
        }
    }

    fn has_member(&self, node: &DatanodeAddress) -> bool {
        self.grant.pipeline.iter().any(|member| member.id == node.id)
    }

    fn can_spare(&self, node: &DatanodeAddress, left_out: &[PipelineError]) -> bool {
        self.has_member(node)
            && left_out.iter().all(|earlier| earlier.node.id != node.id)
            && self.grant.pipeline.len() - left_out.len() > self.grant.min_replicas.max(1).into()
    }

    /// Restamps the replicas, commits the new pipeline, and sends again what was not acknowledged.
    async fn resume(
        &mut self,
        target: &mut Target,
        left_out: &[PipelineError],
    ) -> Result<Acknowledgement> {
        let Block { id, stamp: committed, length } = self.grant.block;
        let issued = target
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
        let pipeline =
            match target.open_pipeline(&grant, WriteKind::Resume { committed, length }).await {
                Ok(pipeline) => pipeline.ok_or_else(no_datanode)?,
                Err(failure) => return Ok(Err(failure)),
            };
        let members: &Vec<_> = &grant.pipeline.iter().map(|node| node.id).collect();
        let block = grant.block;
        target
            .ask(|leader, lease| async move {
                leader.files.commit_pipeline(lease, block, members.clone()).await
            })
            .await?;
        self.grant = grant;
        for failure in left_out {
            target.avoid(failure);
            self.has_lost_node = true;
        }
        for packet in &self.unacknowledged {
            pipeline.packets.send(packet.clone());
        }
        self.pipeline = Some(pipeline);
        Ok(self.take_acknowledgements(0).await)
    }
}
