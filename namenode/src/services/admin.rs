//! Calls from operators.

use verbline_protocol::{Admin, ClusterReport, ErrorKind, FsResult, SafeModeAction};

use crate::core::{Core, State};
use crate::edit::Action;

impl Core {
    pub(super) async fn require_superuser(&self, user: String) -> FsResult<()> {
        let caller = self.caller(user).await?;
        if caller.is_superuser { Ok(()) } else { Err(caller.denied(" is not a superuser")) }
    }
}

impl Admin for Core {
    async fn save_namespace(&self, user: String) -> FsResult<()> {
        self.require_superuser(user).await?;
        self.checkpoint().await
    }

    async fn report(&self, _user: String) -> FsResult<ClusterReport> {
        self.read(|State { namespace, cluster, .. }| {
            let datanodes = cluster.describe(self.now());
            let ailing = cluster.ailing_blocks();
            let mut report = ClusterReport::new(self.storage.cluster_id, datanodes);
            report.safe_mode = cluster.safe_mode.reason();
            report.inodes = namespace.inode_count() as u64;
            report.blocks = namespace.block_count() as u64;
            report.under_replicated_blocks = ailing.under_replicated;
            report.corrupt_blocks = ailing.corrupt;
            report.missing_blocks = ailing.missing;
            report.journal_syncs = self.storage.journal.syncs();
            report.open_files = namespace.writers().len() as u64;
            Ok(report)
        })
        .await
    }

    async fn safe_mode(&self, user: String, action: SafeModeAction) -> FsResult<Option<String>> {
        if action != SafeModeAction::Get {
            self.require_superuser(user).await?;
        }
        self.write(|transaction| {
            match action {
                SafeModeAction::Get => {}
                SafeModeAction::Enter => transaction.state.cluster.safe_mode.enter(),
                SafeModeAction::Leave => transaction.state.cluster.safe_mode.leave()?,
                SafeModeAction::ForceExit => {
                    if let Some(lost) = transaction.state.cluster.safe_mode.to_disown() {
                        transaction.begin_term(lost.term, Action::Disown(lost))?;
                    }
                    transaction.state.cluster.safe_mode.force_exit();
                }
                _ => return Err(ErrorKind::InvalidArgument.because("the action is unknown")),
            }
            Ok(transaction.state.cluster.safe_mode.reason())
        })
        .await
    }
}
