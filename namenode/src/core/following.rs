//! Keeps the state in step with the committed log, on every member.

use verbline_protocol::{ErrorKind, FsResult, InodeId, JournalPosition};

use super::state::CatchUp;
use super::{CALL_WAIT, Core, NamenodeState};
use crate::cluster::Cluster;
use crate::edit::Action;
use crate::log_entry::{LogEntry, PlacedEdit};
use crate::namespace::{Namespace, RecentChanges};
use crate::storage::Image;

impl Core {
    pub(super) fn apply_edit(
        &self,
        state: &mut NamenodeState,
        edit: &PlacedEdit,
    ) -> Result<InodeId, String> {
        let NamenodeState { namespace, recent, cluster, .. } = state;
        let (inode, effects) = namespace.apply_next(edit)?;
        recent.note(&edit.edit, inode);
        cluster.forget_blocks(&effects.freed);
        cluster.repairs.schedule(effects.changed);
        if namespace.has_debris() {
            self.debris_left.notify_one();
        }
        match &edit.edit.action {
            Some(Action::SetSafeMode(set)) => cluster.safe_mode.set_by_operator(set.is_on),
            Some(Action::Disown(_)) => cluster.safe_mode.note_disowned(namespace),
            // As at a start, a block that is being written is not waited for.
            Some(Action::ReopenBlock(reopened)) => {
                if let Some(pending) = namespace.pending(InodeId(reopened.file)) {
                    cluster.safe_mode.stop_awaiting(pending.block.id);
                }
            }
            Some(Action::SetHosts(_)) => cluster.follow_hosts(namespace, self.now()),
            Some(Action::Revoke(_)) => self.publish_revocations(state),
            _ => {}
        }
        Ok(inode)
    }

    /// Applies the next committed entry, unless this member has done so as its author. After a
    /// failure the member must stop.
    pub async fn apply(&self, entry: &LogEntry) -> FsResult<()> {
        let is_own = self.peek(|state| state.planned_in == Some(entry.id.term));
        if !is_own {
            self.take_back_uncommitted().await?;
        }
        let mut state = self.state.write();
        if let Some(edits) = entry.edits().filter(|_| !is_own) {
            for edit in edits.decode().map_err(|error| ErrorKind::Corrupt.because(error))? {
                self.apply_edit(&mut state, &edit)
                    .map_err(|problem| ErrorKind::Corrupt.because(problem))?;
            }
        }
        state.applied.note(entry);
        self.storage.journal.note_commit(entry.id.index);
        if let Some(leadership) = &state.leadership {
            self.storage.journal.end_promises(entry.edits().map_or(0, |edits| edits.encoded.len()));
            leadership.note_applied(&state.applied);
        }
        self.end_catching_up_if_due(&mut state);
        self.progressed.notify_waiters();
        Ok(())
    }

    /// Once another term has an entry, this member's edits that are not committed never will be.
    async fn take_back_uncommitted(&self) -> FsResult<()> {
        self.end_lead();
        if self.peek(NamenodeState::is_settled) {
            return Ok(());
        }
        tracing::info!(
            "its last edits as the leader were not committed; loading the namespace again"
        );
        let last = self.peek(|state| state.applied.last.index);
        let namespace = self.storage.reload(last, self.give_up_namespace()).await?;
        let mut state = self.state.write();
        state.namespace = namespace;
        self.publish_revocations(&mut state);
        Ok(())
    }

    /// Goes on from an image that was received. After a failure the member must stop.
    pub async fn install(&self, image: Image) -> FsResult<()> {
        self.end_lead();
        let applied = image.applied.clone();
        let namespace = self.storage.install(image, self.give_up_namespace()).await?;
        tracing::info!("took the leader's image, with the edits up to {}", applied.last_edit);
        let mut state = self.state.write();
        state.namespace = namespace;
        state.applied = applied;
        self.publish_revocations(&mut state);
        self.progressed.notify_waiters();
        Ok(())
    }

    /// Takes the namespace out, to be freed before the next is loaded. What datanodes have reported
    /// goes with it, so they must register again.
    fn give_up_namespace(&self) -> Namespace {
        let mut state = self.state.write();
        let namespace = std::mem::take(&mut state.namespace);
        state.recent = RecentChanges::default();
        state.cluster = self.new_cluster(&state.namespace);
        state.catch_up = CatchUp::GoalUnknown;
        namespace
    }

    fn new_cluster(&self, namespace: &Namespace) -> Cluster {
        Cluster::new(self.cluster_id(), self.settings.cluster, namespace, self.now())
    }

    /// For a message from the leader which says that its entries up to `index` are committed.
    pub fn note_leaders_commit(&self, index: u64) {
        if self.peek(|state| state.catch_up == CatchUp::Done) {
            return;
        }
        let mut state = self.state.write();
        if state.catch_up == CatchUp::GoalUnknown {
            state.catch_up = CatchUp::Until(index);
        }
        self.end_catching_up_if_due(&mut state);
    }

    fn end_catching_up_if_due(&self, state: &mut NamenodeState) {
        let CatchUp::Until(goal) = state.catch_up else { return };
        if state.applied.last.index >= goal && state.is_settled() {
            self.end_catching_up(state);
        }
    }

    pub(super) fn end_catching_up(&self, state: &mut NamenodeState) {
        debug_assert!(state.is_settled(), "the namespace has edits that are not committed");
        if state.catch_up != CatchUp::Done {
            state.catch_up = CatchUp::Done;
            state.cluster = self.new_cluster(&state.namespace);
            self.publish_revocations(state);
            self.progressed.notify_waiters();
        }
    }

    /// Waits until the namespace has the edits up to `position`, which a datanode has seen, or this
    /// member is confirmed to lead. A namespace that lacks them after that has lost them.
    pub async fn await_position(&self, position: JournalPosition) -> FsResult<()> {
        let has_reached = |state: &NamenodeState| {
            state.catch_up == CatchUp::Done && state.namespace.history().last() >= position
        };
        let waiting = self.wait_until(|state| has_reached(state) || state.is_leading());
        if tokio::time::timeout(CALL_WAIT, waiting).await.is_err() {
            return Err(ErrorKind::RetryLater.because(self.not_leader()));
        }
        if self.peek(has_reached) {
            return Ok(());
        }
        // Only a leader that has been deposed unawares can lag.
        self.confirm_lead().await
    }
}
