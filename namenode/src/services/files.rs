//! Calls from clients.

use std::time::Instant;

use verbline_protocol::{
    Attributes, Block, BlockId, Change, DatanodeId, ErrorKind, FileStatus, Files, FsError, FsPath,
    FsResult, Grant, InodeId, Lease, LocatedBlock, NewFile, OpenedFile, Page, ServerDefaults,
    Summary,
};
use verbline_rpc::Context;

use super::arguments::{check_attributes, check_file, check_label, check_mode, require};
use crate::core::{CALL_WAIT, Core, State, Transaction, between_slices};
use crate::edit::Action;
use crate::namespace::{Caller, DeleteCheck, File, Plan, Rights};

/// Entries or blocks in one reply.
const PAGE: usize = 1000;

fn page_of_blocks(
    State { namespace, cluster, .. }: &State,
    file: InodeId,
    first: u64,
    context: &Context,
    now: Instant,
) -> FsResult<Page<LocatedBlock>> {
    let reader = context.peer().peer_addr.ip();
    let first = usize::try_from(first).unwrap_or(usize::MAX);
    let finished = &namespace.file(file)?.blocks;
    let pending = namespace.pending(file);
    let count = finished.len() + usize::from(pending.is_some());
    let locate = |index: usize| match finished.get(index) {
        Some(&block) => Some(cluster.locate(block, reader, now)),
        None => pending.map(|pending| cluster.locate_pending(pending, reader, now)),
    };
    let items: Vec<_> = (first..count).take(PAGE).filter_map(locate).collect();
    match items.iter().find(|located| located.holders.is_empty()) {
        Some(located) if cluster.is_gathering(now) => Err(ErrorKind::RetryLater
            .because(format_args!("no datanode has reported {} yet", located.block.id))),
        _ => Ok(Page { items, has_more: count.saturating_sub(first) > PAGE }),
    }
}

/// The permission to write the block that is being written, if one is.
fn grant(
    State { namespace, cluster, .. }: &State,
    lease: &Lease,
    now: Instant,
) -> FsResult<Option<Grant>> {
    let Some(pending) = &namespace.leased(lease)?.1.pending else { return Ok(None) };
    let chain = cluster.addresses(&pending.chain);
    if chain.len() < pending.chain.len() && cluster.is_gathering(now) {
        return Err(ErrorKind::RetryLater.because(format_args!(
            "the datanodes of {} have not all registered yet",
            pending.block.id
        )));
    }
    Ok(Some(Grant {
        block: pending.block,
        chain,
        min_replicas: cluster.min_replication() as u16,
        position: namespace.history().last(),
    }))
}

fn had_no_effect() -> FsError {
    ErrorKind::Other.because("the change had no effect")
}

/// Holds back an `action` that finishes a block, until enough datanodes have reported that.
fn once_reported(
    state: &State,
    lease: &Lease,
    action: Option<Action>,
    finished: Option<Block>,
) -> Plan {
    let finished =
        finished.filter(|_| action.is_some() && state.namespace.pending(lease.file).is_some());
    match finished.filter(|&block| !state.cluster.has_enough_replicas(block)) {
        Some(block) => Err(ErrorKind::RetryLater
            .because(format_args!("too few datanodes have reported {}", block.id))),
        None => Ok(action),
    }
}

impl Core {
    async fn ask<T>(
        &self,
        user: String,
        query: impl FnOnce(&State, &Caller) -> FsResult<T>,
    ) -> FsResult<T> {
        let caller = self.caller(user).await?;
        self.read(|state| query(state, &caller)).await
    }

    /// Carries out a change that `path` is the target of, and returns the inode concerned.
    async fn change(
        &self,
        change: Change,
        path: &FsPath,
        plan: impl FnOnce(&State, &Caller) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        let caller = self.caller(change.user).await?;
        let plan = |state: &State| {
            plan(state, &caller).map_err(|error| match error.kind() {
                ErrorKind::AnotherWriter => self.contest(state, &caller, path).unwrap_or(error),
                _ => error,
            })
        };
        self.write_once(change.request, plan).await
    }

    /// Has a file that is in the way recovered, if its writer has gone silent.
    fn contest(&self, state: &State, caller: &Caller, path: &FsPath) -> Option<FsError> {
        let file = state.namespace.reach_file(caller, path, Rights::WRITE).ok()?;
        let is_lost = state.namespace.writers().get(&file)?.recovery.is_some()
            || self.leases.has_lapsed(file);
        is_lost.then(|| self.demand_recovery(file, path, false))
    }

