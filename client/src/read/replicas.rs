//! Gets an answer about a block from whichever replica gives one. A slow replica is raced against
//! the next. If none answers, it waits for datanodes that may only be restarting.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};
use verbline_protocol::{AdminClient, Block, DatanodeAddress, DatanodeId, Failure, SafeModeAction};

use super::located_file::{FileBlock, LocatedFile};
use crate::retry::Failures;
use crate::{Error, ErrorKind, Result};

/// How long a datanode that has failed, or has lost a race, is asked last.
const SUSPICION_TIME: Duration = Duration::from_secs(30);

pub(super) type ReplicaResult<T> = std::result::Result<T, Failure>;

/// Which replicas to ask.
#[derive(Clone, Copy)]
pub(super) struct Candidates<'a> {
    pub block: &'a FileBlock,
    /// Whether the answer is checked, so that a corrupt replica's sound chunks will do.
    pub takes_corrupt: bool,
    /// The one to begin with, while it still has the block.
    pub first: Option<DatanodeId>,
}

impl LocatedFile {
    /// The MD5 of a block's checksums.
    pub async fn digest(&self, block: FileBlock) -> Result<[u8; 16]> {
        let block = &block;
        let digest = |holder: DatanodeAddress| async move {
            let datanode = self.client.datanode(&holder);
            Ok(datanode.digest(holder.addressee(), block.token(), block.block).await?)
        };
        self.ask_replicas(Candidates { block, takes_corrupt: false, first: None }, digest).await
    }

    /// Tries each replica, and then those that the namenode has learnt of since. It starts again
    /// for as long as one may yet answer and the retry time lasts.
    pub(super) async fn ask_replicas<T, F>(
        &self,
        candidates: Candidates<'_>,
        mut ask: impl FnMut(DatanodeAddress) -> F,
    ) -> Result<T>
    where
        F: Future<Output = ReplicaResult<T>>,
    {
        let block = candidates.block;
        let mut retries = self.client.retry_budget();
        let mut failures = Failures::default();
        let mut is_located_again = false;
        loop {
            if let Some(answer) = self.race(candidates, &mut failures, &mut ask).await {
                return Ok(answer);
            }
            if !is_located_again {
                Box::pin(self.locate_again(block)).await?;
                is_located_again = true;
                continue;
            }
            let mut error = self.unreadable(block.block, &failures);
            let is_transient = failures.is_transient(&block.located.lock());
            if !is_transient {
                let Some(reason) = Box::pin(self.reason_to_await_reports(block)).await else {
                    // The report that has just ended safe mode may have brought the block.
                    Box::pin(self.locate_again(block)).await?;
                    if self.next_to_ask(candidates, &failures, &[]).is_some() {
                        continue;
                    }
                    return Err(error);
                };
                let text = format!("{error}\n  the namenode is in safe mode: {reason}");
                error = error.kind().because(text);
            }
            retries.pause_or(error).await?;
            failures = Failures::default();
            is_located_again = false;
        }
    }

    /// Asks the replicas that are not among the `failures` one by one, each as soon as those before
    /// it have failed or are slow. `None` if all fail.
    async fn race<T, F>(
        &self,
        candidates: Candidates<'_>,
        failures: &mut Failures,
        ask: &mut impl FnMut(DatanodeAddress) -> F,
    ) -> Option<T>
    where
        F: Future<Output = ReplicaResult<T>>,
    {
        let mut answers = FuturesUnordered::new();
        // In the order of asking.
        let mut racing = Vec::new();
        loop {
            // Each request beside the first needs a permit, which it keeps until it ends.
            let hedge =
                if racing.is_empty() { None } else { self.client.hedges.try_acquire().ok() };
            if (racing.is_empty() || hedge.is_some())
                && let Some(holder) = self.next_to_ask(candidates, failures, &racing)
            {
                racing.push(holder.id);
                let answer = self.client.datanodes.clock().watch(ask(holder.clone()));
                answers.push(async move {
                    let _hedge = hedge;
                    (holder, answer.await)
                });
            } else {
                drop(hedge);
            }
            let Ok(next) = timeout(self.client.hedge_after, answers.next()).await else { continue };
            let (holder, (answer, pause)) = next?;
            match answer {
                Ok(answer) => {
                    for &loser in racing.iter().take_while(|&&earlier| earlier != holder.id) {
                        self.mark_suspect(loser);
                    }
                    return Some(answer);
                }
                Err(failure) => {
                    let failure = pause.excuse(failure);
                    if failure.verdict.is_peers_fault() && self.mark_suspect(holder.id) {
                        tracing::warn!(
                            "cannot read {} from datanode {}: {}",
                            self.path,
                            holder.address,
                            failure.cause
                        );
                    }
                    racing.retain(|&other| other != holder.id);
                    failures.add(&holder, failure);
                }
            }
        }
    }

    /// The best replica that has not failed and is not being asked. Only a good and live one joins
    /// a race that has begun.
    fn next_to_ask(
        &self,
        candidates: Candidates<'_>,
        failures: &Failures,
        racing: &[DatanodeId],
    ) -> Option<DatanodeAddress> {
        let located = candidates.block.located.lock();
        let suspects = self.suspects.lock();
        let is_worth_asking = |node: &&DatanodeAddress| {
            !failures.includes(node)
                && !racing.contains(&node.id)
                && (racing.is_empty() || located.holders.contains(node))
                && (candidates.takes_corrupt || !located.corrupt.contains(node))
        };
        let rank = |node: &&DatanodeAddress| {
            (candidates.first != Some(node.id), suspects.get(&node.id).is_some_and(is_recent))
        };
        located.sources().filter(is_worth_asking).min_by_key(rank).cloned()
    }

    /// Has the datanode asked last for a while. False if that was so already.
    fn mark_suspect(&self, node: DatanodeId) -> bool {
        let earlier = self.suspects.lock().insert(node, Instant::now());
        !earlier.as_ref().is_some_and(is_recent)
    }

    /// Why the namenode is in safe mode, if it is and no datanode has reported the block. The
    /// report may then only be late.
    async fn reason_to_await_reports(&self, block: &FileBlock) -> Option<String> {
        if block.located.lock().sources().next().is_some() {
            return None;
        }
        let reason = self.client.namenodes.call(|leader| async move {
            let admin = AdminClient::new(leader.connection());
            admin.safe_mode(self.client.stated_user.clone(), SafeModeAction::Get).await
        });
        reason.await.ok().flatten()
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

fn is_recent(suspected: &Instant) -> bool {
    suspected.elapsed() < SUSPICION_TIME
}
