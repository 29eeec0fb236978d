//! Calls from operators.

use verbline_protocol::{
    Admin, Claim, ClusterReport, FsResult, InodeId, Move, OpenFile, Page, Revocation,
    SafeModeAction, Stranger,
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
        claim: Claim,
        action: SafeModeAction,
    ) -> FsResult<Option<String>> {
        self.api.safe_mode(&self.caller(context, claim)?, action).await
    }

    async fn save_namespace(&self, context: &Context, claim: Claim) -> FsResult<()> {
        self.api.save_namespace(&self.caller(context, claim)?).await
    }

    async fn revoke(&self, context: &Context, claim: Claim, tokens: Revocation) -> FsResult<()> {
        self.api.revoke(&self.caller(context, claim)?, tokens).await
    }

    async fn refresh_nodes(&self, context: &Context, claim: Claim) -> FsResult<Vec<String>> {
        self.api.refresh_nodes(&self.caller(context, claim)?).await
    }

    async fn move_replicas(&self, context: &Context, claim: Claim, asked: Move) -> FsResult<u64> {
        self.api.move_replicas(&self.caller(context, claim)?, &asked).await
    }

    async fn set_move_bandwidth(
        &self,
        context: &Context,
        claim: Claim,
        bytes_per_second: u64,
    ) -> FsResult<()> {
        self.api.set_move_bandwidth(&self.caller(context, claim)?, bytes_per_second).await
    }

    async fn open_files(
        &self,
        context: &Context,
        claim: Claim,
        after: InodeId,
    ) -> FsResult<Page<OpenFile>> {
        self.api.open_files(&self.caller(context, claim)?, after).await
    }

    async fn audit_stranger(&self, context: &Context, stranger: Stranger) -> FsResult<()> {
        self.require_secret(context, "auditStranger")?;
        self.api.audit_stranger(stranger);
        Ok(())
    }
}