    fn demand_recovery(&self, file: InodeId, path: &FsPath, force: bool) -> FsError {
        let problem = self
            .leases
            .demand(file, force)
            .map(|problem| format!(": {problem}"))
            .unwrap_or_default();
        ErrorKind::RetryLater
            .because(format_args!("{path} is being recovered from its last writer{problem}"))
    }

    /// Any call of a writer renews its lease.
    fn change_open_file(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
        plan: impl FnOnce(&State) -> Plan,
    ) -> FsResult<()> {
        if transaction.state.namespace.leased(lease).is_ok() {
            self.leases.renew(lease.file);
        }
        transaction.change(None, plan).map(drop)
    }

    /// A read goes ahead even if this cannot be recorded, in safe mode or on a full disk.
    async fn record_access(&self, file: InodeId) {
        let Some(precision) = self.settings.access_time_precision else { return };
        let plan = |state: &State| state.namespace.plan_access(file, self.host.now_ms(), precision);
        // Most reads change nothing, and need not wait for the write lock.
        if matches!(self.peek(plan), Ok(Some(_))) {
            let _ = self.write(|transaction| transaction.change(None, plan)).await;
        }
    }

    fn opened(&self, file: Option<InodeId>) -> FsResult<OpenedFile> {
        Ok(OpenedFile {
            file: file.ok_or_else(had_no_effect)?,
            lease_time: self.leases.soft_limit(),
        })
    }
}

impl Files for Core {
    async fn server_defaults(&self) -> FsResult<ServerDefaults> {
        Ok(self.settings.defaults.clone())
    }

    async fn status(&self, user: String, path: FsPath) -> FsResult<FileStatus> {
        self.ask(user, |state, caller| state.namespace.status(caller, &path)).await
    }

    async fn list(&self, user: String, path: FsPath, after: String) -> FsResult<Page<FileStatus>> {
        self.ask(user, |state, caller| state.namespace.list(caller, &path, &after, PAGE)).await
    }

    async fn list_inode(
        &self,
        user: String,
        directory: InodeId,
        after: String,
    ) -> FsResult<Page<FileStatus>> {
        self.ask(user, |state, caller| state.namespace.list_inode(caller, directory, &after, PAGE))
            .await
    }

    async fn summarize(&self, user: String, path: FsPath) -> FsResult<Summary> {
        let caller = self.caller(user).await?;
        let mut walk = self.read(|state| state.namespace.begin_summary(&caller, &path)).await?;
        loop {
            let slice = self.read(|state| state.namespace.summarize(&mut walk, &caller, &path));
            if let Some(summary) = slice.await? {
                return Ok(summary);
            }
            tokio::task::yield_now().await;
        }
    }

    async fn check_access(&self, user: String, path: FsPath, rights: u8) -> FsResult<()> {
        let rights = Rights::new(rights)
            .ok_or_else(|| ErrorKind::InvalidArgument.because("rights are a number from 0 to 7"))?;
        self.ask(user, |state, caller| state.namespace.reach(caller, &path, rights).map(drop)).await
    }

