//! Finds a file's blocks, and the length of one that is being written.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use verbline_protocol::length::{Answer, choose_length};
use verbline_protocol::{FileStatus, FsPath, InodeId, LocatedBlock, Page};

use crate::client::Shared;
use crate::retry::Failures;
use crate::{ErrorKind, Result};

/// How long the rest of a chain is waited for, once the answers so far give a length. The shortest
/// of all is what a recovery would keep, and what no later reader falls below.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);

impl Shared {
    pub async fn locate(&self, file: InodeId, first: usize) -> Result<Page<LocatedBlock>> {
        self.patience()
            .call(&[], || self.files.locate(self.claim.clone(), file, first as u64))
            .await
    }

    /// As the namenode knows them.
    pub async fn blocks(&self, path: &FsPath) -> Result<(FileStatus, Vec<LocatedBlock>)> {
        let (status, page) =
            self.patience().call(&[], || self.files.open(self.claim.clone(), path.clone())).await?;
        let blocks = self.locate_rest(InodeId(status.inode), page).await?;
        Ok((status, blocks))
    }

    /// All of a file's blocks, given their first `page`.
    pub async fn locate_rest(
        &self,
        file: InodeId,
        mut page: Page<LocatedBlock>,
    ) -> Result<Vec<LocatedBlock>> {
        let mut blocks = Vec::new();
        loop {
            let is_last = !page.has_more || page.items.is_empty();
            blocks.append(&mut page.items);
            if is_last {
                return Ok(blocks);
            }
            page = self.locate(file, blocks.len()).await?;
        }
    }

    /// If the last of a file's `blocks` is being written, raises its length to what has been
    /// flushed. Where the datanodes in reach cannot vouch for that, it waits for others, or fails.
    pub async fn measure_last(&self, file: InodeId, blocks: &mut Vec<LocatedBlock>) -> Result<()> {
        let mut patience = self.patience();
        while let Some(last) = blocks.last_mut().filter(|last| last.is_being_written) {
            let measured = self.measure(last).await;
            let block = last.block;
            let failures = match measured {
                Ok(()) if block.length > 0 => break,
                // Its datanodes would also have none if the block had been deleted or moved since.
                Ok(()) => {
                    self.locate_last_again(file, blocks).await?;
                    if blocks.last().is_some_and(|last| last.block == block) {
                        break;
                    }
                    continue;
                }
                Err(failures) => failures,
            };
            let mut text = format!(
                "no datanode can tell the length of {}, which is being written{failures}",
                last.block.id
            );
            if last.unregistered > 0 {
                text += &format!("\n  {} of its datanodes have not registered", last.unregistered);
            }
            let error = ErrorKind::Unavailable.because(text);
            if last.unregistered == 0 && !failures.may_pass(last) {
                return Err(error);
            }
            patience.pause_or(error).await?;
            self.locate_last_again(file, blocks).await?;
        }
        Ok(())
    }

    /// The last block may have been finished meanwhile, or dropped for being empty.
    async fn locate_last_again(&self, file: InodeId, blocks: &mut Vec<LocatedBlock>) -> Result<()> {
        blocks.pop();
        let page = self.locate(file, blocks.len()).await?;
        blocks.extend(page.items.into_iter().next());
        Ok(())
    }

    /// Also puts the datanodes that have so much first.
    async fn measure(&self, located: &mut LocatedBlock) -> std::result::Result<(), Failures> {
        let block = located.block;
        let nodes: Vec<_> = located.sources().cloned().collect();
        // Unlike a recovery, a reader never gives up on a datanode: it could have more bytes.
        let mut answers = vec![Answer::Silent; nodes.len() + located.unregistered];
        let mut failures = Failures::default();
        let token = located.token.clone();
        let examine = async |index: usize| {
            let node = &nodes[index];
            let datanode = self.datanode(node);
            (index, datanode.examine(node.addressee(), token.clone(), block.id, block.stamp).await)
        };
        let mut calls: FuturesUnordered<_> = (0..nodes.len()).map(examine).collect();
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
