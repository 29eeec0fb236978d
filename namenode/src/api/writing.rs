//! What a writer does under its lease.

use verbline_protocol::{
    Block, BlockAccess, BlockId, DatanodeId, ErrorKind, FsResult, Grant, InodeId, Lease, WriteScope,
};

use super::arguments::require;
use super::changes::had_no_effect;
use super::{Api, PAGE};
use crate::caller::Caller;
use crate::core::{NamenodeState, Transaction};
use crate::edit::Action;
use crate::namespace::{File, Plan};

/// Holds back an `action` that finishes a block, until enough datanodes have reported the block.
fn once_reported(
    state: &NamenodeState,
    lease: &Lease,
    action: Option<Action>,
    finished: Option<Block>,
) -> Plan {
    let finishes_block = action.is_some() && state.namespace.pending(lease.file).is_some();
    if finishes_block
        && let Some(block) = finished
        && !state.cluster.has_enough_replicas(block)
    {
        return Err(ErrorKind::RetryLater
            .because(format_args!("too few datanodes have reported {}", block.id)));
    }
    Ok(action)
}

impl Api {
    /// The permission to write the block that is being written, if one is. It is not signed yet.
    fn grant(&self, state: &NamenodeState, lease: &Lease) -> FsResult<Option<Grant>> {
        let NamenodeState { namespace, cluster, .. } = state;
        let (_, writer) = namespace.leased(lease)?;
        let Some(pending) = &writer.pending else { return Ok(None) };
        let pipeline = cluster.addresses(&pending.pipeline);
        if pipeline.len() < pending.pipeline.len() && cluster.is_gathering(self.core.now()) {
            return Err(ErrorKind::RetryLater.because(format_args!(
                "the datanodes of {} have not all registered yet",
                pending.block.id
            )));
        }
        Ok(Some(Grant {
            block: pending.block,
            pipeline,
            min_replicas: cluster.min_replication() as u16,
            is_one_host: cluster.is_one_host(),
            position: namespace.history().last(),
            token: None,
        }))
    }

    fn sign(
        &self,
        state: &NamenodeState,
        caller: &Caller,
        file: InodeId,
        grant: Grant,
    ) -> FsResult<Grant> {
        let block_size = state.namespace.file(file)?.block_size;
        let token = self.block_token(caller, grant.block.id, || {
            BlockAccess::Write(Box::new(WriteScope {
                stamp: grant.block.stamp,
                block_size,
                position: grant.position,
                pipeline: grant.pipeline.clone(),
            }))
        });
        Ok(Grant { token, ..grant })
    }