    async fn make_directory(
        &self,
        change: Change,
        path: FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()> {
        check_mode(mode)?;
        self.change(change, &path, |state, caller| {
            state.namespace.plan_directory(caller, &path, mode, parents)
        })
        .await
        .map(drop)
    }

    async fn rename(
        &self,
        change: Change,
        from: FsPath,
        to: FsPath,
        overwrite: bool,
    ) -> FsResult<()> {
        self.change(change, &to, |state, caller| {
            let action = state.namespace.plan_rename(caller, &from, &to, overwrite)?;
            state.namespace.check_unprotected(&self.settings.protection, &from)?;
            Ok(action)
        })
        .await
        .map(drop)
    }

    async fn delete(&self, change: Change, path: FsPath, recursive: bool) -> FsResult<()> {
        let caller = self.caller(change.user).await?;
        let mut check = DeleteCheck::default();
        loop {
            let mut is_unfinished = false;
            let plan = |State { namespace, recent, .. }: &State| {
                let action = namespace.plan_delete(&caller, &path, recursive)?;
                namespace.check_unprotected(&self.settings.protection, &path)?;
                is_unfinished = !check.advance(namespace, recent, &caller, &path)?;
                if is_unfinished {
                    return Err(ErrorKind::RetryLater.because("the tree is still being checked"));
                }
                Ok(action)
            };
            match self.write_once(change.request, plan).await {
                Err(error) if is_unfinished && error.kind() == ErrorKind::RetryLater => {}
                outcome => return outcome.map(drop),
            }
            between_slices().await;
        }
    }

    async fn delete_inode(&self, change: Change, file: InodeId) -> FsResult<()> {
        let caller = self.caller(change.user).await?;
        let plan = |state: &State| state.namespace.plan_delete_inode(&caller, file);
        self.write_once(change.request, plan).await.map(drop)
    }

    async fn set_attributes(
        &self,
        change: Change,
        path: FsPath,
        attributes: Attributes,
    ) -> FsResult<()> {
        check_attributes(&self.settings, &attributes)?;
        let caller = self.caller_to_set(change.user, &attributes).await?;
        let plan = |state: &State| state.namespace.plan_attributes(&caller, &path, &attributes);
        self.write_once(change.request, plan).await.map(drop)
    }

    async fn create(&self, change: Change, path: FsPath, file: NewFile) -> FsResult<OpenedFile> {
        check_file(&self.settings, &file)?;
        self.opened(
            self.change(change, &path, |state, caller| {
                state.namespace.plan_file(caller, &path, &file)
            })
            .await?,
        )
    }

    async fn append(
        &self,
        change: Change,
        path: FsPath,
        holder: String,
    ) -> FsResult<(OpenedFile, FileStatus, Option<Block>)> {
        check_label("a lease's holder", &holder)?;
        let plan = |state: &State, caller: &Caller| {
            let action = state.namespace.plan_append(caller, &path, &holder)?;
            self.leases.forget(InodeId(state.namespace.status(caller, &path)?.inode));
            Ok(action)
        };
        let opened = self.opened(self.change(change, &path, plan).await?)?;
        self.read(|State { namespace, .. }| {
            let (file, _) = namespace.leased(&Lease { file: opened.file, holder })?;
            Ok((opened, namespace.describe(opened.file)?, file.blocks.last().copied()))
        })
        .await
    }

    async fn renew_lease(&self, lease: Lease) -> FsResult<Option<BlockId>> {
        self.read(|State { namespace, cluster, .. }| {
            let (file, writer) = namespace.leased(&lease)?;
            self.leases.renew(lease.file);
            let now = self.now();
            // Ending a block is a change, and the map is not whole while datanodes return.
            let may_repair = !cluster.safe_mode.is_on() && !cluster.is_gathering(now);
            let pending = writer.pending.as_ref().filter(|_| may_repair);
            let weak = pending.filter(|pending| cluster.should_end(pending, file, now));
            Ok(weak.map(|pending| pending.block.id))
        })
        .await
    }

    async fn recover_lease(&self, user: String, path: FsPath, force: bool) -> FsResult<()> {
        if force {
            self.require_superuser(user.clone()).await?;
        }
        let lease = self.ask(user, |State { namespace, .. }, caller| {
            let file = namespace.reach_file(caller, &path, Rights::WRITE)?;
            Ok(namespace
                .writers()
                .get(&file)
                .map(|writer| Lease { file, holder: writer.holder.clone() }))
        });
        let Some(lease) = lease.await? else { return Ok(()) };
        let check_closed =
            |State { namespace, cluster, .. }: &State| match namespace.writers().get(&lease.file) {
                Some(writer) if writer.holder == lease.holder => cluster
                    .check_changeable(self.now())
                    .and_then(|()| Err(self.demand_recovery(lease.file, &path, force))),
                _ => Ok(()),
            };
        let attempted = self.leases.attempted.notified();
        match self.read(check_closed).await {
            Err(error) if error.kind() == ErrorKind::RetryLater => {
                drop(tokio::time::timeout(CALL_WAIT, attempted).await)
            }
            settled => return settled,
        }
        self.read(check_closed).await
    }

    async fn reopen_block(&self, lease: Lease, last: Block) -> FsResult<Option<Grant>> {
        self.write(|transaction| {
            self.change_open_file(transaction, &lease, |State { namespace, cluster, .. }| {
                namespace.plan_reopen_block(&lease, last, |file| {
                    cluster.chain_to_append(last, file, self.now())
                })
            })?;
            grant(transaction.state, &lease, self.now())
        })
        .await
    }

    async fn issue_stamp(&self, lease: Lease, block: BlockId) -> FsResult<Grant> {
        self.write(|transaction| {
            let mut grant =
                grant(transaction.state, &lease, self.now())?.ok_or_else(had_no_effect)?;
            self.change_open_file(transaction, &lease, |state| {
                state.namespace.plan_stamp(&lease, block)
            })?;
            let namespace = &transaction.state.namespace;
            (grant.block.stamp, grant.position) =
                (namespace.last_stamp(), namespace.history().last());
            Ok(grant)
        })
        .await
    }

    async fn commit_chain(
        &self,
        lease: Lease,
        block: Block,
        chain: Vec<DatanodeId>,
    ) -> FsResult<()> {
        self.write(|transaction| {
            self.change_open_file(transaction, &lease, |state| {
                state.namespace.plan_chain(&lease, block, &chain)
            })
        })
        .await
    }

    async fn commit_length(&self, lease: Lease, block: Block) -> FsResult<()> {
        self.write(|transaction| {
            self.change_open_file(transaction, &lease, |state| {
                state.namespace.plan_length(&lease, block)
            })
        })
        .await
    }

    async fn add_block(
        &self,
        context: &Context,
        lease: Lease,
        previous: Option<Block>,
        excluded: Vec<DatanodeId>,
    ) -> FsResult<Grant> {
        require(
            excluded.len() <= PAGE,
            format_args!("a writer may exclude {PAGE} datanodes at most"),
        )?;
        let plan = |state: &State| {
            let place = |file: &File| {
                let chain = state.cluster.place(
                    file.replication,
                    file.block_size,
                    context.peer().peer_addr.ip(),
                    &excluded,
                    self.now(),
                )?;
                Ok(chain.into_iter().map(|datanode| datanode.id).collect())
            };
            once_reported(
                state,
                &lease,
                state.namespace.plan_add_block(&lease, previous, place)?,
                previous,
            )
        };
        self.write_when_reported(|transaction| {
            self.change_open_file(transaction, &lease, plan)?;
            let mut grant =
                grant(transaction.state, &lease, self.now())?.ok_or_else(had_no_effect)?;
            // A member without a replica must mean that nothing was written, so a new chain is whole or void.
            if transaction.state.namespace.leased_block(&lease, grant.block.id)?.chain.len()
                > grant.chain.len()
            {
                grant.chain.clear();
            }
            Ok(grant)
        })
        .await
    }

    async fn end_block(&self, lease: Lease, last: Block) -> FsResult<()> {
        let end = |state: &State| {
            once_reported(state, &lease, state.namespace.plan_end_block(&lease, last)?, Some(last))
        };
        self.write_when_reported(|transaction| {
            self.change_open_file(transaction, &lease, end)?;
            transaction
                .change(None, |state| state.namespace.plan_abandon_chainless(&lease))
                .map(drop)
        })
        .await
    }

    async fn abandon_block(&self, lease: Lease, block: BlockId) -> FsResult<()> {
        self.write(|transaction| {
            self.change_open_file(transaction, &lease, |state| {
                state.namespace.plan_abandon_block(&lease, block)
            })
        })
        .await
    }

    async fn complete(&self, lease: Lease, last: Option<Block>) -> FsResult<()> {
        let plan = |state: &State| {
            once_reported(state, &lease, state.namespace.plan_complete(&lease, last)?, last)
        };
        self.write_when_reported(|transaction| self.change_open_file(transaction, &lease, plan))
            .await
    }

    async fn open(
        &self,
        context: &Context,
        user: String,
        path: FsPath,
    ) -> FsResult<(FileStatus, Page<LocatedBlock>)> {
        let describe = |state: &State, caller: &Caller| {
            let file = state.namespace.reach_file(caller, &path, Rights::READ)?;
            Ok((
                state.namespace.describe(file)?,
                page_of_blocks(state, file, 0, context, self.now())?,
            ))
        };
        let (status, blocks) = self.ask(user, describe).await?;
        self.record_access(InodeId(status.inode)).await;
        Ok((status, blocks))
    }

    async fn locate(
        &self,
        context: &Context,
        user: String,
        file: InodeId,
        first: u64,
    ) -> FsResult<Page<LocatedBlock>> {
        self.ask(user, |state, caller| {
            state.namespace.check_readable(caller, file)?;
            page_of_blocks(state, file, first, context, self.now())
        })
        .await
    }
}
