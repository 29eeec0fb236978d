//! Asks for a file to be taken from its writer. [`crate::recovery`] does the work.

use verbline_protocol::{ErrorKind, FsError, FsPath, FsResult, InodeId, Lease};

use super::Api;
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::{CALL_WAIT, NamenodeState};
use crate::namespace::{Rights, Subject};

impl Api {
    pub async fn recover_lease(&self, caller: &Caller, path: &FsPath, force: bool) -> FsResult<()> {
        let command = if force { "forceRecoverLease" } else { "recoverLease" };
        let demanded = self.lease_to_recover(caller, path, force).await;
        let Some(lease) = self.audit(caller, AuditEvent::on(command, path.as_str()), demanded)?
        else {
            return Ok(());
        };
        let check_closed = |NamenodeState { namespace, cluster, .. }: &NamenodeState| {
            let writer = namespace.writers().get(&lease.file);
            if writer.is_none_or(|writer| writer.holder != lease.holder) {
                return Ok(());
            }
            cluster.check_changeable(self.core.now())?;
            Err(self.demand_recovery(lease.file, path, force))
        };
        let attempted = self.core.leases.attempted.notified();
        match self.core.read(check_closed).await {
            Err(error) if error.kind() == ErrorKind::RetryLater => {
                let _ = tokio::time::timeout(CALL_WAIT, attempted).await;
            }
            settled => return settled,
        }
        self.core.read(check_closed).await
    }

    /// `None` if the file is closed.
    async fn lease_to_recover(
        &self,
        caller: &Caller,
        path: &FsPath,
        force: bool,
    ) -> FsResult<Option<Lease>> {
        if force {
            self.require_administrator(caller).await?;
        }
        let found = self.read_as(caller, |NamenodeState { namespace, .. }, user| {
            let file = namespace.reach_file(user, path, Rights::WRITE)?;
            let writer = namespace.writers().get(&file);
            Ok(writer.map(|writer| Lease { file, holder: writer.holder.clone() }))
        });
        found.await
    }

    /// Has a file that is in the way recovered, if its writer has gone silent.
    pub(super) fn recover_if_abandoned(
        &self,
        state: &NamenodeState,
        user: &Subject,
        path: &FsPath,
    ) -> Option<FsError> {
        let file = state.namespace.reach_file(user, path, Rights::WRITE).ok()?;
        let is_lost = state.namespace.writers().get(&file)?.recovery.is_some()
            || self.core.leases.has_lapsed(file);
        is_lost.then(|| self.demand_recovery(file, path, false))
    }

    /// Has the file recovered soon, and returns the error that tells the caller to try again.
    fn demand_recovery(&self, file: InodeId, path: &FsPath, force: bool) -> FsError {
        let problem = self.core.leases.demand(file, force);
        let problem = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
        ErrorKind::RetryLater
            .because(format_args!("{path} is being recovered from its last writer{problem}"))
    }
}
