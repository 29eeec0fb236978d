//! Calls from clients.

use verbline_protocol::{
    Attributes, Block, BlockId, Change, DatanodeId, FileStatus, Files, FsPath, FsResult, Grant,
    InodeId, LocatedBlock, NewFile, OpenedFile, Page, ServerDefaults, StatedUser, Summary,
    UserLease,
};
use verbline_rpc::Context;

use super::RpcDoor;

impl Files for RpcDoor {
    async fn server_defaults(&self) -> FsResult<ServerDefaults> {
        Ok(self.api.server_defaults())
    }

    async fn status(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<FileStatus> {
        let caller = self.caller(context, stated_user)?;
        self.api.status(&caller, &path).await
    }

    async fn list(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        after: String,
    ) -> FsResult<Page<FileStatus>> {
        let caller = self.caller(context, stated_user)?;
        self.api.list(&caller, &path, &after).await
    }

    async fn list_inode(
        &self,
        context: &Context,
        stated_user: StatedUser,
        directory: InodeId,
        after: String,
    ) -> FsResult<Page<FileStatus>> {
        let caller = self.caller(context, stated_user)?;
        self.api.list_inode(&caller, directory, &after).await
    }

    async fn summarize(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<Summary> {
        let caller = self.caller(context, stated_user)?;
        self.api.summarize(&caller, &path).await
    }

    async fn check_access(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        rights: u8,
    ) -> FsResult<()> {
        let caller = self.caller(context, stated_user)?;
        self.api.check_access(&caller, &path, rights).await
    }

    async fn make_directory(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.make_directory(&caller, change.request, &path, mode, parents).await
    }

    async fn rename(
        &self,
        context: &Context,
        change: Change,
        from: FsPath,
        to: FsPath,
        overwrite: bool,
    ) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.rename(&caller, change.request, &from, &to, overwrite).await
    }

    async fn concat(
        &self,
        context: &Context,
        change: Change,
        target: FsPath,
        sources: Vec<FsPath>,
    ) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.concat(&caller, change.request, &target, &sources).await
    }

    async fn delete(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        recursive: bool,
    ) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.delete(&caller, change.request, &path, recursive).await
    }

    async fn delete_inode(&self, context: &Context, change: Change, file: InodeId) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.delete_inode(&caller, change.request, file).await
    }

    async fn set_attributes(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        attributes: Attributes,
    ) -> FsResult<()> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.set_attributes(&caller, change.request, &path, &attributes).await
    }

    async fn create(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        file: NewFile,
    ) -> FsResult<OpenedFile> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.create(&caller, change.request, &path, file).await
    }

    async fn append(
        &self,
        context: &Context,
        change: Change,
        path: FsPath,
        holder: String,
    ) -> FsResult<(OpenedFile, FileStatus, Option<Block>)> {
        let caller = self.caller(context, change.stated_user)?;
        self.api.append(&caller, change.request, &path, &holder).await
    }

    async fn renew_lease(&self, context: &Context, lease: UserLease) -> FsResult<Option<BlockId>> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.renew_lease(&caller, lease.lease).await
    }

    async fn recover_lease(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
        force: bool,
    ) -> FsResult<()> {
        let caller = self.caller(context, stated_user)?;
        self.api.recover_lease(&caller, &path, force).await
    }

    async fn reopen_block(
        &self,
        context: &Context,
        lease: UserLease,
        last: Block,
    ) -> FsResult<Option<Grant>> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.reopen_block(&caller, lease.lease, last).await
    }

    async fn issue_stamp(
        &self,
        context: &Context,
        lease: UserLease,
        block: BlockId,
    ) -> FsResult<Grant> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.issue_stamp(&caller, lease.lease, block).await
    }

    async fn commit_pipeline(
        &self,
        context: &Context,
        lease: UserLease,
        block: Block,
        pipeline: Vec<DatanodeId>,
    ) -> FsResult<()> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.commit_pipeline(&caller, lease.lease, block, &pipeline).await
    }

    async fn commit_length(
        &self,
        context: &Context,
        lease: UserLease,
        block: Block,
    ) -> FsResult<()> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.commit_length(&caller, lease.lease, block).await
    }

    async fn add_block(
        &self,
        context: &Context,
        lease: UserLease,
        previous: Option<Block>,
        excluded: Vec<DatanodeId>,
    ) -> FsResult<Grant> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.add_block(&caller, lease.lease, previous, &excluded).await
    }

    async fn end_block(&self, context: &Context, lease: UserLease, last: Block) -> FsResult<()> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.end_block(&caller, lease.lease, last).await
    }

    async fn abandon_block(
        &self,
        context: &Context,
        lease: UserLease,
        block: BlockId,
    ) -> FsResult<()> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.abandon_block(&caller, lease.lease, block).await
    }

    async fn complete(
        &self,
        context: &Context,
        lease: UserLease,
        last: Option<Block>,
    ) -> FsResult<()> {
        let caller = self.caller(context, lease.stated_user)?;
        self.api.complete(&caller, lease.lease, last).await
    }

    async fn open(
        &self,
        context: &Context,
        stated_user: StatedUser,
        path: FsPath,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)> {
        let caller = self.caller(context, stated_user)?;
        self.api.open(&caller, &path).await
    }

    async fn locate(
        &self,
        context: &Context,
        stated_user: StatedUser,
        file: InodeId,
        offset: u64,
        count: u16,
    ) -> FsResult<Page<LocatedBlock>> {
        let caller = self.caller(context, stated_user)?;
        self.api.locate(&caller, file, offset, count).await
    }
}
