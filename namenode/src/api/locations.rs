//! Tells a reader where a file's blocks are, and grants it those.

use verbline_protocol::{
    BlockAccess, BlockId, BlockToken, ErrorKind, FileStatus, FsPath, FsResult, InodeId,
    LocatedBlock, Page,
};

use super::{Api, PAGE};
use crate::audit::Event;
use crate::caller::Caller;
use crate::core::State;
use crate::namespace::{Rights, Subject};

impl Api {
    pub async fn open(
        &self,
        caller: &Caller,
        path: &FsPath,
    ) -> FsResult<(FileStatus, Page<LocatedBlock>)> {
        let describe = |state: &State, user: &Subject| {
            let file = state.namespace.reach_file(user, path, Rights::READ)?;
            Ok((state.namespace.describe(file)?, self.page_of_blocks(state, caller, file, 0)?))
        };
        let described = self.ask(caller, describe).await;
        let (status, blocks) = self.audit(caller, Event::on("open", path.as_str()), described)?;
        self.record_access(InodeId(status.inode)).await;
        Ok((status, self.grant_reading(caller, blocks)))
    }

    pub async fn locate(
        &self,
        caller: &Caller,
        file: InodeId,
        first: u64,
    ) -> FsResult<Page<LocatedBlock>> {
        let path = self.path_of(file);
        let located = self.ask(caller, |state, user| {
            state.namespace.check_readable(user, file)?;
            self.page_of_blocks(state, caller, file, first)
        });
        let blocks = self.audit(caller, Event::on("open", &path), located.await)?;
        Ok(self.grant_reading(caller, blocks))
    }

    fn page_of_blocks(
        &self,
        State { namespace, cluster, .. }: &State,
        caller: &Caller,
        file: InodeId,
        first: u64,
    ) -> FsResult<Page<LocatedBlock>> {
        let now = self.core.now();
        let reader = caller.origin.address;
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

    fn grant_reading(&self, caller: &Caller, mut page: Page<LocatedBlock>) -> Page<LocatedBlock> {
        for located in &mut page.items {
            located.token = self.block_token(caller, located.block.id, || BlockAccess::Read);
        }
        page
    }

    /// `None` for a caller who needs none.
    pub(super) fn block_token(
        &self,
        caller: &Caller,
        block: BlockId,
        access: impl FnOnce() -> BlockAccess,
    ) -> Option<BlockToken> {
        let authority = self.core.authority.as_ref().filter(|_| caller.origin.has_token)?;
        Some(authority.sign_block(self.core.storage.cluster_id, &caller.user, block, access()))
    }

    /// A read goes ahead even if this cannot be recorded, in safe mode or on a full disk.
    async fn record_access(&self, file: InodeId) {
        let core = &self.core;
        let Some(precision) = core.settings.access_time_precision else { return };
        let plan = |state: &State| state.namespace.plan_access(file, core.host.now_ms(), precision);
        // Most reads change nothing, and need not wait for the write lock.
        if matches!(core.peek(plan), Ok(Some(_))) {
            let _ = core.write(|transaction| transaction.change(None, plan)).await;
        }
    }
}
