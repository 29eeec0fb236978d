//! What operators ask of a cluster.

use verbline_protocol::{AdminClient, Revocation, Stranger};

use crate::{Client, ClusterReport, Result, SafeModeAction};

/// An image of a large namespace takes longer than an ordinary call may.
const SAVE_TIME: std::time::Duration = std::time::Duration::from_secs(3600);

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
        self.0.patience().call(&[], || admin.report()).await
    }

    /// Acts on safe mode, and returns why it is on afterwards, if it is. Only a superuser may change it.
    ///
    /// # Errors
    /// [`SafeMode`](crate::ErrorKind::SafeMode) if only [`SafeModeAction::ForceExit`] can end it.
    pub async fn safe_mode(&self, action: SafeModeAction) -> Result<Option<String>> {
        let admin = self.admin();
        self.0.patience().call(&[], || admin.safe_mode(self.0.claim.clone(), action)).await
    }

    /// Has the namenode write an image and trim its journal, while service goes on.
    ///
    /// # Errors
    /// Unless the user is a superuser, or if the namenode's disk is full.
    pub async fn save_namespace(&self) -> Result<()> {
        let admin = self.admin().with_timeout(SAVE_TIME);
        self.0.patience().call(&[], || admin.save_namespace(self.0.claim.clone())).await
    }

    /// Returns once the namenode and every live datanode refuse these tokens.
    #[doc(hidden)]
    pub async fn revoke(&self, tokens: Revocation) -> Result<()> {
        let admin = self.admin();
        self.0.patience().call(&[], || admin.revoke(self.0.claim.clone(), tokens.clone())).await
    }

    /// For a door that has turned a request away.
    #[doc(hidden)]
    pub async fn audit_stranger(&self, stranger: Stranger) -> Result<()> {
        Ok(self.admin().audit_stranger(stranger).await?)
    }
}
