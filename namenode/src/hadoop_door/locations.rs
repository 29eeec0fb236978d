//! Tells a reader where a file's blocks are.

use std::time::Duration;

use futures_util::future::join_all;
use verbline_hadoop::messages::{
    Block, GetBlockLocations, LocatedBlock, LocatedBlocks, LocationsReply, ReportBadBlocks, Token,
};
use verbline_hadoop::{Outcome, Ticket};
use verbline_protocol::{
    self as own, BlockToken, ErrorKind, FileStatus, FsPath, FsResult, InodeId, Page,
};

use super::HadoopCall;
use super::retry::with_retries;

/// Keeps one answer well under the 128 MiB that clients take.
const MOST_LOCATED: usize = 100_000;
const SUSPECT_TIME: Duration = Duration::from_secs(5);

/// A client would take a block that is being written, and has no known datanode, for empty.
fn check_measurable(located: &own::LocatedBlock) -> FsResult<()> {
    if located.is_being_written && located.unregistered > 0 && located.sources().next().is_none() {
        return Err(ErrorKind::RetryLater.because(format_args!(
            "the length of {} is not known, since none of the datanodes that it is being written \
             to has registered",
            located.block.id
        )));
    }
    Ok(())
}

/// Adds pages to `blocks`, which begin at `start`, until they reach `end` or the file's last, or
/// are more than [`MOST_LOCATED`].
async fn extend_to<F>(
    blocks: &mut Vec<own::LocatedBlock>,
    start: u64,
    end: u64,
    page_from: impl Fn(u64) -> F,
) -> FsResult<()>
where
    F: Future<Output = FsResult<Page<own::LocatedBlock>>>,
{
    loop {
        let reached = blocks.last().map_or(start, own::LocatedBlock::end);
        if reached >= end || blocks.len() > MOST_LOCATED {
            return Ok(());
        }
        let page = with_retries(|| page_from(reached)).await?;
        blocks.extend(page.items);
        if !page.has_more {
            return Ok(());
        }
    }
}

impl HadoopCall<'_> {
    pub(super) fn block_message(&self, block: own::Block) -> Block {
        Block::new(self.door.core.cluster_id(), block)
    }

    /// Clients insist on one, even if it grants nothing.
    pub(super) fn ticket(&self, token: Option<BlockToken>) -> Token {
        let ticket = token.map(|token| Ticket { holder: self.token.cloned(), token });
        ticket.map(|ticket| ticket.to_message(&self.door.gate)).unwrap_or_default()
    }

    /// Replicas that are damaged, or on dead datanodes, are offered only if there is no other.
    fn located(&self, located: &own::LocatedBlock) -> LocatedBlock {
        let count = if located.holders.is_empty() { usize::MAX } else { located.holders.len() };
        LocatedBlock {
            is_corrupt: located.holders.is_empty() && !located.corrupt.is_empty(),
            ..LocatedBlock::new(
                self.block_message(located.block),
                located.offset,
                located.sources().take(count),
                self.ticket(located.token.clone()),
            )
        }
    }

    /// The length leaves out the `pending` block. Java's client asks a datanode for that.
    fn located_blocks(
        &self,
        status: &FileStatus,
        finished: &[own::LocatedBlock],
        pending: Option<own::LocatedBlock>,
    ) -> LocatedBlocks {
        let mut blocks: Vec<_> = finished.iter().map(|block| self.located(block)).collect();
        let finished_length = pending.as_ref().map_or(status.length, |pending| pending.offset);
        let is_last_complete = pending.is_none();
        let reaches_end = finished.last().is_none_or(|last| last.end() == finished_length);
        let last = match pending {
            Some(mut pending) => {
                pending.block.length = self.api.flushed_length(status) - pending.offset;
                let last = self.located(&pending);
                blocks.extend(reaches_end.then(|| last.clone()));
                Some(last)
            }
            None => blocks.last().filter(|_| reaches_end).cloned(),
        };
        let is_being_written = status.is_being_written;
        LocatedBlocks { finished_length, blocks, is_being_written, last, is_last_complete }
    }

    pub(super) async fn locate(&self, asked: GetBlockLocations) -> Outcome<LocationsReply> {
        let path = FsPath::new(&asked.path)?;
        let start = asked.offset;
        let open = || async {
            let (status, blocks) = self.api.open_at(&self.caller, &path, start).await?;
            blocks.iter().try_for_each(check_measurable).map(|()| (status, blocks))
        };
        let (status, mut blocks) = with_retries(open).await?;
        let pending = blocks.pop_if(|last| last.is_being_written);
        let finished_length = pending.as_ref().map_or(status.length, |pending| pending.offset);
        let end = start.saturating_add(asked.length.max(1)).min(finished_length);
        let page_from =
            |offset| self.api.locate(&self.caller, InodeId(status.inode), offset, u16::MAX);
        extend_to(&mut blocks, start, end, page_from).await?;
        blocks.retain(|block| block.offset < end);
        if blocks.len() > MOST_LOCATED {
            // Some clients would take a short answer for the whole.
            let text = format_args!(
                "one call locates {MOST_LOCATED} blocks at most, and each append over hdfs:// adds \
                 one; a copy of {path} by `verbline dfs -cp` has full blocks"
            );
            return Err(ErrorKind::Other.because(text).into());
        }
        Ok(LocationsReply { locations: Some(self.located_blocks(&status, &blocks, pending)) })
    }

    /// A file that has gone since it was listed has no blocks, and one with too many only its
    /// first.
    pub(super) async fn locate_listed(&self, status: &FileStatus) -> FsResult<LocatedBlocks> {
        let file = InodeId(status.inode);
        let page_from =
            |offset| std::future::ready(self.api.locate_listed(&self.caller, file, offset));
        let mut blocks = Vec::new();
        match extend_to(&mut blocks, 0, self.api.flushed_length(status), page_from).await {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => blocks.retain(|block| block.offset <= status.length),
        }
        let pending = blocks.pop_if(|last| last.is_being_written);
        Ok(self.located_blocks(status, &blocks, pending))
    }

    /// No replica is condemned on a reader's word: each datanode checks its own.
    pub(super) async fn suspect(&self, report: ReportBadBlocks) -> Outcome<()> {
        for located in report.blocks {
            let block = located.block.to_own();
            let accused = located.datanodes.iter().map(|datanode| datanode.id.to_own());
            let accused: Vec<_> = accused.collect::<FsResult<_>>()?;
            let holders = self.api.holders_among(&self.caller, block.id, &accused).await?;
            let tell = |holder: own::DatanodeAddress| async move {
                let datanode = self.door.datanodes.datanode(&holder.address);
                let datanode = datanode.with_timeout(SUSPECT_TIME);
                // If this fails, the datanode's scanner finds the damage in its own time.
                let _ = datanode.suspect(holder.addressee(), None, block.id, block.stamp).await;
            };
            join_all(holders.into_iter().map(tell)).await;
        }
        Ok(())
    }
}
