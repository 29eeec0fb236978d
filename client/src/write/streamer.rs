//! The task behind a writer: keeps its lease, cuts its bytes into blocks, and closes the file.
//!
//! It has at most one block unfinished, and asks for the next only once every datanode has
//! acknowledged that one's last packet, so the file never has a hole. A block begins with its first
//! byte, and ends when it is full, has lost a datanode, or is wanted for repair, or the file
//! closes. The namenode learns of that end from the next call that names the block. The first error
//! ends the task, and leaves the file open for the recovery of its lease.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use verbline_protocol::{Block, BlockId, PipelineError};
use verbline_rpc::Bulk;

use super::block::{BlockWrite, PacketFlags};
use super::leased_file::LeasedFile;
use super::unsynced::UnsyncedBlock;
use crate::{ErrorKind, Result};

/// At most one packet's data, and what is to follow it.
pub(super) struct Piece {
    pub data: Bulk,
    pub then: NextStep,
}

/// What the streamer does once it has sent a piece's data.
pub(super) enum NextStep {
    More,
    Flush { sync: bool, done: oneshot::Sender<()> },
    Close,
}

pub(super) struct Streamer {
    file: LeasedFile,
    /// The block that is unfinished.
    current: Option<BlockWrite>,
    /// The file's last block that is not `current`.
    previous: Option<Block>,
    /// Whether `previous` is an earlier writer's, and may yet be reopened.
    is_appending: bool,
    /// Whether the namenode still takes `previous` to be open, and so would not repair it.
    is_previous_open: bool,
    /// Whether the lease has been seen to hold since the newest block's pipeline was opened.
    is_lease_confirmed: bool,
    /// Finished blocks whose datanodes did not sync them.
    unsynced: Vec<UnsyncedBlock>,
}

impl Streamer {
    pub fn new(file: LeasedFile, last: Option<Block>) -> Self {
        Self {
            file,
            current: None,
            previous: last,
            is_appending: last.is_some(),
            is_previous_open: false,
            is_lease_confirmed: true,
            unsynced: Vec::new(),
        }
    }

    /// Writes the file and closes it. If the writer is dropped first, the file stays open.
    pub async fn run(mut self, pieces: mpsc::Receiver<Piece>, lease_time: Duration) -> Result<()> {
        let namenodes = Arc::clone(&self.file.client.namenodes);
        let lease = &self.file.lease.clone();
        let (request_end, blocks_to_end) = mpsc::channel(1);
        let renewing = async {
            let interval =
                (lease_time / 4).clamp(Duration::from_millis(10), Duration::from_secs(60));
            loop {
                tokio::time::sleep(interval).await;
                // A lease that is lost shows at the writer's next step, which has the better error.
                let renewal = namenodes
                    .call(|leader| async move { leader.renewals.renew_lease(lease.clone()).await });
                if let Ok(Some(block)) = renewal.await {
                    // If the last request is still waiting, the next renewal brings this again.
                    let _ = request_end.try_send(block);
                }
            }
        };
        tokio::select! {
            written = self.write_all(pieces, blocks_to_end) => written,
            never = renewing => never,
        }
    }

    /// `blocks_to_end` are those that the namenode wants to repair, which it can only once they
    /// end.
    async fn write_all(
        &mut self,
        mut pieces: mpsc::Receiver<Piece>,
        mut blocks_to_end: mpsc::Receiver<BlockId>,
    ) -> Result<()> {
        loop {
            let piece = tokio::select! {
                piece = pieces.recv() => piece,
                Some(block) = blocks_to_end.recv() => {
                    self.end_for_repair(block).await?;
                    continue;
                }
                Some(failure) = async { self.current.as_mut()?.await_failure().await } => {
                    self.recover(failure).await?;
                    continue;
                }
            };
            let Piece { data, then } =
                piece.ok_or_else(|| ErrorKind::Other.because("the writer was dropped"))?;
            match then {
                NextStep::More => self.write(data, PacketFlags::default()).await?,
                NextStep::Flush { sync, done } => {
                    self.write(data, PacketFlags { sync, last: false }).await?;
                    self.flush(sync).await?;
                    // Its caller may have given up.
                    let _ = done.send(());
                }
                NextStep::Close => {
                    self.write(data, PacketFlags { sync: false, last: true }).await?;
                    debug_assert!(self.current.is_none(), "a file closes with a block unfinished");
                    let last = self.previous;
                    return self
                        .file
                        .ask(
                            |leader, lease| async move { leader.files.complete(lease, last).await },
                        )
                        .await;
                }
            }
        }
    }

