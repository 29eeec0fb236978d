//! Fetches checked stretches of a file, from whichever replica works. If none does, it waits for
//! datanodes that may only be restarting.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    AdminClient, Block, BlockToken, DatanodeAddress, DatanodeId, FsPath, InodeId, LocatedBlock,
    PACKET_SIZE, SafeModeAction,
};
use verbline_rpc::{Bulk, CallError};

use crate::client::Shared;
use crate::retry::Failures;
use crate::{Error, ErrorKind, FileStatus, Result};

/// How long a read may be held up by telling a datanode of its bad replica.
const SUSPECT_TIME: std::time::Duration = std::time::Duration::from_secs(2);

type Called<T> = std::result::Result<T, CallError<Error>>;

/// A file as it was when it was opened.
pub(crate) struct Source {
    client: Arc<Shared>,
    path: FsPath,
    pub status: FileStatus,
    blocks: Vec<Placed>,
    /// Datanodes that have failed this reader; they are asked last.
    suspects: Mutex<HashSet<DatanodeId>>,
}

struct Placed {
    /// Its offset in the file.
    start: u64,
    block: Block,
    /// The namenode's latest word on where it is.
    located: Mutex<LocatedBlock>,
}

/// A stretch of one block that one call can fetch.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    index: usize,
    offset: u64,
    pub length: usize,
}

/// Which replicas are worth asking.
#[derive(Clone, Copy, PartialEq)]
enum Replicas {
    /// The answer is checked, so a corrupt replica's sound chunks will do.
    Any,
    NotCorrupt,
}

impl Source {
    pub async fn open(client: Arc<Shared>, path: FsPath) -> Result<Self> {
        let (status, mut located) = client.blocks(&path).await?;
        client
            .measure_last(InodeId(status.inode), &mut located)
            .await
            .map_err(|error| error.within(format_args!("cannot read {path}")))?;
        Ok(Self::new(client, path, status, located))
    }

    pub fn new(
        client: Arc<Shared>,
        path: FsPath,
        mut status: FileStatus,
        located: Vec<LocatedBlock>,
    ) -> Self {
        let mut end = 0_u64;
        let place = |located: LocatedBlock| {
            let start = end;
            end = end.saturating_add(located.block.length);
            Placed { start, block: located.block, located: Mutex::new(located) }
        };
        let blocks = located.into_iter().map(place).collect();
        status.length = end;
        Self { blocks, client, path, status, suspects: Mutex::default() }
    }

    /// The stretch of up to `limit` bytes that starts at `position`, unless the file ends there.
    pub fn stretch(&self, position: u64, limit: usize) -> Option<Stretch> {
        if position >= self.status.length {
            return None;
        }
        let index =
            self.blocks.partition_point(|placed| placed.start <= position).checked_sub(1)?;
        let Placed { start, block, .. } = &self.blocks[index];
        let offset = position - start;
        // Ending on a packet boundary keeps the fetch within one, even when widened to whole chunks.
        let room = (block.length - offset).min(PACKET_SIZE as u64 - offset % PACKET_SIZE as u64);
        Some(Stretch { index, offset, length: limit.min(room as usize) })
    }

    pub async fn fetch(&self, stretch: Stretch) -> Result<Bulk> {
        self.ask_replicas(stretch.index, Replicas::Any, |holder| self.fetch_from(holder, stretch))
            .await
    }

    /// The MD5 of the checksums of the block at `index`.
    pub async fn digest(&self, index: usize) -> Result<[u8; 16]> {
        let block = self.blocks[index].block;
        let digest = |holder: DatanodeAddress| async move {
            self.client.datanode(&holder).digest(holder.addressee(), self.token(index), block).await
        };
        self.ask_replicas(index, Replicas::NotCorrupt, digest).await
    }

