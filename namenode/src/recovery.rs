//! Lease recovery: takes a file from a writer that is gone, and closes it with every byte that was
//! acknowledged. docs/replicas.md has the argument, under "When a writer fails".
//!
//! # Contract
//!
//! The leader runs [`watch_leases`] for the length of its term, and may drop it at any await.
//! [`Leases`](crate::leases::Leases) says which files are due, and hands out none whose last
//! attempt is still running. An attempt has these steps, and each begins only when the one before
//! has ended:
//!
//! 1. **Journal a new generation stamp**, and wait for its commit. From then on the namenode
//!    refuses the writer, and no later leader can issue that stamp again. A file with no block
//!    being written is closed here instead.
//! 2. **Stop the write** on each datanode of the journalled pipeline, and ask what it has. An
//!    acknowledgement needs the whole pipeline, so after one answer the writer gets no more.
//! 3. **Choose the length**, by [`choose_length`]. It is never less than the journalled length, nor
//!    than what was acknowledged, unless every datanode has lost bytes that were not synced. If the
//!    answers allow no safe choice, the attempt fails.
//! 4. **Finalise** each replica that is long enough, at that length and with the new stamp.
//! 5. **Close the file**, once a datanode has reported such a replica, so that a reader finds one.
//!    This does nothing if a later attempt has journalled its stamp meanwhile.
//!
//! Only step 5 changes the block's journalled stamp and length. So an attempt that fails or is
//! dropped leaves replicas that still count, and the next starts again from step 1.
//!
//! An operator can force a recovery. It then waits for no silent datanode, and falls back to the
//! journalled length, which may lose bytes that were acknowledged but not synced.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use verbline_protocol::length::{Answer, choose_length};
use verbline_protocol::{
    Addressee, Block, BlocksClient, DatanodeId, ErrorKind, FsError, FsResult, GenerationStamp,
    InodeId, JournalPosition, Lease,
};
use verbline_rpc::CallError;
use verbline_transfer::Peers;

use crate::core::{Core, NamenodeState, Transaction};
use crate::namespace::{PendingBlock, public_name};

const RECOVERIES_AT_ONCE: usize = 64;

/// Starts each recovery that is due, for ever.
pub(crate) async fn watch_leases(core: Arc<Core>, peers: Peers) -> Infallible {
    let leases = &core.leases;
    let tick = (leases.hard_limit / 8).clamp(Duration::from_millis(10), Duration::from_millis(500));
    let mut running = FuturesUnordered::new();
    let mut last_look = core.now();
    loop {
        tokio::select! {
            () = tokio::time::sleep(tick) => {}
            () = leases.demanded.notified() => {}
            () = async { while running.next().await.is_some() {} }, if !running.is_empty() => {}
        }
        let now = core.now();
        let elapsed = now.saturating_duration_since(last_look);
        last_look = now;
        debug_assert!(running.len() <= RECOVERIES_AT_ONCE, "too many recoveries were started");
        let due = core.peek(|NamenodeState { namespace, cluster, .. }| {
            let limit =
                if cluster.safe_mode.is_on() { 0 } else { RECOVERIES_AT_ONCE - running.len() };
            let is_at_risk = |pending: &PendingBlock| {
                cluster.has_lost_member(pending, now) || cluster.has_retiring_member(pending)
            };
            leases.take_due(namespace.writers(), elapsed, limit, is_at_risk)
        });
        running.extend(due.into_iter().map(|lease| attempt_recovery(&core, &peers, lease)));
    }
}

async fn attempt_recovery(core: &Core, peers: &Peers, lease: Lease) {
    let path = core.peek(|state| state.namespace.path_of(lease.file));
    let recovery = Recovery { core, peers, is_forced: core.leases.is_forced(lease.file) };
    let outcome = recovery.run(&lease).await;
    match &outcome {
        Ok(()) => {
            tracing::info!("recovered the lease of {} on {path:?}", public_name(&lease.holder));
        }
        Err(error) => tracing::warn!("cannot close {path:?} yet: {error}"),
    }
    core.leases.end_attempt(lease.file, outcome);
}

