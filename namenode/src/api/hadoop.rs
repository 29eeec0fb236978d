//! What Hadoop's protocol asks in another way than Verbline's own.

use verbline_protocol::{
    Block, BlockId, DatanodeAddress, DatanodeId, ErrorKind, FileStatus, FsPath, FsResult, InodeId,
    Lease, LocatedBlock, Page, RequestId,
};

use super::arguments::check_label;
use super::{Api, PAGE};
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::NamenodeState;

impl Api {
    /// As [`Self::rename`], but if `to` is a directory, `from` moves into that.
    pub async fn rename_or_move_into(
        &self,
        caller: &Caller,
        request: RequestId,
        from: &FsPath,
        to: &FsPath,
    ) -> FsResult<()> {
        let moved = self.change(caller, request, to, |NamenodeState { namespace, .. }, user| {
            let is_directory = namespace.status(user, to).is_ok_and(|status| status.is_directory);
            let target = match from.names().next_back().filter(|_| is_directory) {
                Some(name) => &FsPath::new(&format!("{to}/{name}"))?,
                None => to,
            };
            if target == from {
                return namespace.status(user, from).map(|_| None);
            }
            let action = namespace.plan_rename(user, from, target, false)?;
            namespace.check_unprotected(&self.core.settings.protection, from).map(|()| action)
        });
        let event = AuditEvent {
            destination: Some(to.as_str()),
            ..AuditEvent::on("rename", from.as_str())
        };
        self.audit_change(caller, event, moved.await).map(drop)
    }

    /// For a file that the caller has just made.
    pub fn describe_own(&self, file: InodeId) -> FsResult<FileStatus> {
        self.core.peek(|state| state.namespace.describe(file))
    }

    /// For a file that the caller has just found in a listing. The blocks come with no tokens, and
    /// serve only to bring work near its data.
    pub fn locate_listed(
        &self,
        caller: &Caller,
        file: InodeId,
        offset: u64,
    ) -> FsResult<Page<LocatedBlock>> {
        self.core.peek(|state| self.page_of_blocks(state, caller, file, offset, PAGE as u16))
    }

    /// Renews every lease of `holder`.
    pub async fn renew_leases(&self, caller: &Caller, holder: &str) -> FsResult<()> {
        check_label("a lease's holder", holder)?;
        self.core.read(|_| self.core.leases.renew_holder(caller.own_holder(holder))).await
    }

    /// The lease under which `holder` says that it writes `block`. Each use of it checks that.
    pub async fn lease_on_block(&self, holder: String, block: BlockId) -> FsResult<Lease> {
        let file = self.core.read(|state| Ok(state.namespace.file_with_block(block))).await?;
        let gone = || ErrorKind::LeaseLost.because(format_args!("no file has {block}"));
        Ok(Lease { file: file.ok_or_else(gone)?, holder })
    }

    /// The file's last block whose length is fixed. It is for the writer's next call, which checks
    /// it.
    pub fn last_finished_block(&self, file: InodeId) -> Option<Block> {
        self.core.peek(|state| state.namespace.file(file).ok()?.blocks.last().copied())
    }

    /// Where the pipeline of the block that is being written now is.
    pub async fn pipeline(
        &self,
        caller: &Caller,
        lease: Lease,
        block: BlockId,
    ) -> FsResult<Vec<DatanodeAddress>> {
        let lease = caller.own_lease(lease);
        let find = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            Ok(cluster.addresses(&namespace.leased_block(&lease, block)?.pipeline))
        };
        self.core.read(find).await
    }

    /// Renews the lease, and remembers how much of the block that is being written its pipeline
    /// has. That is not journalled: the bytes may not be synced, and a recovery must not insist on
    /// them.
    pub async fn note_flush(&self, caller: &Caller, lease: Lease, length: u64) -> FsResult<()> {
        let lease = caller.own_lease(lease);
        let note = |NamenodeState { namespace, .. }: &NamenodeState| {
            let (file, writer) = namespace.leased(&lease)?;
            self.core.leases.renew(lease.file);
            if writer.pending.is_some() {
                let finished: u64 = file.blocks.iter().map(|block| block.length).sum();
                self.core.leases.note_flushed(lease.file, finished + length.min(file.block_size));
            }
            Ok(())
        };
        self.core.read(note).await
    }

    /// With what [`Self::note_flush`] has heard.
    pub fn flushed_length(&self, status: &FileStatus) -> u64 {
        if !status.is_being_written {
            return status.length;
        }
        status.length.max(self.core.leases.flushed_length(InodeId(status.inode)))
    }

    /// Those of the `accused` that hold the block, if the caller may read it.
    pub async fn holders_among(
        &self,
        caller: &Caller,
        block: BlockId,
        accused: &[DatanodeId],
    ) -> FsResult<Vec<DatanodeAddress>> {
        let holders = self.read_as(caller, |NamenodeState { namespace, cluster, .. }, user| {
            let found = namespace.file_with_block(block).zip(namespace.finished_block(block));
            let Some((file, (block, _))) = found else { return Ok(Vec::new()) };
            namespace.check_readable(user, file)?;
            Ok(cluster.locate(block, caller.origin.address, self.core.now()).holders)
        });
        let mut holders = holders.await?;
        holders.retain(|holder| accused.contains(&holder.id));
        Ok(holders)
    }
}
