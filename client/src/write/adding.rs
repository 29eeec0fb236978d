//! Adds a block to a file, and finds it a pipeline that opens.
//!
//! A datanode that fails is left out for a while. One that is only busy is passed over if others can
//! take its place, and is waited for if not: being busy costs a block no replica.

use std::sync::atomic::Ordering;

use verbline_protocol::{Block, DatanodeId, Grant, PipelineError, WriteKind};
use verbline_transfer::Pipeline;

use super::blame::{Blame, Response};
use super::target::{Target, no_datanode};
use crate::retry::Patience;
use crate::{ErrorKind, Result};

pub(super) async fn add_block(
    target: &mut Target,
    previous: Option<Block>,
) -> Result<(Grant, Pipeline)> {
    target.forgive_old_failures();
    let mut adding = Adding { patience: target.client.patience(), target, previous };
    let mut blame = Blame::default();
    let mut busy = Vec::new();
    let mut grant = adding.grant().await?;
    loop {
        let failure = match adding.target.open_pipeline(&grant, WriteKind::New).await {
            Ok(Some(pipeline)) => {
                adding.warn_if_short(&grant);
                return Ok((grant, pipeline));
            }
            failed => failed.err(),
        };
        adding.abandon(&grant).await?;
        match failure.map(|failure| (blame.respond_to(&failure), failure)) {
            None => adding.patience.pause_or(no_datanode()).await?,
            Some((Response::Reconnect, _)) => {}
            Some((Response::LeaveOut, failure)) if adding.target.avoid(&failure) => {}
            Some((Response::LeaveOut, failure)) => adding.patience.pause_or(failure.into()).await?,
            Some((Response::Wait, failure)) => {
                if !busy.contains(&failure.node.id) {
                    busy.push(failure.node.id);
                    if let Some(other) = adding.grant_without(&busy, grant.pipeline.len()).await? {
                        grant = other;
                        continue;
                    }
                }
                busy.clear();
                adding.patience.pause_or(failure.into()).await?;
            }
        }
        grant = adding.grant().await?;
    }
}

struct Adding<'a> {
    target: &'a mut Target,
    previous: Option<Block>,
    patience: Patience,
}

impl Adding<'_> {
    /// If no block is granted for want of datanodes that could not be reached, they may only be
    /// restarting.
    async fn grant(&mut self) -> Result<Grant> {
        loop {
            let excluded: &Vec<_> = &self.target.failed.keys().copied().collect();
            let previous = self.previous;
            let asking = self.target.ask(|leader, lease| async move {
                leader.files.add_block(lease, previous, excluded.clone()).await
            });
            let error = match asking.await {
                Ok(grant) => return Ok(grant),
                Err(error) => error,
            };
            let failures: Vec<PipelineError> =
                self.target.failed.drain().map(|(_, (_, failure))| failure).collect();
            let causes: String = failures.iter().map(|failure| format!("\n  {failure}")).collect();
            let error = error.kind().because(format_args!("{error}{causes}"));
            let may_return =
                failures.iter().any(|failure| failure.cause.kind() == ErrorKind::Unavailable);
            if !may_return || error.kind() != ErrorKind::NoSpace {
                return Err(error);
            }
            self.patience.pause_or(error).await?;
        }
    }

    /// A pipeline of `length` that avoids the `busy` datanodes, if the namenode has one at once.
    async fn grant_without(&self, busy: &[DatanodeId], length: usize) -> Result<Option<Grant>> {
        let Target { client, lease, failed, .. } = &*self.target;
        let excluded = failed.keys().chain(busy).copied().collect();
        // If only the reply is lost, the next request gets this grant again.
        let asking = client.namenodes.call(|leader| async move {
            leader.files.add_block(lease.clone(), self.previous, excluded).await
        });
        let Ok(grant) = asking.await else { return Ok(None) };
        if grant.pipeline.len() < length {
            return self.abandon(&grant).await.map(|()| None);
        }
        Ok(Some(grant))
    }

    async fn abandon(&self, grant: &Grant) -> Result<()> {
        self.target.ask(|leader, lease| async move { leader.files.abandon_block(lease, grant.block.id).await }).await
    }

    fn warn_if_short(&self, grant: &Grant) {
        let replicas = grant.pipeline.len();
        let wanted = self.target.replication;
        let has_warned = &self.target.client.warned_of_short_pipeline;
        if replicas < wanted.into()
            && !grant.is_one_host
            && !has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "writing {replicas} of {wanted} replicas, because no more datanodes can take a block"
            );
        }
    }
}
