//! The leader's changes: each is planned, given room in the journal, applied and queued, all under
//! the lock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use prost::Message;
use verbline_protocol::{ErrorKind, FsError, FsResult, InodeId, JournalPosition, RequestId};

use super::{CALL_WAIT, Core, Leadership, NamenodeState};
use crate::edit::{Action, Edit};
use crate::log_entry::PlacedEdit;
use crate::namespace::Plan;
use crate::storage::SpacePriority;

/// A client's change, which must take effect once at most.
#[derive(Clone, Copy)]
pub(crate) struct ClientRequest {
    pub id: RequestId,
    /// When its connection was opened.
    pub connected: Instant,
}

/// The leader's state, locked for a change.
pub(crate) struct Transaction<'a> {
    pub state: &'a mut NamenodeState,
    core: &'a Core,
    leadership: Arc<Leadership>,
}

impl Core {
    /// Runs `change` as the leader, and returns its result once its edits are committed.
    pub async fn write<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> FsResult<T>,
    ) -> FsResult<T> {
        self.storage.journal.reserve_space().await;
        let (result, barrier) = {
            let mut state = self.state.write();
            let before = state.last_edit();
            let result = change(&mut Transaction::begin(self, &mut state)?);
            let has_edited = state.last_edit() > before;
            let barrier = if has_edited { state.commit_barrier() } else { state.read_barrier() };
            (result, barrier)
        };
        barrier.pass().await?;
        result
    }

    /// As [`Self::write`], but a change that must wait is tried again after each block report.
    pub async fn write_when_reported<T>(
        &self,
        change: impl Fn(&mut Transaction<'_>) -> FsResult<T>,
    ) -> FsResult<T> {
        let deadline = tokio::time::Instant::now() + CALL_WAIT;
        loop {
            let reported = self.reported.notified();
            let result = self.write(&change).await;
            let must_wait =
                result.as_ref().is_err_and(|error| error.kind() == ErrorKind::RetryLater);
            if !must_wait
                || tokio::time::Instant::now() >= deadline
                || tokio::time::timeout_at(deadline, reported).await.is_err()
            {
                return result;
            }
        }
    }

    /// Carries out a client's change, or gives the outcome that it has had already.
    pub async fn write_once(
        &self,
        request: ClientRequest,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        self.write(|transaction| transaction.change_once(request, plan)).await
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(core: &'a Core, state: &'a mut NamenodeState) -> FsResult<Self> {
        let leadership = state.leadership.clone().ok_or_else(|| core.not_leader())?;
        if leadership.is_handing_over.load(Ordering::Relaxed) {
            return Err(ErrorKind::NotLeader.because("the namenode is handing over the lead"));
        }
        if let Some(trouble) = leadership.trouble() {
            return Err(trouble);
        }
        debug_assert_eq!(
            state.planned_in,
            Some(leadership.term),
            "its edits would be applied twice"
        );
        Ok(Self { state, core, leadership })
    }

    fn change_once(
        &mut self,
        ClientRequest { id, connected }: ClientRequest,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        // An earlier leader may have refused it, and only that one would remember.
        if connected < self.leadership.since.into_std() {
            return Err(ErrorKind::NotLeader
                .because("the connection is older than this namenode's lead; open a new one"));
        }
        let leadership = Arc::clone(&self.leadership);
        let mut refusals = leadership.refusals.lock();
        match refusals.get(id) {
            Some(Ok(())) => return Ok(None),
            Some(Err(kind)) => return Err(self.repeat_refusal(kind, plan)),
            None => {}
        }
        let outcome = self.change(Some(id), plan);
        match &outcome {
            Ok(None) => refusals.remember(id, Ok(())),
            Err(error) if error.kind() != ErrorKind::RetryLater => {
                refusals.remember(id, Err(error.kind()))
            }
            _ => {}
        }
        outcome
    }

    /// Only the `kind` of the first refusal was kept. Planning again may give its text back.
    fn repeat_refusal(
        &self,
        kind: ErrorKind,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsError {
        let changeable = self.state.cluster.check_changeable(self.core.now());
        match changeable.and_then(|()| plan(self.state)) {
            Err(error) if error.kind() == kind => error,
            _ => kind.because("the change was refused when it first came, and was not made"),
        }
    }

    /// Carries out a client's change, unless it has been already. Returns the inode concerned.
    pub fn change(
        &mut self,
        request: Option<RequestId>,
        plan: impl FnOnce(&NamenodeState) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        if let Some(inode) = request.and_then(|request| self.state.namespace.replies().get(request))
        {
            return Ok(Some(inode));
        }
        self.state.cluster.check_changeable(self.core.now())?;
        if request.is_some() && self.state.namespace.replies().is_full() {
            return Err(ErrorKind::RetryLater
                .because("the namenode cannot remember any more recent changes"));
        }
        let Some(action) = plan(self.state)? else { return Ok(None) };
        self.make_edit(self.epoch(), request, action, SpacePriority::Usual).map(Some).map_err(
            |error| {
                // This member is about to hand over to one that has room, if there is one.
                let is_transient = error.kind() == ErrorKind::NoSpace && !self.state.is_alone();
                if is_transient { ErrorKind::RetryLater.because(error) } else { error }
            },
        )
    }

    fn epoch(&self) -> u64 {
        self.state.namespace.history().last().epoch
    }

    /// For an edit that must wait neither for safe mode to end, nor for a full disk to be cleared.
    pub fn edit_in_any_mode(&mut self, action: Action) -> FsResult<()> {
        self.make_edit(self.epoch(), None, action, SpacePriority::Vital).map(drop)
    }

    /// Makes `action` the first edit of a new epoch, which is later than `after` and the current
    /// one.
    pub fn begin_epoch(&mut self, after: u64, action: Action) -> FsResult<()> {
        let earliest = self.epoch().max(after).saturating_add(1);
        self.make_edit(self.core.host.now_ms().max(earliest), None, action, SpacePriority::Vital)
            .map(drop)
    }

    /// Reserves the journal's space, applies the edit, and queues it to be proposed. The space
    /// comes first, since an edit that has been applied cannot be refused any more.
    fn make_edit(
        &mut self,
        epoch: u64,
        request: Option<RequestId>,
        action: Action,
        priority: SpacePriority,
    ) -> FsResult<InodeId> {
        let position = JournalPosition { epoch, index: self.state.last_edit() + 1 };
        let edit = PlacedEdit::new(position, Edit::new(self.core.host.now_ms(), request, action));
        let encoded = edit.encode_length_delimited_to_vec();
        self.core.storage.journal.promise(encoded.len(), priority)?;
        let applied = catch_unwind(AssertUnwindSafe(|| self.core.apply_edit(self.state, &edit)));
        match applied.unwrap_or_else(|_| Err(format!("{position} has caused a panic"))) {
            Ok(inode) => {
                self.leadership.add_edit(position.index, &encoded);
                Ok(inode)
            }
            Err(problem) => {
                // Half an edit may be in memory. The journal is sound, so a restart recovers.
                tracing::error!("{problem}; stopping before anyone sees the result");
                std::process::abort()
            }
        }
    }
}
