//! The task behind a writer: keeps its lease, cuts its bytes into blocks, and closes the file.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use verbline_protocol::{Block, BlockId, PipelineError};
use verbline_rpc::Bulk;

use super::block::{BlockWrite, Flags};
use super::target::Target;
use super::unsynced::Unsynced;
use crate::{ErrorKind, Result};

/// At most one packet's data, and what is to follow it.
pub(super) struct Piece {
    pub data: Bulk,
    pub then: Then,
}

pub(super) enum Then {
    More,
    Flush { sync: bool, done: oneshot::Sender<()> },
    Close,
}

pub(super) struct Streamer {
    target: Target,
    current: Option<BlockWrite>,
    /// The file's last block that is not `current`.
    previous: Option<Block>,
    /// Whether `previous` is an earlier writer's.
    is_appending: bool,
    /// Whether the namenode still takes `previous` to be open, and so would not repair it.
    is_previous_open: bool,
    /// Whether the lease has been seen to hold since the newest block's pipeline was opened.
    is_confirmed: bool,
    /// Finished blocks whose datanodes did not sync them.
    unsynced: Vec<Unsynced>,
}

impl Streamer {
    pub fn new(target: Target, last: Option<Block>) -> Self {
        Self {
            target,
            current: None,
            previous: last,
            is_appending: last.is_some(),
            is_previous_open: false,
            is_confirmed: true,
            unsynced: Vec::new(),
        }
    }

    /// Writes the file and closes it. If the writer is dropped first, the file stays open.
    pub async fn run(mut self, pieces: mpsc::Receiver<Piece>, lease_time: Duration) -> Result<()> {
        let namenodes = Arc::clone(&self.target.client.namenodes);
        let lease = &self.target.lease.clone();
        let (advise, advice) = mpsc::channel(1);
        let renewing = async {
            let interval =
                (lease_time / 4).clamp(Duration::from_millis(10), Duration::from_secs(60));
            loop {
                tokio::time::sleep(interval).await;
                // A lease that is lost shows at the writer's next step, which has the better error.
                let renewal = namenodes
                    .call(|leader| async move { leader.renewals.renew_lease(lease.clone()).await });
                if let Ok(Some(block)) = renewal.await {
                    // If the last advice is still waiting, the next renewal brings this again.
                    let _ = advise.try_send(block);
                }
            }
        };
        tokio::select! {
            written = self.write_all(pieces, advice) => written,
            never = renewing => never,
        }
    }

    /// `advice` names blocks that the namenode wants ended, so that it can repair them.
    async fn write_all(
        &mut self,
        mut pieces: mpsc::Receiver<Piece>,
        mut advice: mpsc::Receiver<BlockId>,
    ) -> Result<()> {
        loop {
            let piece = tokio::select! {
                piece = pieces.recv() => piece,
                Some(block) = advice.recv() => {
                    self.end_for_repair(block).await?;
                    continue;
                }
                Some(failure) = async { self.current.as_mut()?.failure().await } => {
                    self.recover(failure).await?;
                    continue;
                }
            };
            let Piece { data, then } =
                piece.ok_or_else(|| ErrorKind::Other.because("the writer was dropped"))?;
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
                    let last = self.previous;
                    return self
                        .target
                        .ask(
                            |leader, lease| async move { leader.files.complete(lease, last).await },
                        )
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
        self.is_previous_open = false;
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

    async fn recover(&mut self, failure: PipelineError) -> Result<()> {
        if let Some(current) = &mut self.current {
            current.recover(&mut self.target, Some(failure)).await?;
        }
        self.end_if_weakened().await
    }

    /// A block that has lost a datanode ends at once, so that the namenode replaces the lost
    /// replica. The next gets a full pipeline.
    async fn end_if_weakened(&mut self) -> Result<()> {
        match &self.current {
            Some(current) if current.has_lost_node => self.end_for_repair(current.block().id).await,
            _ => Ok(()),
        }
    }

    /// Ends `block`, at the namenode too, unless the writer has moved on.
    async fn end_for_repair(&mut self, block: BlockId) -> Result<()> {
        if let Some(current) = self.current.as_mut().filter(|current| current.block().id == block) {
            current.send(&mut self.target, Bulk::new(), Flags { sync: false, last: true }).await?;
            self.note_finished();
        }
        if let Some(last) = self.previous.filter(|last| self.is_previous_open && last.id == block) {
            self.target
                .ask(|leader, lease| async move { leader.files.end_block(lease, last).await })
                .await?;
            self.is_previous_open = false;
        }
        Ok(())
    }

    fn note_finished(&mut self) {
        if let Some(finished) = self.current.take() {
            self.previous = Some(finished.block());
            self.is_previous_open = true;
            self.unsynced.extend(finished.unsynced());
        }
    }

    async fn flush(&mut self, sync: bool) -> Result<()> {
        if let Some(current) = &mut self.current {
            current.drain(&mut self.target).await?;
        }
        self.end_if_weakened().await?;
        if sync {
            for block in std::mem::take(&mut self.unsynced) {
                block.sync(&mut self.target).await?;
            }
        }
        let current = self.current.as_ref().map(BlockWrite::block);
        let open_block = current.or(self.previous.filter(|_| self.is_previous_open));
        if let Some(newest) = open_block.filter(|_| sync) {
            self.target
                .ask(|leader, lease| async move { leader.files.commit_length(lease, newest).await })
                .await?;
        } else if !self.is_confirmed {
            // A recovery that ran before the pipeline was opened found no replica to stop.
            self.target
                .ask(|leader, lease| async move { leader.files.renew_lease(lease).await })
                .await?;
        }
        self.is_confirmed = true;
        Ok(())
    }
}
