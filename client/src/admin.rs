//! What operators ask of a cluster.

use verbline_protocol::{self as wire, AdminClient};

use crate::{Client, ClusterReport, Result};

/// An image of a large namespace takes longer than an ordinary call may.
const SAVE_TIME: std::time::Duration = std::time::Duration::from_secs(3600);

/// What to do about safe mode; see [`Client::safe_mode`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SafeModeAction {
    /// Only ask.
    Get,
    /// Refuse changes until told otherwise.
    Enter,
    /// Take changes again, even if blocks are missing.
    Leave,
    /// Leave even though a datanode knows of edits that the namenode lacks. Blocks that only
    /// those edits mention are then deleted.
    ForceExit,
}

impl Client {
    fn admin(&self) -> AdminClient {
        AdminClient::new(self.0.files.connection().clone())
    }

    /// Describes the cluster and each datanode.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn cluster_report(&self) -> Result<ClusterReport> {
        let admin = self.admin();
        self.0
            .patience()
            .call(&[], || admin.report(self.0.user.clone()))
            .await
            .map(ClusterReport::new)
    }

    /// Acts on safe mode, and returns why it is on afterwards, if it is. Only a superuser may change it.
    ///
    /// # Errors
    /// [`SafeMode`](crate::ErrorKind::SafeMode) if only [`SafeModeAction::ForceExit`] can end it.
    pub async fn safe_mode(&self, action: SafeModeAction) -> Result<Option<String>> {
        let action = match action {
            SafeModeAction::Get => wire::SafeModeAction::Get,
            SafeModeAction::Enter => wire::SafeModeAction::Enter,
            SafeModeAction::Leave => wire::SafeModeAction::Leave,
            SafeModeAction::ForceExit => wire::SafeModeAction::ForceExit,
        };
        let admin = self.admin();
        self.0.patience().call(&[], || admin.safe_mode(self.0.user.clone(), action)).await
    }

    /// Has the namenode write an image and trim its journal, while service goes on.
    ///
    /// # Errors
    /// Unless the user is a superuser, or if the namenode's disk is full.
    pub async fn save_namespace(&self) -> Result<()> {
        let admin = self.admin().with_timeout(SAVE_TIME);
        self.0.patience().call(&[], || admin.save_namespace(self.0.user.clone())).await
    }
}