/// Fails, with the first error, if fewer than `needed` have succeeded.
fn at_least(needed: usize, outcomes: Vec<FsResult<()>>) -> FsResult<()> {
    debug_assert!(needed <= outcomes.len(), "more successes are needed than calls were made");
    let successes = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    if successes >= needed { Ok(()) } else { outcomes.into_iter().collect() }
}

/// One attempt. Each has a new stamp, so nothing that an earlier one left in flight can count.
struct Recovery<'a> {
    core: &'a Core,
    peers: &'a Peers,
    /// Whether to settle for the replicas that answer now, or else for the journalled length.
    is_forced: bool,
}

/// A block whose writer has been fenced off by a new stamp.
struct FencedBlock {
    /// As it was journalled, with the old stamp.
    pending: PendingBlock,
    new_stamp: GenerationStamp,
    /// That of the edit which has issued the new stamp.
    position: JournalPosition,
}

/// What the datanodes of a pipeline have said when they were told to stop the write.
struct PipelineAnswers {
    /// In the pipeline's order.
    answers: Vec<Answer>,
    /// For the operator: a line for each call that has failed.
    failures: String,
}

impl Recovery<'_> {
    async fn run(&self, lease: &Lease) -> FsResult<()> {
        let Some(fenced) = self.fence_writer(lease).await? else { return Ok(()) };
        let last = self.recover_block(&fenced).await?;
        self.close_file(lease.file, fenced.new_stamp, last).await
    }

    /// Step 1. `None` if nothing is left to do: the file is closed, or has another writer.
    async fn fence_writer(&self, lease: &Lease) -> FsResult<Option<FencedBlock>> {
        let fence = |transaction: &mut Transaction<'_>| {
            let edited =
                transaction.change(None, |state| Ok(state.namespace.plan_recovery(lease)))?;
            let namespace = &transaction.state.namespace;
            let Some(pending) = edited.and_then(|file| namespace.pending(file)) else {
                return Ok(None);
            };
            debug_assert!(namespace.leased(lease).is_err(), "the writer still has its lease");
            Ok(Some(FencedBlock {
                pending: pending.clone(),
                new_stamp: namespace.last_stamp(),
                position: namespace.history().last(),
            }))
        };
        self.core.write(fence).await
    }

    /// Steps 2 to 4. Returns the block as the file is to have it.
    async fn recover_block(&self, fenced: &FencedBlock) -> FsResult<Block> {
        let committed = fenced.pending.block;
        // Nothing can have been written without a pipeline.
        if fenced.pending.pipeline.is_empty() {
            return Ok(committed);
        }
        let stopped = self.stop_writes(fenced).await;
        let Some(length) = choose_length(committed, &stopped.answers) else {
            if self.is_forced {
                tracing::warn!(
                    "closing {} at the {} bytes that were synced, as told",
                    committed.id,
                    committed.length
                );
                // Replicas that return still contain this block, and are cut to it.
                return Ok(committed);
            }
            return Err(ErrorKind::Unavailable.because(format_args!(
                "no datanode that answers is sure to have all of {}{}\n  try: bring one \
                 back; or give up on what was not synced, with dfsadmin -recoverLease PATH -force",
                committed.id, stopped.failures
            )));
        };
        debug_assert!(length >= committed.length, "a recovery would drop synced bytes");
        let last = Block { stamp: fenced.new_stamp, length, ..committed };
        if length > 0 {
            self.finalize_replicas(fenced, &stopped, last).await?;
        }
        Ok(last)
    }

    /// Step 2.
    async fn stop_writes(&self, fenced: &FencedBlock) -> PipelineAnswers {
        let id = fenced.pending.block.id;
        let stamp = fenced.new_stamp;
        let pipeline = &fenced.pending.pipeline;
        let stops = pipeline.iter().map(|&member| {
            self.call(member, async move |datanode, to| {
                match datanode.stop_write(to, id, stamp).await {
                    Err(CallError::Service(error)) if error.kind() == ErrorKind::Unavailable => {
                        Ok(Answer::Unsure)
                    }
                    stopped => stopped.map(|replica| replica.map_or(Answer::HasNone, Answer::Has)),
                }
            })
        });
        let outcomes = join_all(stops).await;
        let mut answers = Vec::new();
        let mut failures = String::new();
        for (&member, outcome) in pipeline.iter().zip(outcomes) {
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(error) => {
                    answers.push(if self.waits_for(member) {
                        Answer::Silent
                    } else {
                        Answer::Dead
                    });
                    failures += &format!("\n  {error}");
                }
            }
        }
        PipelineAnswers { answers, failures }
    }

    /// Whether a datanode that does not answer may yet do so.
    fn waits_for(&self, member: DatanodeId) -> bool {
        !self.is_forced && !self.core.peek(|state| state.cluster.is_dead(member, self.core.now()))
    }

    /// Step 4.
    async fn finalize_replicas(
        &self,
        fenced: &FencedBlock,
        PipelineAnswers { answers, failures }: &PipelineAnswers,
        last: Block,
    ) -> FsResult<()> {
        let committed = fenced.pending.block;
        let position = fenced.position;
        let mut long_enough = Vec::new();
        for (&member, answer) in fenced.pending.pipeline.iter().zip(answers) {
            if answer.usable(committed).is_some_and(|replica| replica.block.length >= last.length) {
                long_enough.push(member);
            }
        }
        debug_assert!(!long_enough.is_empty(), "no replica has the length that was chosen");
        // The new stamp makes all other replicas stale, so a silent datanode is waited for if the
        // block would be short of the minimum without it.
        let silent = answers.iter().filter(|answer| **answer == Answer::Silent).count();
        let wanted = if self.is_forced { 1 } else { self.core.settings.cluster.min_replication };
        let needed = wanted.min(long_enough.len() + silent);
        if long_enough.len() < needed {
            return Err(ErrorKind::Unavailable.because(format_args!(
                "fewer datanodes of {} answer than dfs.namenode.replication.min asks for{failures}\n  \
                 try: bring one back; or settle for fewer, with dfsadmin -recoverLease PATH -force",
                committed.id
            )));
        }
        let finishes = long_enough.into_iter().map(|member| {
            self.call(member, async move |datanode, to| {
                datanode.finish_replica(to, last, committed.stamp, position).await
            })
        });
        at_least(needed, join_all(finishes).await)
    }

    /// Step 5.
    async fn close_file(&self, file: InodeId, stamp: GenerationStamp, last: Block) -> FsResult<()> {
        let has_finalized_replicas = last.stamp == stamp && last.length > 0;
        let plan = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            let action = namespace.plan_recovered(file, stamp, last);
            if action.is_some() && has_finalized_replicas && cluster.replica_count(last) == 0 {
                return Err(ErrorKind::RetryLater
                    .because(format_args!("no datanode has reported {}", last.id)));
            }
            Ok(action)
        };
        self.core.write_when_reported(|transaction| transaction.change(None, plan).map(drop)).await
    }

    async fn call<T>(
        &self,
        member: DatanodeId,
        call: impl AsyncFnOnce(BlocksClient, Addressee) -> Result<T, CallError<FsError>>,
    ) -> FsResult<T> {
        let node = self.core.peek(|state| state.cluster.addresses(&[member]).pop());
        let node = node.ok_or_else(|| {
            ErrorKind::Unavailable.because(format_args!("datanode {member} has not registered"))
        })?;
        let address = &node.address;
        let datanode =
            self.peers.datanode(address).with_timeout(self.core.settings.datanode_timeout);
        call(datanode, node.addressee())
            .await
            .map_err(|error| FsError::from(error).within(format_args!("datanode {address}")))
    }
}
