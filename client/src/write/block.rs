//! One block's write: keeps each packet until it is acknowledged, and mends a chain that fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::task::AbortOnDropHandle;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Block, ChainError, Chunks, DatanodeAddress, Failure, Grant, PACKET_WINDOW, Packet, WriteKind,
};
use verbline_rpc::Bulk;
use verbline_transfer::Chain;

use super::blame::{Blame, Response};
use super::target::Target;
use super::unsynced::Unsynced;
use crate::retry::Patience;
use crate::{Error, ErrorKind, Result};

type Sent = std::result::Result<(), ChainError>;

/// See [`Packet`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flags {
    pub sync: bool,
    pub last: bool,
}

pub(super) struct BlockWrite {
    /// What the namenode has committed, with the length that the chain has acknowledged.
    grant: Grant,
    chain: Option<Arc<Chain>>,
    sent: Prefix,
    unacknowledged: VecDeque<Packet>,
    /// One for each of those, unless the chain has failed.
    calls: VecDeque<AbortOnDropHandle<Sent>>,
    is_synced_at_end: bool,
    pub has_lost_node: bool,
}

impl BlockWrite {
    fn new(grant: Grant, chain: Option<Chain>) -> Self {
        Self {
            grant,
            chain: chain.map(Arc::new),
            sent: Prefix::default(),
            unacknowledged: VecDeque::new(),
            calls: VecDeque::new(),
            is_synced_at_end: false,
            has_lost_node: false,
        }
    }

    /// Adds a block and opens its chain. A datanode that fails is left out for a while; one that is
    /// only busy is asked again.
    pub async fn add(target: &mut Target, previous: Option<Block>) -> Result<Self> {
        target.forgive_old_failures();
        let mut patience = target.client.patience();
        let mut blame = Blame::default();
        loop {
            let granted = target
                .ask(|files, lease| {
                    files.add_block(lease, previous, target.failed.keys().copied().collect())
                })
                .await;
            let grant = match granted {
                Ok(grant) => grant,
                Err(error) => {
                    Self::reconsider(target, &mut patience, error).await?;
                    continue;
                }
            };
            let failure = match target.open_chain(&grant, WriteKind::New).await {
                Ok(Some(chain)) => {
                    let (replicas, wanted) = (grant.chain.len(), target.replication);
                    if replicas < wanted.into()
                        && !target.client.warned_of_short_chain.swap(true, Ordering::Relaxed)
                    {
                        tracing::warn!(
                            "writing {replicas} of {wanted} replicas, because no more datanodes \
                             can take a block"
                        );
                    }
                    return Ok(Self::new(grant, Some(chain)));
                }
                failed => failed.err(),
            };
            target.ask(|files, lease| files.abandon_block(lease, grant.block.id)).await?;
            let Some(failure) = failure else {
                patience.pause_or(no_datanode()).await?;
                continue;
            };
            match blame.respond_to(&failure) {
                Response::Reconnect => {}
                Response::LeaveOut if target.avoid(&failure) => {}
                Response::LeaveOut | Response::Wait => patience.pause_or(failure.into()).await?,
            }
        }
    }

    /// No block was granted. If that is for want of datanodes that could not be reached, they may
    /// only be restarting.
    async fn reconsider(target: &mut Target, patience: &mut Patience, error: Error) -> Result<()> {
        let failures: Vec<_> = target.failed.drain().map(|(_, (_, failure))| failure).collect();

        let causes: String = failures.iter().map(|failure| format!("\n  {failure}")).collect();
        let error = error.kind().because(format_args!("{error}{causes}"));
        let may_return =
            failures.iter().any(|failure| failure.cause.kind() == ErrorKind::Unavailable);
        if may_return && error.kind() == ErrorKind::NoSpace {
            patience.pause_or(error).await
        } else {
            Err(error)
        }
    }

