//! The namespace, the cluster and the journal under one lock, and the rule that ties them: no
//! answer leaves until everything that it could reflect is on disk.
//!
//! The lock is never held over a disk call, and long work takes it for one slice at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use verbline_access::Authority;
use verbline_protocol::{ErrorKind, FsResult, InodeId, Origin, Position, RequestId, Revocations};
use verbline_transfer::RunningClock;

use crate::audit::{Event, Line};
use crate::cluster::Cluster;
use crate::edit::{self, Action, Edit};
use crate::leases::Leases;
use crate::namespace::{Namespace, Plan, RecentChanges, Snapshot};
use crate::refusals::Refusals;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::users::{UserSettings, Users};
use crate::{Error, Host};

/// How long one call waits for datanodes, before it tells its caller to try again.
pub(crate) const CALL_WAIT: Duration = Duration::from_secs(5);
/// Leaves the lock to other calls between two slices of long work.
const SLICE_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct Core {
    pub settings: Settings,
    pub host: Host,
    /// Datanodes' and writers' silence is measured by this.
    pub clock: RunningClock,
    pub storage: Storage,
    pub leases: Leases,
    pub users: Users,
    /// `None` under `ipc.auth=none`.
    pub authority: Option<Arc<Authority>>,
    /// Wakes the calls that wait for datanodes to refuse tokens.
    pub revocations_followed: Notify,
    /// Wakes the calls that wait for replicas.
    pub reported: Notify,
    /// Signals that a deletion has left something to clear away.
    pub debris_left: Notify,
    state: RwLock<State>,
    /// Taken only under the lock on the state.
    refusals: Mutex<Refusals>,
}

pub(crate) struct State {
    pub namespace: Namespace,
    pub recent: RecentChanges,
    pub cluster: Cluster,
}

/// The state, locked for a change.
pub(crate) struct Transaction<'a> {
    pub state: &'a mut State,
    core: &'a Core,
}

pub(crate) async fn between_slices() {
    tokio::time::sleep(SLICE_PAUSE).await;
}

impl Core {
    pub async fn open(
        host: &Host,
        settings: Settings,
        users: UserSettings,
        authority: Option<Arc<Authority>>,
    ) -> Result<Self, Error> {
        let (storage, namespace) = Storage::open(host, &settings.folder).await?;
        let clock = RunningClock::start(settings.heartbeat.min(settings.lease_limit / 8));
        let cluster = Cluster::new(storage.cluster_id, settings.cluster, &namespace, clock.now());
        let core = Self {
            leases: Leases::new(settings.lease_limit),
            settings,
            host: host.clone(),
            clock,
            storage,
            users: Users::new(users),
            authority,
            revocations_followed: Notify::new(),
            reported: Notify::new(),
            debris_left: Notify::new(),
            state: RwLock::new(State { namespace, recent: RecentChanges::default(), cluster }),
            refusals: Mutex::default(),
        };
        let begin = Action::BeginTerm(edit::BeginTerm {});
        core.write(|transaction| transaction.begin_term(0, begin)).await?;
        core.publish_revocations(&mut core.state.write());
        Ok(core)
    }

    /// Puts the namespace's revocations in force here, and has the datanodes told.
    pub fn publish_revocations(&self, State { namespace, cluster, .. }: &mut State) {
        let version = namespace.history().last().index;
        cluster.revocations = Revocations { version, list: namespace.revocations().to_vec() };
        if let Some(authority) = &self.authority {
            authority.learn(cluster.revocations.clone());
        }
    }

    pub fn audit(&self, user: Option<&str>, origin: Origin, event: Event<'_>, is_allowed: bool) {
        let is_quiet = || self.settings.unaudited.iter().any(|command| command == event.command);
        if let Some(log) = &self.host.audit_log
            && !(is_allowed && is_quiet())
        {
            log.add(&Line { time_ms: self.host.now_ms(), is_allowed, user, origin, event });
        }
    }

    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    /// Clears away one slice of what deletions have left. Returns whether more is left.
    pub fn clear_debris(&self) -> bool {
        let State { namespace, cluster, .. } = &mut *self.state.write();
        cluster.forget_blocks(&namespace.clear_debris());
        namespace.has_debris()
    }

    pub async fn snapshot(&self) -> Snapshot {
        loop {
            if let Some(snapshot) = self.peek(|state| state.namespace.snapshot()) {
                return snapshot;
            }
            self.clear_debris();
            between_slices().await;
        }
    }

    pub async fn checkpoint(&self) -> FsResult<()> {
        self.storage.checkpoint(self.snapshot()).await
    }

