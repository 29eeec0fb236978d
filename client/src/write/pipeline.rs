//! The task behind a writer: keeps its lease, cuts its bytes into blocks, and closes the file.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use verbline_protocol::{Block, DatanodeAddress, WRITE_IDLE_LIMIT};
use verbline_rpc::Bulk;

use super::block::{BlockWrite, Flags};
use super::target::Target;
use crate::{Error, ErrorKind, Result};

/// At most one packet's data, and what is to follow it.
pub(super) struct Segment {
    pub data: Bulk,
    pub then: Then,
}

pub(super) enum Then {
    More,
    Flush { sync: bool, done: oneshot::Sender<()> },
    Close,
}

pub(super) struct Pipeline {
    target: Target,
    current: Option<BlockWrite>,
    /// The file's last block that is not `current`.
    previous: Option<Block>,
    /// Whether `previous` is an earlier writer's.
    is_appending: bool,
    /// Whether the lease has been seen to hold since the newest block's chain was opened.
    is_confirmed: bool,
    /// Finished blocks whose datanodes did not sync them.
    unsynced: Vec<(Block, Vec<DatanodeAddress>)>,
}

impl Pipeline {
    pub fn new(target: Target, last: Option<Block>) -> Self {
        Self {
            target,
            current: None,
            previous: last,
            is_appending: last.is_some(),
            is_confirmed: true,
            unsynced: Vec::new(),
        }
    }

    /// Writes the file and closes it. If the writer is dropped first, the file stays open.
    pub async fn run(
        mut self,
        segments: mpsc::Receiver<Segment>,
        lease_time: Duration,
    ) -> Result<()> {
        let (renewals, lease) = (self.target.client.renewals.clone(), self.target.lease.clone());
        let renewing = async {
            let interval =
                (lease_time / 4).clamp(Duration::from_millis(10), Duration::from_secs(60));
            loop {
                tokio::time::sleep(interval).await;
                // A lease that is lost shows at the writer's next step, which has the better error.
                let _ = renewals.renew_lease(lease.clone()).await;
            }
        };
        tokio::select! {
            written = self.write_all(segments) => written,
            never = renewing => never,
        }
    }

    async fn write_all(&mut self, mut segments: mpsc::Receiver<Segment>) -> Result<()> {
        loop {
            let Ok(segment) = tokio::time::timeout(WRITE_IDLE_LIMIT / 4, segments.recv()).await
            else {
                // An empty packet tells the chain that its writer is alive.
                self.send(Bulk::new(), Flags::default()).await?;
                continue;
            };
            let Segment { data, then } =
                segment.ok_or_else(|| ErrorKind::Other.because("the writer was dropped"))?;
            match then {
                Then::More => self.write(data, Flags::default()).await?,
                Then::Flush { sync, done } => {
                    self.write(data, Flags { sync, last: false }).await?;
                    self.flush(sync).await?;
                    // Its caller may have given up.
                    let _ = done.send(());
                }
                Then::Close => {
                    self.write(data, Flags { sync: false, last: true }).await?;
                    return self
                        .target
                        .ask(|files, lease| files.complete(lease, self.previous))
                        .await;
                }
            }
        }
    }

    /// The `flags` go with the last byte of `data`.
    async fn write(&mut self, mut data: Bulk, flags: Flags) -> Result<()> {
        if data.is_empty() && flags != Flags::default() {
            return self.send(data, flags).await;
        }
        while !data.is_empty() {
            let written = match &self.current {
                Some(current) => current.block().length,
                None => self.next_block().await?,
            };
            let count = (self.target.block_size - written).min(data.len() as u64) as usize;
            let (part, rest) = (data.slice(..count), data.slice(count..));
            let flags = if rest.is_empty() { flags } else { Flags::default() };
            self.send(
                part,
                Flags {
                    last: flags.last || written + count as u64 == self.target.block_size,
                    ..flags
                },
            )
            .await?;
            data = rest;
        }
        Ok(())
    }

    /// Returns the bytes that it has already.
    async fn next_block(&mut self) -> Result<u64> {
        let reopened = match self.previous.filter(|last| {
            std::mem::take(&mut self.is_appending) && last.length < self.target.block_size
        }) {
            Some(last) => BlockWrite::reopen(&mut self.target, last).await?,
            None => None,
        };
        let next = match reopened {
            Some(reopened) => reopened,
            None => BlockWrite::add(&mut self.target, self.previous).await?,
        };
        self.is_confirmed = false;
        Ok(self.current.insert(next).block().length)
    }

    async fn send(&mut self, data: Bulk, flags: Flags) -> Result<()> {
        let Some(current) = &mut self.current else { return Ok(()) };
        current.send(&mut self.target, data, flags).await?;
        if flags.last {
            self.note_finished()
        } else {
            self.end_if_weakened().await?
        }
        Ok(())
    }

    /// A block that has lost a datanode ends at once. The next gets a full chain, and once that is
    /// added, the namenode replaces the lost replica.
    async fn end_if_weakened(&mut self) -> Result<()> {
        if let Some(current) = self.current.as_mut().filter(|current| current.has_lost_node) {
            current.send(&mut self.target, Bulk::new(), Flags { sync: false, last: true }).await?;
            self.note_finished();
        }
        Ok(())
    }

    fn note_finished(&mut self) {
        if let Some(finished) = self.current.take() {
            self.previous = Some(finished.block());
            self.unsynced.extend(finished.unsynced_nodes().map(|nodes| (finished.block(), nodes)));
        }
    }

    async fn flush(&mut self, sync: bool) -> Result<()> {
        if let Some(current) = &mut self.current {
            current.drain(&mut self.target).await?;
        }
        self.end_if_weakened().await?;
        let newest = self
            .current
            .as_ref()
            .map(BlockWrite::block)
            .or(self.previous)
            .filter(|_| !self.is_appending);
        if let Some(newest) = newest.filter(|_| sync) {
            self.sync_finished_blocks().await?;
            self.target.ask(|files, lease| files.commit_length(lease, newest)).await?;
        } else if !self.is_confirmed {
            // A recovery that ran before the chain was opened found no replica to stop.
            self.target.ask(|files, lease| files.renew_lease(lease)).await?;
        }
        self.is_confirmed = true;
        Ok(())
    }

    /// A datanode that cannot be reached now is one that the namenode will replace, by a synced copy.
    async fn sync_finished_blocks(&mut self) -> Result<()> {
        let client = &*self.target.client;
        for (block, nodes) in std::mem::take(&mut self.unsynced) {
            let syncs = nodes.iter().map(|node| async move {
                let synced = client.datanode(node).sync_replica(block.id, block.stamp).await;
                synced.map_err(|error| {
                    Error::from(error)
                        .within(format_args!("cannot sync {}: datanode {}", block.id, node.address))
                })
            });
            join_all(syncs).await.into_iter().reduce(Result::or).transpose()?;
        }
        Ok(())
    }
}