    /// Tries each replica of the block at `index`, and then those that the namenode has learnt of
    /// since. It starts again for as long as one may yet answer and the retry time lasts.
    async fn ask_replicas<T, F>(
        &self,
        index: usize,
        replicas: Replicas,
        ask: impl Fn(DatanodeAddress) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Called<T>>,
    {
        let placed = &self.blocks[index];
        let mut patience = self.client.patience();
        let mut failures = Failures::default();
        let mut is_refreshed = false;
        loop {
            if let Some(holder) = self.next_to_ask(placed, replicas, &failures) {
                match self.client.datanodes.clock().watch(ask(holder.clone())).await {
                    (Ok(answer), _) => return Ok(answer),
                    (Err(error), pause) => {
                        let failure = pause.excuse(error);
                        if failure.verdict.is_peers_fault() {
                            self.suspect(&holder, &failure.cause);
                        }
                        failures.add(&holder, failure);
                    }
                }
                continue;
            }
            if !is_refreshed {
                self.refresh(index).await?;
                is_refreshed = true;
                continue;
            }
            let mut error = self.unreadable(placed.block, &failures);
            let may_pass = failures.may_pass(&placed.located.lock());
            if !may_pass {
                let Some(reason) = self.reason_to_await_reports(placed).await else {
                    // The report that has just ended safe mode may have brought the block.
                    self.refresh(index).await?;
                    if self.next_to_ask(placed, replicas, &failures).is_some() {
                        continue;
                    }
                    return Err(error);
                };
                let text = format!("{error}\n  the namenode is in safe mode: {reason}");
                error = error.kind().because(text);
            }
            patience.pause_or(error).await?;
            failures = Failures::default();
            is_refreshed = false;
        }
    }

    fn next_to_ask(
        &self,
        placed: &Placed,
        replicas: Replicas,
        failures: &Failures,
    ) -> Option<DatanodeAddress> {
        let located = placed.located.lock();
        let suspects = self.suspects.lock();
        let untried = located.sources().filter(|holder| {
            !failures.includes(holder)
                && (replicas == Replicas::Any || !located.corrupt.contains(holder))
        });
        untried.min_by_key(|holder| suspects.contains(&holder.id)).cloned()
    }

    fn token(&self, index: usize) -> Option<BlockToken> {
        self.blocks[index].located.lock().token.clone()
    }

    fn suspect(&self, holder: &DatanodeAddress, cause: &Error) {
        if self.suspects.lock().insert(holder.id) {
            tracing::warn!("cannot read {} from datanode {}: {cause}", self.path, holder.address);
        }
    }

    /// Asks the namenode where the blocks from `index` on are now.
    async fn refresh(&self, index: usize) -> Result<()> {
        let page = self
            .client
            .locate(InodeId(self.status.inode), index)
            .await
            .map_err(|error| error.within(format_args!("cannot read {}", self.path)))?;
        for (placed, located) in self.blocks[index..].iter().zip(page.items) {
            // A namenode that has just started may know less than this reader.
            if located.block.id == placed.block.id && located.sources().next().is_some() {
                *placed.located.lock() = located;
            }
        }
        Ok(())
    }

    /// In safe mode, a block that nobody has reported may only be late.
    async fn reason_to_await_reports(&self, placed: &Placed) -> Option<String> {
        if placed.located.lock().sources().next().is_some() {
            return None;
        }
        let admin = AdminClient::new(self.client.files.connection().clone());
        let reason = admin.safe_mode(self.client.claim.clone(), SafeModeAction::Get).await;
        reason.ok().flatten()
    }

    async fn fetch_from(&self, holder: DatanodeAddress, stretch: Stretch) -> Called<Bulk> {
        let block = self.blocks[stretch.index].block;
        let before = Prefix::before_chunk_of(stretch.offset);
        let start = before.length;
        let length = stretch.offset + stretch.length as u64 - start;
        let datanode = self.client.datanode(&holder);
        let to = holder.addressee();
        let token = self.token(stretch.index);
        let chunks =
            datanode.read(to, token.clone(), block.id, block.stamp, start..start + length).await?;
        if (chunks.data.len() as u64) < length {
            let text = format!("it sent {} bytes instead of {length}", chunks.data.len());
            return Err(CallError::Service(ErrorKind::Corrupt.because(text)));
        }
        if let Err(corrupt) = before.verify(block.id, &chunks.data, &chunks.checksums) {
            // If this does not get through, the datanode's own scanner will find it.
            let hasty = datanode.with_timeout(SUSPECT_TIME);
            let _ = hasty.suspect(to, token, block.id, block.stamp).await;
            return Err(CallError::Service(corrupt));
        }
        let skipped = (stretch.offset - start) as usize;
        Ok(chunks.data.slice(skipped..skipped + stretch.length))
    }

    fn unreadable(&self, block: Block, failures: &Failures) -> Error {
        let headline = format!("cannot read {} of {}", block.id, self.path);
        if failures.is_empty() {
            return ErrorKind::Unavailable.because(format_args!(
                "{headline}: no datanode has reported a good replica of it"
            ));
        }
        let kind =
            if failures.are_all_corrupt() { ErrorKind::Corrupt } else { ErrorKind::Unavailable };
        kind.because(format_args!("{headline} from any replica{failures}"))
    }
}