    /// For the namenode's own use: what this shows may not be on disk yet.
    pub fn peek<T>(&self, query: impl FnOnce(&State) -> T) -> T {
        query(&self.state.read())
    }

    /// Changes what is known of the datanodes. As with [`Self::peek`], the result may not leave
    /// before [`Self::settle`].
    pub fn update_cluster<T>(&self, change: impl FnOnce(&mut Cluster, &Namespace) -> T) -> T {
        let State { namespace, cluster, .. } = &mut *self.state.write();
        change(cluster, namespace)
    }

    /// Waits until every edit so far is on disk.
    pub async fn settle(&self) -> FsResult<()> {
        self.read(|_| Ok(())).await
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
        request: RequestId,
        plan: impl FnOnce(&State) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        self.write(|transaction| {
            let mut refusals = self.refusals.lock();
            match refusals.get(request) {
                Some(Ok(())) => return Ok(None),
                Some(Err(kind)) => {
                    let state = &*transaction.state;
                    let anew =
                        state.cluster.check_changeable(self.now()).and_then(|()| plan(state));
                    let same = anew.err().filter(|error| error.kind() == kind);
                    let text = "the change was refused when it first came, and was not made";
                    return Err(same.unwrap_or_else(|| kind.because(text)));
                }
                None => {}
            }
            let outcome = transaction.change(Some(request), plan);
            match &outcome {
                Ok(None) => refusals.remember(request, Ok(())),
                Err(error) if error.kind() != ErrorKind::RetryLater => {
                    refusals.remember(request, Err(error.kind()))
                }
                _ => {}
            }
            outcome
        })
        .await
    }

    pub async fn read<T>(&self, query: impl FnOnce(&State) -> FsResult<T>) -> FsResult<T> {
        let (result, seen) = {
            let state = self.state.read();
            (query(&state), state.namespace.history().last())
        };
        self.storage.journal.wait_for(seen.index).await?;
        result
    }

    pub async fn write<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> FsResult<T>,
    ) -> FsResult<T> {
        self.storage.journal.make_room().await;
        let (result, seen) = {
            let mut state = self.state.write();
            let result = change(&mut Transaction { state: &mut state, core: self });
            (result, state.namespace.history().last())
        };
        self.storage.journal.wait_for(seen.index).await?;
        result
    }
}

impl Transaction<'_> {
    /// Carries out a client's change, unless it has been already. Returns the inode concerned.
    pub fn change(
        &mut self,
        request: Option<RequestId>,
        plan: impl FnOnce(&State) -> Plan,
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
        let term = self.state.namespace.history().last().term;
        plan(self.state)?.map(|action| self.commit(term, request, action)).transpose()
    }

    /// For what must not wait for safe mode to end.
    pub fn commit_in_any_mode(&mut self, action: Action) -> FsResult<()> {
        let term = self.state.namespace.history().last().term;
        self.commit(term, None, action).map(drop)
    }

    /// Commits `action` as the first edit of a term that is later than `after` and all of its own.
    pub fn begin_term(&mut self, after: u64, action: Action) -> FsResult<()> {
        let earliest = self.state.namespace.history().last().term.max(after).saturating_add(1);
        self.commit(self.core.host.now_ms().max(earliest), None, action).map(drop)
    }

    fn commit(
        &mut self,
        term: u64,
        request: Option<RequestId>,
        action: Action,
    ) -> FsResult<InodeId> {
        let State { namespace, recent, cluster } = &mut *self.state;
        let edit = Edit::new(self.core.host.now_ms(), request, action);
        let position = Position { term, index: namespace.history().last().index + 1 };
        let (inode, effects) = self.core.storage.journal.append(position, &edit, || {
            match catch_unwind(AssertUnwindSafe(|| namespace.apply(position, &edit))) {
                Ok(Ok(applied)) => applied,
                // Half an edit may be in memory. The journal is sound, so a restart recovers.
                outcome => {
                    let cause = outcome
                        .ok()
                        .and_then(Result::err)
                        .map_or("a panic".into(), |error| error.to_string());
                    tracing::error!(
                        "cannot apply {position}: {cause}; stopping before anyone sees the result"
                    );
                    std::process::abort()
                }
            }
        })?;
        recent.note(&edit, inode);
        cluster.forget_blocks(&effects.freed);
        cluster.repairs.examine_file(inode, effects.settled);
        if namespace.has_debris() {
            self.core.debris_left.notify_one();
        }
        Ok(inode)
    }
}