    /// Goes on with the file's `last` block, if the namenode agrees.
    pub async fn reopen(target: &mut Target, last: Block) -> Result<Option<Self>> {
        let Some(grant) = target.ask(|files, lease| files.reopen_block(lease, last)).await? else {
            return Ok(None);
        };
        let mut write = Self::new(grant, None);
        write.recover(target, None).await?;
        write.sent = write
            .chain
            .as_ref()
            .map(|chain| chain.opened.stored)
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
            chain: self.grant.chain.clone(),
            min_replicas: self.grant.min_replicas,
            token: self.grant.token.clone(),
        })
    }

    /// Returns once the packet is on its way; an empty or last one, once it is acknowledged.
    pub async fn send(
        &mut self,
        target: &mut Target,
        data: Bulk,
        Flags { sync, last }: Flags,
    ) -> Result<()> {
        self.wait_until_at_most(target, PACKET_WINDOW - 1).await?;
        let (after, checksums) = (self.sent, self.sent.compute(&data));
        self.sent = after.extended(data.len(), &checksums);
        // Nothing marks an empty packet as earlier than the next, so none may be in flight with it.
        let must_wait = last || data.is_empty();
        let packet = Packet {
            block: self.grant.block.id,
            stamp: self.grant.block.stamp,
            after,
            chunks: Chunks { data, checksums: checksums.into() },
            sync,
            last,
        };
        let chain = self.chain.clone().ok_or_else(no_datanode)?;
        self.unacknowledged.push_back(packet.clone());
        self.calls.push_back(AbortOnDropHandle::new(tokio::spawn(async move {
            chain.send(packet).await
        })));
        if must_wait {
            self.drain(target).await?;
        }
        if last {
            self.is_synced_at_end =
                self.chain.take().is_some_and(|chain| chain.opened.syncs_at_end);
        }
        Ok(())
    }

    pub async fn drain(&mut self, target: &mut Target) -> Result<()> {
        self.wait_until_at_most(target, 0).await
    }

    async fn wait_until_at_most(&mut self, target: &mut Target, count: usize) -> Result<()> {
        while self.calls.len() > count
            && let Some(oldest) = self.calls.pop_front()
        {
            match oldest.await.map_err(|error| ErrorKind::Other.because(error))? {
                Ok(()) => self.acknowledge_oldest(),
                Err(failure) => self.recover(target, Some(failure)).await?,
            }
        }
        Ok(())
    }

    fn acknowledge_oldest(&mut self) {
        if let Some(packet) = self.unacknowledged.pop_front() {
            self.grant.block.length = packet.after.length + packet.chunks.data.len() as u64;
        }
    }

    /// Goes on under a new stamp, without the datanodes that fail. If too few are left, all of them
    /// get another chance after a pause.
    async fn recover(
        &mut self,
        target: &mut Target,
        mut failure: Option<ChainError>,
    ) -> Result<()> {
        let mut patience = target.client.patience();
        let mut blame = Blame::default();
        let mut left_out = Vec::<ChainError>::new();
        let id = self.grant.block.id;
        loop {
            self.calls.clear();
            self.chain = None;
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
            match self.resume(target, &left_out).await? {
                Ok(()) => return Ok(()),
                Err(next) => failure = Some(next),
            }
        }
    }

    fn has_member(&self, node: &DatanodeAddress) -> bool {
        self.grant.chain.iter().any(|member| member.id == node.id)
    }

    fn can_spare(&self, node: &DatanodeAddress, left_out: &[ChainError]) -> bool {
        self.has_member(node)
            && left_out.iter().all(|earlier| earlier.node.id != node.id)
            && self.grant.chain.len() - left_out.len() > self.grant.min_replicas.max(1).into()
    }

    /// Restamps the replicas, commits the new chain, and sends again what was not acknowledged.
    async fn resume(&mut self, target: &mut Target, left_out: &[ChainError]) -> Result<Sent> {
        let Block { id, stamp: committed, length } = self.grant.block;
        let issued = target.ask(|files, lease| files.issue_stamp(lease, id)).await?;
        let mut nodes = Vec::new();
        for member in &self.grant.chain {
            if left_out.iter().any(|failure| failure.node.id == member.id) {
                continue;
            }
            // A datanode may have come back at another address.
            let Some(node) = issued.chain.iter().find(|node| node.id == member.id) else {
                let absent = Failure::silence("it is not registered with the namenode");
                return Ok(Err(ChainError::new(member, absent)));
            };
            nodes.push(node.clone());
        }
        let grant = Grant { block: Block { length, ..issued.block }, chain: nodes, ..issued };
        let chain = match target.open_chain(&grant, WriteKind::Resume { committed, length }).await {
            Ok(chain) => Arc::clone(self.chain.insert(Arc::new(chain.ok_or_else(no_datanode)?))),
            Err(failure) => return Ok(Err(failure)),
        };
        target
            .ask(|files, lease| {
                files.commit_chain(
                    lease,
                    grant.block,
                    grant.chain.iter().map(|node| node.id).collect(),
                )
            })
            .await?;
        self.grant = grant;
        for failure in left_out {
            target.avoid(failure);
            self.has_lost_node = true;
        }
        while let Some(packet) = self.unacknowledged.front() {
            if let Err(failure) =
                chain.send(Packet { stamp: self.grant.block.stamp, ..packet.clone() }).await
            {
                return Ok(Err(failure));
            }
            self.acknowledge_oldest();
        }
        Ok(Ok(()))
    }
}

fn no_datanode() -> Error {
    ErrorKind::Unavailable.because("none of the block's datanodes is registered with the namenode")
}
