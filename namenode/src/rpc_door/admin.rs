//! Calls from operators.

use verbline_protocol::{
    Admin, ClusterReport, FsResult, InodeId, Move, OpenFile, Page, Revocation, SafeModeAction,
    StatedUser, Stranger,
};
use verbline_rpc::Context;

use super::RpcDoor;

impl Admin for RpcDoor {
    async fn report(&self) -> FsResult<ClusterReport> {
        let mut report = self.api.report().await?;
        report.namenodes = self.group.view().members;
        Ok(report)
    }

    async fn safe_mode(
        &self,
        context: &Context,
        stated_user: StatedUser,
        action: SafeModeAction,
    ) -> FsResult<Option<String>> {
        self.api.safe_mode(&self.caller(context, stated_user)?, action).await
    }

    async fn save_namespace(&self, context: &Context, stated_user: StatedUser) -> FsResult<()> {
        self.api.save_namespace(&self.caller(context, stated_user)?).await
    }

    async fn revoke(
        &self,
        context: &Context,
        stated_user: StatedUser,
        tokens: Revocation,
    ) -> FsResult<()> {
        self.api.revoke(&self.caller(context, stated_user)?, tokens).await
    }

    async fn refresh_nodes(
        &self,
        context: &Context,
        stated_user: StatedUser,
    ) -> FsResult<Vec<String>> {
        self.api.refresh_nodes(&self.caller(context, stated_user)?).await
    }

    async fn move_replicas(
        &self,
        context: &Context,
        stated_user: StatedUser,
        asked: Move,
    ) -> FsResult<u64> {
        self.api.move_replicas(&self.caller(context, stated_user)?, &asked).await
    }

    async fn set_move_bandwidth(
        &self,
        context: &Context,
        stated_user: StatedUser,
        bytes_per_second: u64,
    ) -> FsResult<()> {
        self.api.set_move_bandwidth(&self.caller(context, stated_user)?, bytes_per_second).await
    }

    async fn open_files(
        &self,
        context: &Context,
        stated_user: StatedUser,
        after: InodeId,
    ) -> FsResult<Page<OpenFile>> {
        self.api.open_files(&self.caller(context, stated_user)?, after).await
    }

    async fn audit_stranger(&self, context: &Context, stranger: Stranger) -> FsResult<()> {
        self.require_secret(context, "auditStranger")?;
        self.api.audit_stranger(stranger);
        Ok(())
    }
}
