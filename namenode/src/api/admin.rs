//! What operators and other daemons ask.

use verbline_protocol::{
    ClusterReport, ErrorKind, FsError, FsResult, Origin, Revocation, SafeModeAction, Stranger,
};

use super::Api;
use super::arguments::check_label;
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::{CALL_WAIT, NamenodeState, Transaction};
use crate::edit::{Action, SetSafeMode};

impl Api {
    /// An administrator is a superuser who holds the secret. No token will do, not even a
    /// superuser's.
    pub(super) async fn require_administrator(&self, caller: &Caller) -> FsResult<()> {
        if caller.origin.has_token {
            return Err(caller.lacks_secret());
        }
        let user = self.subject(caller).await?;
        if user.is_superuser { Ok(()) } else { Err(user.denied(" is not a superuser")) }
    }

    /// For a door that finds a token's holder posing as a daemon, or as another user.
    pub fn refuse_impostor(&self, caller: &Caller, command: &str) -> FsError {
        self.write_audit_line(caller, AuditEvent::named(command), false);
        caller.lacks_secret()
    }

    pub fn audit_stranger(&self, Stranger { door, address, user, path }: Stranger) {
        let origin = Origin { door, address, has_token: true, token_issued_ms: None };
        let event = AuditEvent { source: path.as_deref(), ..AuditEvent::named("authenticate") };
        self.core.audit(user.as_deref(), origin, event, false);
    }

    pub async fn save_namespace(&self, caller: &Caller) -> FsResult<()> {
        let save = async { self.core.checkpoint().await.map(drop) };
        self.administer(caller, AuditEvent::named("saveNamespace"), save).await
    }

    /// Runs `work` on the leader, for an administrator alone, and has it audited.
    pub async fn administer<T>(
        &self,
        caller: &Caller,
        event: AuditEvent<'_>,
        work: impl Future<Output = FsResult<T>>,
    ) -> FsResult<T> {
        let allowed = async {
            self.require_administrator(caller).await?;
            self.core.confirm_lead().await?;
            work.await
        };
        self.audit(caller, event, allowed.await)
    }

    pub async fn report(&self) -> FsResult<ClusterReport> {
        let core = &self.core;
        core.read(|NamenodeState { namespace, cluster, .. }| {
            let datanodes = cluster.describe(namespace, core.now());
            let ailing = cluster.ailing_blocks();
            let mut report = ClusterReport::new(core.cluster_id(), datanodes);
            report.safe_mode = cluster.safe_mode.reason();
            report.inodes = namespace.inode_count() as u64;
            report.blocks = namespace.block_count() as u64;
            report.under_replicated_blocks = ailing.under_replicated;
            report.corrupt_blocks = ailing.corrupt;
            report.missing_blocks = ailing.missing;
            report.journal_syncs = core.storage.journal.syncs();
            report.open_files = namespace.writers().len() as u64;
            Ok(report)
        })
        .await
    }

    pub async fn safe_mode(
        &self,
        caller: &Caller,
        action: SafeModeAction,
    ) -> FsResult<Option<String>> {
        type Act = fn(&mut Transaction<'_>) -> FsResult<()>;
        let (command, act): (_, Act) = match action {
            SafeModeAction::Get => {
                return self.core.read(|state| Ok(state.cluster.safe_mode.reason())).await;
            }
            SafeModeAction::Enter => ("safemode_enter", enter_safe_mode),
            SafeModeAction::Leave => ("safemode_leave", leave_safe_mode),
            SafeModeAction::ForceExit => ("safemode_force_exit", force_out_of_safe_mode),
            _ => return Err(ErrorKind::InvalidArgument.because("the action is unknown")),
        };
        let change = async {
            self.require_administrator(caller).await?;
            let act = |transaction: &mut Transaction<'_>| {
                act(transaction).map(|()| transaction.state.cluster.safe_mode.reason())
            };
            self.core.write(act).await
        };
        self.audit(caller, AuditEvent::named(command), change.await)
    }

    pub async fn revoke(&self, caller: &Caller, tokens: Revocation) -> FsResult<()> {
        let user = tokens.user.clone();
        let journalled = self.journal_revocation(caller, tokens).await;
        let version = self.audit(caller, AuditEvent::on("revokeTokens", &user), journalled)?;
        let deadline = tokio::time::Instant::now() + CALL_WAIT;
        loop {
            let heard = self.core.revocations_followed.notified();
            let now = self.core.now();
            let behind = self.core.peek(|state| state.cluster.unaware_of(version, now));
            let Some(datanode) = behind else { return Ok(()) };
            if tokio::time::timeout_at(deadline, heard).await.is_err() {
                return Err(ErrorKind::RetryLater.because(format_args!(
                    "the tokens are revoked, but datanode {datanode} has not heard so yet"
                )));
            }
        }
    }

    /// Safe mode does not stand in its way. Returns a version of the revocations that has it.
    async fn journal_revocation(&self, caller: &Caller, tokens: Revocation) -> FsResult<u64> {
        self.require_administrator(caller).await?;
        check_label("a user's name", &tokens.user)?;
        let core = &self.core;
        core.write(|transaction| {
            let namespace = &transaction.state.namespace;
            if let Some(action) = namespace.plan_revocation(tokens, core.host.now_ms())? {
                transaction.edit_in_any_mode(action)?;
            }
            Ok(transaction.state.cluster.revocations.version)
        })
        .await
    }
}

fn enter_safe_mode(transaction: &mut Transaction<'_>) -> FsResult<()> {
    if transaction.state.namespace.is_in_safe_mode() {
        return Ok(());
    }
    transaction.edit_in_any_mode(Action::SetSafeMode(SetSafeMode { is_on: true }))
}

/// Fails if the namenode is behind a datanode.
fn leave_safe_mode(transaction: &mut Transaction<'_>) -> FsResult<()> {
    let safe_mode = &transaction.state.cluster.safe_mode;
    if !safe_mode.is_on() || safe_mode.to_disown().is_some() {
        return safe_mode.check_off();
    }
    transaction.edit_in_any_mode(Action::SetSafeMode(SetSafeMode { is_on: false }))
}

fn force_out_of_safe_mode(transaction: &mut Transaction<'_>) -> FsResult<()> {
    if let Some(lost) = transaction.state.cluster.safe_mode.to_disown() {
        transaction.begin_epoch(lost.epoch, Action::Disown(lost))?;
    }
    leave_safe_mode(transaction)
}
