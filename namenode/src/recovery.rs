//! Takes a file from a writer that is gone, and closes it with all that was acknowledged.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use verbline_protocol::length::{Answer, choose_length};
use verbline_protocol::{
    Addressee, Block, BlocksClient, DatanodeId, ErrorKind, FsError, FsResult, GenerationStamp,
    Lease, Position,
};
use verbline_rpc::CallError;
use verbline_transfer::Peers;

use crate::core::{Core, State};
use crate::namespace::{Pending, public_name};

const RECOVERIES_AT_ONCE: usize = 64;

/// Starts each recovery that is due, for ever.
pub(crate) async fn watch_leases(core: Arc<Core>, peers: Peers) -> Infallible {
    let (core, peers, leases) = (&*core, &peers, &core.leases);
    let tick = (leases.hard_limit / 8).clamp(Duration::from_millis(10), Duration::from_millis(500));
    let (mut running, mut last) = (FuturesUnordered::new(), core.now());
    loop {
        tokio::select! {
            () = tokio::time::sleep(tick) => {}
            () = leases.demanded.notified() => {}
            () = async { while running.next().await.is_some() {} }, if !running.is_empty() => {}
        }
        let now = core.now();
        let elapsed = now.saturating_duration_since(std::mem::replace(&mut last, now));
        let due = core.peek(|State { namespace, cluster, .. }| {
            let room =
                if cluster.safe_mode.is_on() { 0 } else { RECOVERIES_AT_ONCE - running.len() };
            let is_at_risk = |pending: &Pending| {
                cluster.has_lost_member(pending, now) || cluster.has_retiring_member(pending)
            };
            leases.take_due(namespace.writers(), elapsed, room, is_at_risk)
        });
        running.extend(due.into_iter().map(|lease| async move {
            let path = core.peek(|state| state.namespace.path_of(lease.file));
            let outcome =
                Recovery { core, peers, is_forced: leases.is_forced(lease.file) }.run(&lease).await;
            match &outcome {
                Ok(()) => tracing::info!(
                    "recovered the lease of {} on {path:?}",
                    public_name(&lease.holder)
                ),
                Err(error) => tracing::warn!("cannot close {path:?} yet: {error}"),
            }
            leases.end_attempt(lease.file, outcome);
        }));
    }
}

/// Fails if fewer than `needed` have succeeded.
fn at_least(needed: usize, outcomes: Vec<FsResult<()>>) -> FsResult<()> {
    let successes = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    if successes >= needed { Ok(()) } else { outcomes.into_iter().collect() }
}

/// One attempt. Each has a new stamp, so nothing that an earlier one left in flight can count.
struct Recovery<'a> {
    core: &'a Core,
    peers: &'a Peers,
    /// Whether to settle for what can be found now, or else for the journalled length.
    is_forced: bool,
}

impl Recovery<'_> {
    async fn run(&self, lease: &Lease) -> FsResult<()> {
        let begun = self.core.write(|transaction| {
            let edited =
                transaction.change(None, |state| Ok(state.namespace.plan_recovery(lease)))?;
            let namespace = &transaction.state.namespace;
            let pending = edited.and_then(|file| namespace.pending(file));
            Ok(pending.map(|pending| {
                (pending.clone(), namespace.last_stamp(), namespace.history().last())
            }))
        });
        let Some((pending, stamp, position)) = begun.await? else { return Ok(()) };
        let last = self.end_block(&pending, stamp, position).await?;
        self.core
            .write_when_reported(|transaction| {
                let plan = |State { namespace, cluster, .. }: &State| match namespace
                    .plan_recovered(lease.file, stamp, last)
                {
                    Some(_)
                        if last.stamp == stamp
                            && last.length > 0
                            && cluster.replica_count(last) == 0 =>
                    {
                        Err(ErrorKind::RetryLater
                            .because(format_args!("no datanode has reported {}", last.id)))
                    }
                    action => Ok(action),
                };
                transaction.change(None, plan).map(drop)
            })
            .await
    }

    async fn end_block(
        &self,
        pending: &Pending,
        stamp: GenerationStamp,
        position: Position,
    ) -> FsResult<Block> {
        let committed = pending.block;
        let pipeline = &pending.pipeline;
        // Nothing can have been written without a pipeline.
        if pipeline.is_empty() {
            return Ok(committed);
        }
        let stops = pipeline.iter().map(|&member| {
            self.call(member, async move |datanode, to| {
                match datanode.stop_write(to, committed.id, stamp).await {
                    Err(CallError::Service(error)) if error.kind() == ErrorKind::Unavailable => {
                        Ok(Answer::Unsure)
                    }
                    stopped => stopped.map(|replica| replica.map_or(Answer::HasNone, Answer::Has)),
                }
            })
        });
        let stopped = join_all(stops).await;
        let answers: Vec<_> = pipeline
            .iter()
            .zip(&stopped)
            .map(|(&member, stopped)| match stopped {
                Ok(answer) => *answer,
                Err(_)
                    if self.is_forced
                        || self
                            .core
                            .peek(|state| state.cluster.is_dead(member, self.core.now())) =>
                {
                    Answer::Dead
                }
                Err(_) => Answer::Silent,
            })
            .collect();
        let failures: String = stopped
            .iter()
            .filter_map(|stopped| Some(format!("\n  {}", stopped.as_ref().err()?)))
            .collect();
        let Some(length) = choose_length(committed, &answers) else {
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
                "no datanode that answers is sure to have all of {}{failures}\n  try: bring one \
                 back; or give up on what was not synced, with dfsadmin -recoverLease PATH -force",
                committed.id
            )));
        };
        let last = Block { stamp, length, ..committed };
        if length == 0 {
            return Ok(last);
        }
        let long_enough = pipeline.iter().zip(&answers).filter(|(_, answer)| {
            answer.usable(committed).is_some_and(|replica| replica.block.length >= length)
        });
        let long_enough: Vec<_> = long_enough.map(|(&member, _)| member).collect();
        // The new stamp makes all other replicas stale, so those that may yet answer are waited for.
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
        at_least(needed, join_all(finishes).await)?;
        Ok(last)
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
