//! Adds a block to a file, and finds it a pipeline that opens.
//!
//! A datanode that fails is left out for a while. One that is only busy is passed over if others
//! can take its place, and is waited for if not: being busy costs a block no replica.

use std::sync::atomic::Ordering;

use verbline_protocol::{Block, DatanodeId, Grant, PipelineError, WriteKind};
use verbline_transfer::Pipeline;

use super::blame::{Blame, Remedy};
use super::leased_file::{LeasedFile, no_datanode};
use crate::retry::RetryBudget;
use crate::{ErrorKind, Result};

/// Returns the grant of the block that follows `previous`, and its open pipeline. Each grant whose
/// pipeline does not open is abandoned before the next is asked for.
pub(super) async fn add_block(
    file: &mut LeasedFile,
    previous: Option<Block>,
) -> Result<(Grant, Pipeline)> {
    file.expire_exclusions();
    let mut adder = BlockAdder { retries: file.client.retry_budget(), file, previous };
    let mut blame = Blame::default();
    let mut busy = Vec::new();
    let mut grant = adder.request_grant().await?;
    loop {
        let failure = match adder.file.open_pipeline(&grant, WriteKind::New).await {
            Ok(Some(downstream)) => {
                adder.warn_if_short(&grant);
                return Ok((grant, downstream));
            }
            Ok(None) => {
                adder.abandon(&grant).await?;
                adder.retries.pause_or(no_datanode()).await?;
                grant = adder.request_grant().await?;
                continue;
            }
            Err(failure) => failure,
        };
        adder.abandon(&grant).await?;
        match blame.choose_remedy(&failure) {
            Remedy::Reconnect => {}
            Remedy::LeaveOut => {
                let is_newly_excluded = adder.file.exclude(&failure);
                if !is_newly_excluded {
                    adder.retries.pause_or(failure.into()).await?;
                }
            }
            Remedy::Wait => {
                if !busy.contains(&failure.node.id) {
                    busy.push(failure.node.id);
                    let length = grant.pipeline.len();
                    if let Some(other) = adder.request_grant_without(&busy, length).await? {
                        grant = other;
                        continue;
                    }
                }
                busy.clear();
                adder.retries.pause_or(failure.into()).await?;
            }
        }
        grant = adder.request_grant().await?;
    }
}

struct BlockAdder<'a> {
    file: &'a mut LeasedFile,
    previous: Option<Block>,
    retries: RetryBudget,
}

impl BlockAdder<'_> {
    /// If the namenode has too few datanodes, and some were excluded only for being out of reach,
    /// those may be restarting. All exclusions then end, and it asks again after a pause.
    async fn request_grant(&mut self) -> Result<Grant> {
        loop {
            let excluded: &Vec<_> = &self.file.excluded.keys().copied().collect();
            let previous = self.previous;
            let asking = self.file.ask(|leader, lease| async move {
                leader.files.add_block(lease, previous, excluded.clone()).await
            });
            let error = match asking.await {
                Ok(grant) => return Ok(grant),
                Err(error) => error,
            };
            let failures: Vec<PipelineError> =
                self.file.excluded.drain().map(|(_, exclusion)| exclusion.failure).collect();
            let causes: String = failures.iter().map(|failure| format!("\n  {failure}")).collect();
            let error = error.kind().because(format_args!("{error}{causes}"));
            let may_return =
                failures.iter().any(|failure| failure.cause.kind() == ErrorKind::Unavailable);
            if !may_return || error.kind() != ErrorKind::NoSpace {
                return Err(error);
            }
            self.retries.pause_or(error).await?;
        }
    }

    /// A pipeline of `length` that avoids the `busy` datanodes, if the namenode has one at once.
    async fn request_grant_without(
        &self,
        busy: &[DatanodeId],
        length: usize,
    ) -> Result<Option<Grant>> {
        let LeasedFile { client, lease, excluded, .. } = &*self.file;
        let excluded = excluded.keys().chain(busy).copied().collect();
        // If only the reply is lost, the next request gets this grant again.
        let asking = client.namenodes.call(|leader| async move {
            leader.files.add_block(lease.clone(), self.previous, excluded).await
        });
        let Ok(grant) = asking.await else { return Ok(None) };
        if grant.pipeline.len() < length {
            self.abandon(&grant).await?;
            return Ok(None);
        }
        Ok(Some(grant))
    }

    async fn abandon(&self, grant: &Grant) -> Result<()> {
        let block = grant.block.id;
        self.file
            .ask(|leader, lease| async move { leader.files.abandon_block(lease, block).await })
            .await
    }

    fn warn_if_short(&self, grant: &Grant) {
        let replicas = grant.pipeline.len();
        let wanted = self.file.replication;
        let has_warned = &self.file.client.warned_of_short_pipeline;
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
