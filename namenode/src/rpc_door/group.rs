//! Calls about the group of namenodes.

use verbline_protocol::{ClusterId, FetchedImage, FsResult, Group, GroupView, StatedUser};
use verbline_rpc::{Context, Streaming};

use super::RpcDoor;
use crate::audit::AuditEvent;
use crate::log_entry::Member;

impl Group for RpcDoor {
    async fn view(&self) -> FsResult<GroupView> {
        Ok(self.group.view())
    }

    async fn join(
        &self,
        context: &Context,
        id: u64,
        name: String,
        address: String,
    ) -> FsResult<ClusterId> {
        self.require_secret(context, "joinGroup")?;
        self.group.admit(Member { id, name, address }).await?;
        Ok(self.core.cluster_id())
    }

    async fn hand_over(
        &self,
        context: &Context,
        stated_user: StatedUser,
        to: String,
    ) -> FsResult<()> {
        let caller = self.caller(context, stated_user)?;
        self.api
            .administer(&caller, AuditEvent::on("failover", &to), self.group.hand_over(&to))
            .await
    }

    async fn remove_member(
        &self,
        context: &Context,
        stated_user: StatedUser,
        name: String,
    ) -> FsResult<()> {
        let caller = self.caller(context, stated_user)?;
        let removal = self.group.remove_member(&name);
        self.api.administer(&caller, AuditEvent::on("removeMember", &name), removal).await
    }

    async fn fetch_image(
        &self,
        context: &Context,
        stated_user: StatedUser,
    ) -> FsResult<FetchedImage> {
        let caller = self.caller(context, stated_user)?;
        let image = self
            .api
            .administer(&caller, AuditEvent::named("fetchImage"), self.core.checkpoint())
            .await?;
        let pieces = Streaming::new(self.core.storage.stream_image(&image));
        Ok(FetchedImage { last_edit: image.applied.last_edit, pieces })
    }
}
