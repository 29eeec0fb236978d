//! What operators ask of a cluster.

use verbline_protocol::{
    AdminClient, FetchedImage, GroupClient, InodeId, Move, OpenFile, Page, Revocation, Stranger,
};
use verbline_transfer::Leader;

use crate::{Client, ClusterReport, Result, SafeModeAction};

/// An image of a large namespace takes longer than an ordinary call may.
const SAVE_TIME: std::time::Duration = std::time::Duration::from_secs(3600);

fn admin(leader: &Leader) -> AdminClient {
    AdminClient::new(leader.connection())
}

fn group(leader: &Leader) -> GroupClient {
    GroupClient::new(leader.connection())
}

impl Client {
    /// Describes the cluster and each datanode.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn cluster_report(&self) -> Result<ClusterReport> {
        self.0.ask(|leader| async move { admin(&leader).report().await }).await
    }

    /// Acts on safe mode, and returns why it is on afterwards, if it is. Only a superuser may
    /// change it.
    ///
    /// # Errors
    /// [`SafeMode`](crate::ErrorKind::SafeMode) if only [`SafeModeAction::ForceExit`] can end it.
    pub async fn safe_mode(&self, action: SafeModeAction) -> Result<Option<String>> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(
                |leader| async move { admin(&leader).safe_mode(stated_user.clone(), action).await },
            )
            .await
    }

    /// Has the namenode write an image and trim its journal, while service goes on.
    ///
    /// # Errors
    /// Unless the user is a superuser, or if the namenode's disk is full.
    pub async fn save_namespace(&self) -> Result<()> {
        self.0
            .ask(|leader| async move {
                admin(&leader)
                    .with_timeout(SAVE_TIME)
                    .save_namespace(self.0.stated_user.clone())
                    .await
            })
            .await
    }

    /// Returns once the namenode and every live datanode refuse these tokens.
    #[doc(hidden)]
    pub async fn revoke(&self, tokens: Revocation) -> Result<()> {
        let tokens = &tokens;
        self.0
            .ask(|leader| async move {
                admin(&leader).revoke(self.0.stated_user.clone(), tokens.clone()).await
            })
            .await
    }

    /// Has the cluster follow the active namenode's lists of hosts. Returns remarks on them.
    #[doc(hidden)]
    pub async fn refresh_nodes(&self) -> Result<Vec<String>> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                admin(&leader).with_timeout(SAVE_TIME).refresh_nodes(stated_user.clone()).await
            })
            .await
    }

    pub(crate) async fn move_replicas(&self, asked: &Move) -> Result<u64> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                admin(&leader).move_replicas(stated_user.clone(), asked.clone()).await
            })
            .await
    }

    /// For the balancer's later rounds.
    #[doc(hidden)]
    pub async fn set_move_bandwidth(&self, bytes_per_second: u64) -> Result<()> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                admin(&leader).set_move_bandwidth(stated_user.clone(), bytes_per_second).await
            })
            .await
    }

    /// One page of the files that are being written.
    #[doc(hidden)]
    pub async fn open_files(&self, after: InodeId) -> Result<Page<OpenFile>> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(
                |leader| async move { admin(&leader).open_files(stated_user.clone(), after).await },
            )
            .await
    }

    /// For a door that has turned a request away.
    #[doc(hidden)]
    pub async fn audit_stranger(&self, stranger: Stranger) -> Result<()> {
        let auditing = self
            .0
            .namenodes
            .call(|leader| async move { admin(&leader).audit_stranger(stranger).await });
        auditing.await.map_err(|failure| failure.cause)
    }

    /// Returns once the namenode called `name` is the active one.
    #[doc(hidden)]
    pub async fn fail_over_to(&self, name: &str) -> Result<()> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                group(&leader).hand_over(stated_user.clone(), name.into()).await
            })
            .await
    }

    /// Takes the namenode called `name` out of the group, if it is in it.
    #[doc(hidden)]
    pub async fn remove_namenode(&self, name: &str) -> Result<()> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                group(&leader).remove_member(stated_user.clone(), name.into()).await
            })
            .await
    }

    /// An image of the namespace as it is now.
    #[doc(hidden)]
    pub async fn fetch_image(&self) -> Result<FetchedImage> {
        let stated_user = &self.0.stated_user;
        self.0
            .ask(|leader| async move {
                group(&leader).with_timeout(SAVE_TIME).fetch_image(stated_user.clone()).await
            })
            .await
    }
}
