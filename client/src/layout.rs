//! Finds a file's blocks, and the length of one that is being written.

use std::ops::Range;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use verbline_protocol::length::{Answer, choose_length};
use verbline_protocol::{FileStatus, FsPath, InodeId, LocatedBlock, Page};

use crate::context::ClientContext;
use crate::retry::Failures;
use crate::{Error, ErrorKind, Result};

/// How long the rest of a pipeline is waited for, once the answers so far give a length. It is
/// worth a wait, since a recovery would keep the shortest replica, and no later reader sees less
/// than that.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);

fn unmeasurable(last: &LocatedBlock, failures: &Failures) -> Error {
    let id = last.block.id;
    let mut text =
        format!("no datanode can tell the length of {id}, which is being written{failures}");
    if last.unregistered > 0 {
        text += &format!("\n  {} of its datanodes have not registered", last.unregistered);
    }
    ErrorKind::Unavailable.because(text)
}

impl ClientContext {
    pub async fn locate(
        &self,
        file: InodeId,
        offset: u64,
        count: u16,
    ) -> Result<Page<LocatedBlock>> {
        self.ask(|leader| async move {
            leader.files.locate(self.stated_user.clone(), file, offset, count).await
        })
        .await
    }

    /// With the file's first blocks and any that is being written, as the namenode knows them.
    pub async fn open(&self, path: &FsPath) -> Result<(FileStatus, Vec<LocatedBlock>)> {
        self.ask(
            |leader| async move { leader.files.open(self.stated_user.clone(), path.clone()).await },
        )
        .await
    }

    /// The blocks that have any of these bytes.
    pub async fn locate_all(
        &self,
        file: &FileStatus,
        bytes: Range<u64>,
    ) -> Result<Vec<LocatedBlock>> {
        let mut blocks = Vec::<LocatedBlock>::new();
        let mut offset = bytes.start;
        while offset < bytes.end {
            // Most blocks are full, and the first and the last may lie partly outside.
            let likely_count = bytes.end.saturating_sub(offset) / file.block_size.max(1);
            let count = u16::try_from(likely_count).unwrap_or(u16::MAX).saturating_add(2);
            let Page { items, has_more } = self.locate(InodeId(file.inode), offset, count).await?;
            let Some(first) = items.first() else { break };
            // The block before may have been opened again, and have grown.
            blocks.pop_if(|last| last.offset == first.offset);
            let end = items.last().map_or(offset, LocatedBlock::end);
            blocks.extend(items.into_iter().filter(|located| located.offset < bytes.end));
            if !has_more || end <= offset {
                break;
            }
            offset = end;
        }
        Ok(blocks)
    }

    /// Raises the length of a file's `last` block, which is being written, to what has been
    /// flushed. Where the datanodes in reach cannot vouch for that, it waits for others, or fails.
    /// `None` if the block has been dropped for being empty.
    pub async fn measure_last(
        &self,
        file: InodeId,
        mut last: LocatedBlock,
    ) -> Result<Option<LocatedBlock>> {
        let mut retries = self.retry_budget();
        while last.is_being_written {
            let is_empty = match self.measure(&mut last).await {
                Ok(()) if last.block.length > 0 => break,
                Ok(()) => true,
                Err(failures) => {
                    let error = unmeasurable(&last, &failures);
                    if last.unregistered == 0 && !failures.is_transient(&last) {
                        return Err(error);
                    }
                    retries.pause_or(error).await?;
                    false
                }
            };
            // Its datanodes would also have none if the block had been deleted or moved since.
            let Some(now) = self.locate(file, last.offset, 1).await?.items.pop() else {
                return Ok(None);
            };
            if is_empty && now.block == last.block {
                break;
            }
            last = now;
        }
        Ok(Some(last))
    }

    /// Asks the block's datanodes how much they have, and sets its length by their answers. It also
    /// puts the datanodes that have so much first.
    async fn measure(&self, located: &mut LocatedBlock) -> std::result::Result<(), Failures> {
        let block = located.block;
        let nodes: Vec<_> = located.sources().cloned().collect();
        // Unlike a recovery, a reader never gives up on a datanode: it could have more bytes.
        let mut answers = vec![Answer::Silent; nodes.len() + located.unregistered];
        let mut failures = Failures::default();
        let token = located.token.clone();
        let ask = async |index: usize| {
            let node = &nodes[index];
            let datanode = self.datanode(node);
            let asking =
                datanode.visible_replica(node.addressee(), token.clone(), block.id, block.stamp);
            (index, asking.await)
        };
        let mut calls: FuturesUnordered<_> = (0..nodes.len()).map(ask).collect();
        let mut deadline = None;
        loop {
            let next = match deadline {
                Some(deadline) => timeout_at(deadline, calls.next()).await.unwrap_or(None),
                None => calls.next().await,
            };
            match next {
                Some((index, Ok(replica))) => {
                    answers[index] = replica.map_or(Answer::HasNone, Answer::Has);
                    let doubt = match answers[index].usable(block) {
                        Some(_) => "it has restarted, and may have lost bytes that another has",
                        None => "it lacks a good replica",
                    };
                    failures.add(&nodes[index], ErrorKind::Unavailable.because(doubt));
                }
                Some((index, Err(error))) => failures.add(&nodes[index], error),
                None => break,
            }
            if deadline.is_none() && choose_length(block, &answers).is_some() {
                deadline = Some(Instant::now() + STRAGGLER_TIME);
            }
        }
        located.block.length = choose_length(block, &answers).ok_or(failures)?;
        let has_all = |answer: &Answer| answer.usable(located.block).is_some();
        let whole = nodes.iter().zip(&answers).filter(|(_, answer)| has_all(answer));
        let whole: Vec<_> = whole.map(|(node, _)| node).collect();
        located.holders.sort_by_key(|node| !whole.contains(&node));
        Ok(())
    }
}
