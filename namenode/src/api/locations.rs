//! Tells a reader where a file's blocks are, and grants it those.

use verbline_protocol::{
    BlockAccess, BlockId, BlockToken, Door, ErrorKind, FileStatus, FsPath, FsResult, InodeId,
    LocatedBlock, NEARBY_BLOCKS, Page,
};

use super::{Api, PAGE};
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::NamenodeState;
use crate::namespace::{Rights, Subject};

impl Api {
    pub async fn open(
        &self,
        caller: &Caller,
        path: &FsPath,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)> {
        self.open_at(caller, path, 0).await
    }

    /// As [`Self::open`], with the blocks from the one that has the byte at `offset`.
    pub async fn open_at(
        &self,
        caller: &Caller,
        path: &FsPath,
        offset: u64,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)> {
        let describe = |state: &NamenodeState, user: &Subject| {
            let file = state.namespace.reach_file(user, path, Rights::READ)?;
            let mut first = self.page_of_blocks(state, caller, file, offset, NEARBY_BLOCKS)?;
            if first.has_more {
                first.items.extend(self.page_of_blocks(state, caller, file, u64::MAX, 1)?.items);
            }
            Ok((state.namespace.describe(file)?, first.items))
        };
        let described = self.read_as(caller, describe).await;
        let (status, blocks) =
            self.audit(caller, AuditEvent::on("open", path.as_str()), described)?;
        self.record_access(InodeId(status.inode)).await;
        Ok((status, self.grant_reading(caller, blocks)))
    }

    pub async fn locate(
        &self,
        caller: &Caller,
        file: InodeId,
        offset: u64,
        count: u16,
    ) -> FsResult<Page<LocatedBlock>> {
        let path = self.path_of(file);
        let located = self.read_as(caller, |state, user| {
            state.namespace.check_readable(user, file)?;
            self.page_of_blocks(state, caller, file, offset, count)
        });
        let page = self.audit(caller, AuditEvent::on("open", &path), located.await)?;
        Ok(Page { items: self.grant_reading(caller, page.items), ..page })
    }

    pub(super) fn page_of_blocks(
        &self,
        NamenodeState { namespace, cluster, .. }: &NamenodeState,
        caller: &Caller,
        file: InodeId,
        offset: u64,
        count: u16,
    ) -> FsResult<Page<LocatedBlock>> {
        let now = self.core.now();
        let reader = caller.origin.address;
        let mut finished = namespace.file(file)?.blocks.iter().peekable();
        let mut end = 0_u64;
        while let Some(earlier) =
            finished.next_if(|block| end.saturating_add(block.length) <= offset)
        {
            end = end.saturating_add(earlier.length);
        }
        let pending = namespace.pending(file);
        let rest = finished.len() + usize::from(pending.is_some());
        let count = usize::from(count).min(PAGE);

        let finished = finished.map(|&block| cluster.locate(block, reader, now));
        let pending = pending.iter().map(|pending| cluster.locate_pending(pending, reader, now));
        let set_offset = |located| {
            let placed = LocatedBlock { offset: end, ..located };
            end = placed.end();
            placed
        };
        let items: Vec<_> = finished.chain(pending).take(count).map(set_offset).collect();
        match items.iter().find(|located| located.holders.is_empty()) {
            Some(located) if cluster.is_gathering(now) => Err(ErrorKind::RetryLater
                .because(format_args!("no datanode has reported {} yet", located.block.id))),
            _ => Ok(Page { items, has_more: rest > count }),
        }
    }

    fn grant_reading(&self, caller: &Caller, mut blocks: Vec<LocatedBlock>) -> Vec<LocatedBlock> {
        for located in &mut blocks {
            located.token = self.block_token(caller, located.block.id, || BlockAccess::Read);
        }
        blocks
    }

    /// `None` for a caller who needs none.
    pub(super) fn block_token(
        &self,
        caller: &Caller,
        block: BlockId,
        access: impl FnOnce() -> BlockAccess,
    ) -> Option<BlockToken> {
        match &self.core.authority {
            Some(authority) if caller.origin.has_token => {
                Some(authority.sign_block(self.core.cluster_id(), &caller.user, block, access()))
            }
            // Hadoop's clients pass nothing else of a grant on to the datanode.
            None if caller.origin.door == Door::Hadoop => {
                Some(BlockToken { access: access(), issued_ms: 0, signature: [0; 32] })
            }
            _ => None,
        }
    }

    /// A read goes ahead even if this cannot be recorded, in safe mode or on a full disk.
    async fn record_access(&self, file: InodeId) {
        let core = &self.core;
        let Some(precision) = core.settings.access_time_precision else { return };
        let plan = |state: &NamenodeState| {
            state.namespace.plan_access(file, core.host.now_ms(), precision)
        };
        // Most reads change nothing, and need not wait for the write lock.
        if matches!(core.peek(plan), Ok(Some(_))) {
            let _ = core.write(|transaction| transaction.change(None, plan)).await;
        }
    }
}