    /// Any call of a writer renews its lease.
    fn change_open_file(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsResult<()> {
        if transaction.state.namespace.leased(lease).is_ok() {
            self.core.leases.renew(lease.file);
        }
        transaction.change(None, plan).map(drop)
    }

    async fn write_under(
        &self,
        lease: &Lease,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsResult<()> {
        self.core.write(|transaction| self.change_open_file(transaction, lease, plan)).await
    }

    pub async fn renew_lease(&self, caller: &Caller, lease: Lease) -> FsResult<Option<BlockId>> {
        let lease = caller.own_lease(lease);
        let renew = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            let (file, writer) = namespace.leased(&lease)?;
            self.core.leases.renew(lease.file);
            let now = self.core.now();
            // Ending a block is a change, and the map is not whole while datanodes return.
            let may_repair = !cluster.safe_mode.is_on() && !cluster.is_gathering(now);
            let pending = writer.pending.as_ref().filter(|_| may_repair);
            let weak = pending.filter(|pending| cluster.should_end(pending, file, now));
            Ok(weak.map(|pending| pending.block.id))
        };
        self.core.read(renew).await
    }

    pub async fn reopen_block(
        &self,
        caller: &Caller,
        lease: Lease,
        last: Block,
    ) -> FsResult<Option<Grant>> {
        let lease = caller.own_lease(lease);
        let plan = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            let pipeline = |file: &File| cluster.pipeline_to_append(last, file, self.core.now());
            namespace.plan_reopen_block(&lease, last, pipeline)
        };
        let reopen = |transaction: &mut Transaction<'_>| {
            self.change_open_file(transaction, &lease, plan)?;
            self.grant(transaction.state, &lease)
        };
        self.core.write(reopen).await
    }

    pub async fn issue_stamp(
        &self,
        caller: &Caller,
        lease: Lease,
        block: BlockId,
    ) -> FsResult<Grant> {
        let lease = caller.own_lease(lease);
        let plan = |state: &NamenodeState| state.namespace.plan_issue_stamp(&lease, block);
        let issue = |transaction: &mut Transaction<'_>| {
            let mut grant = self.grant(transaction.state, &lease)?.ok_or_else(had_no_effect)?;
            self.change_open_file(transaction, &lease, plan)?;
            grant.block.stamp = transaction.state.namespace.last_stamp();
            grant.position = transaction.state.namespace.history().last();
            self.sign(transaction.state, caller, lease.file, grant)
        };
        self.core.write(issue).await
    }

    pub async fn commit_pipeline(
        &self,
        caller: &Caller,
        lease: Lease,
        block: Block,
        pipeline: &[DatanodeId],
    ) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        self.write_under(&lease, |state| {
            state.namespace.plan_commit_pipeline(&lease, block, pipeline)
        })
        .await
    }

    pub async fn commit_length(&self, caller: &Caller, lease: Lease, block: Block) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        self.write_under(&lease, |state| state.namespace.plan_commit_length(&lease, block)).await
    }

    pub async fn add_block(
        &self,
        caller: &Caller,
        lease: Lease,
        previous: Option<Block>,
        excluded: &[DatanodeId],
    ) -> FsResult<Grant> {
        require(
            excluded.len() <= PAGE,
            format_args!("a writer may exclude {PAGE} datanodes at most"),
        )?;
        let lease = caller.own_lease(lease);
        let plan = |state: &NamenodeState| {
            let choose_pipeline = |file: &File| {
                let pipeline = state.cluster.choose_pipeline(
                    file.replication,
                    file.block_size,
                    caller.origin.address,
                    excluded,
                    self.core.now(),
                )?;
                Ok(pipeline.into_iter().map(|datanode| datanode.id).collect())
            };
            let action = state.namespace.plan_add_block(&lease, previous, choose_pipeline)?;
            once_reported(state, &lease, action, previous)
        };
        let add = |transaction: &mut Transaction<'_>| {
            self.change_open_file(transaction, &lease, plan)?;
            let state = &*transaction.state;
            let mut grant = self.grant(state, &lease)?.ok_or_else(had_no_effect)?;
            // Recovery takes a datanode with no replica as proof that nothing was acknowledged. So
            // the writer gets the whole journalled pipeline, or none of it.
            if state.namespace.leased_block(&lease, grant.block.id)?.pipeline.len()
                > grant.pipeline.len()
            {
                grant.pipeline.clear();
            }
            self.sign(state, caller, lease.file, grant)
        };
        self.core.write_when_reported(add).await
    }

    pub async fn end_block(&self, caller: &Caller, lease: Lease, last: Block) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        let plan = |state: &NamenodeState| {
            once_reported(state, &lease, state.namespace.plan_end_block(&lease, last)?, Some(last))
        };
        let end = |transaction: &mut Transaction<'_>| {
            self.change_open_file(transaction, &lease, plan)?;
            transaction.change(None, |state| state.namespace.plan_drop_placeholder(&lease))
        };
        self.core.write_when_reported(end).await.map(drop)
    }

    pub async fn abandon_block(
        &self,
        caller: &Caller,
        lease: Lease,
        block: BlockId,
    ) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        self.write_under(&lease, |state| state.namespace.plan_abandon_block(&lease, block)).await
    }

    pub async fn complete(
        &self,
        caller: &Caller,
        lease: Lease,
        last: Option<Block>,
    ) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        if self.core.peek(|state| state.namespace.leased(&lease).is_err()) {
            // This may be a retry. Its answer tells how long the file is, as `status` would.
            let reachable = self
                .read_as(caller, |state, user| state.namespace.check_reachable(user, lease.file));
            if let Err(error) = reachable.await
                && error.kind() != ErrorKind::NotFound
            {
                return Err(error);
            }
        }
        let plan = |state: &NamenodeState| {
            once_reported(state, &lease, state.namespace.plan_complete(&lease, last)?, last)
        };
        let close =
            |transaction: &mut Transaction<'_>| self.change_open_file(transaction, &lease, plan);
        self.core.write_when_reported(close).await
    }
}