    /// The `flags` go with the last byte of `data`.
    async fn write(&mut self, mut data: Bulk, flags: PacketFlags) -> Result<()> {
        if data.is_empty() && flags != PacketFlags::default() {
            self.send(data, flags).await?;
            return Ok(());
        }
        while !data.is_empty() {
            let written = match &self.current {
                Some(current) => current.block().length,
                None => self.begin_block().await?,
            };
            debug_assert!(written < self.file.block_size, "a full block has not been ended");
            let space = self.file.block_size - written;
            let count = space.min(data.len() as u64) as usize;
            let part = data.slice(..count);
            data = data.slice(count..);
            let mut part_flags = if data.is_empty() { flags } else { PacketFlags::default() };
            part_flags.last |= count as u64 == space;
            self.send(part, part_flags).await?;
        }
        Ok(())
    }

    /// Reopens the last block of a file that is appended to, or else adds one. Returns the bytes
    /// that the block has already.
    async fn begin_block(&mut self) -> Result<u64> {
        debug_assert!(self.current.is_none(), "a file has at most one unfinished block");
        let is_appending = std::mem::take(&mut self.is_appending);
        let reopened = match self.previous {
            Some(last) if is_appending && last.length < self.file.block_size => {
                BlockWrite::reopen(&mut self.file, last).await?
            }
            _ => None,
        };
        let next = match reopened {
            Some(reopened) => reopened,
            None => BlockWrite::add(&mut self.file, self.previous).await?,
        };
        self.is_lease_confirmed = false;
        self.is_previous_open = false;
        Ok(self.current.insert(next).block().length)
    }

    /// Sends one packet. Between two blocks there is nothing to sync or to end, and so no packet.
    async fn send(&mut self, data: Bulk, flags: PacketFlags) -> Result<()> {
        let Some(current) = &mut self.current else {
            debug_assert!(data.is_empty(), "bytes have no block to go to");
            return Ok(());
        };
        current.send(&mut self.file, data, flags).await?;
        if flags.last {
            self.note_finished();
        } else {
            self.end_if_node_lost().await?;
        }
        Ok(())
    }

    async fn recover(&mut self, failure: PipelineError) -> Result<()> {
        if let Some(current) = &mut self.current {
            current.recover(&mut self.file, Some(failure)).await?;
        }
        self.end_if_node_lost().await
    }

    /// A block that has lost a datanode ends at once, so that the namenode replaces the lost
    /// replica. The next gets a full pipeline.
    async fn end_if_node_lost(&mut self) -> Result<()> {
        match &self.current {
            Some(current) if current.has_lost_node => self.end_for_repair(current.block().id).await,
            _ => Ok(()),
        }
    }

    /// Ends `block`, at the namenode too, unless the writer has moved on.
    async fn end_for_repair(&mut self, block: BlockId) -> Result<()> {
        if let Some(current) = self.current.as_mut().filter(|current| current.block().id == block) {
            current
                .send(&mut self.file, Bulk::new(), PacketFlags { sync: false, last: true })
                .await?;
            self.note_finished();
        }
        if let Some(last) = self.previous.filter(|last| self.is_previous_open && last.id == block) {
            self.file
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

    /// Waits for every acknowledgement. With `sync`, whose packet has been sent, it also syncs the
    /// earlier blocks, and only then has the namenode journal the length.
    async fn flush(&mut self, sync: bool) -> Result<()> {
        debug_assert!(
            !self.is_previous_open || self.previous.is_some() && self.current.is_none(),
            "only the file's last block can be open at the namenode"
        );
        if let Some(current) = &mut self.current {
            current.drain(&mut self.file).await?;
        }
        self.end_if_node_lost().await?;
        if sync {
            for block in std::mem::take(&mut self.unsynced) {
                block.sync(&mut self.file).await?;
            }
        }
        let current = self.current.as_ref().map(BlockWrite::block);
        let open_block = current.or(self.previous.filter(|_| self.is_previous_open));
        if let Some(newest) = open_block.filter(|_| sync) {
            self.file
                .ask(|leader, lease| async move { leader.files.commit_length(lease, newest).await })
                .await?;
        } else if !self.is_lease_confirmed {
            // A recovery of the lease that ran before the pipeline was opened found no replica to
            // stop. So the acknowledgements do not prove that the file is still this writer's.
            self.file
                .ask(|leader, lease| async move { leader.files.renew_lease(lease).await })
                .await?;
        }
        self.is_lease_confirmed = true;
        Ok(())
    }
}
