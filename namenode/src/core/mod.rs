//! The namespace and the cluster under one lock, and the rule that ties them to the log: no answer
//! leaves until everything that it could reflect is committed, and this member is known to have led
//! when it looked.
//!
//! The lock is never held over a disk call, and long work takes it for one slice at a time.

mod following;
mod leadership;
mod refusals;
mod role;
mod snapshots;
mod state;
mod transaction;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use verbline_access::Authority;
use verbline_conf::Config;
use verbline_protocol::{ClusterId, ErrorKind, FsError, FsResult, Origin, Revocations};
use verbline_transfer::RunningClock;

pub(crate) use self::leadership::Leadership;
use self::state::CatchUp;
pub(crate) use self::state::NamenodeState;
pub(crate) use self::transaction::{ClientRequest, Transaction};
use crate::audit::{AuditEvent, AuditLine};
use crate::cluster::Cluster;
use crate::environment::Host;
use crate::error::Error;
use crate::host_files::HostFiles;
use crate::leases::Leases;
use crate::namespace::{Namespace, RecentChanges};
use crate::settings::Settings;
use crate::storage::{CommittedState, Storage};
use crate::users::Users;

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
    pub host_files: HostFiles,
    /// `None` under `ipc.auth=none`.
    pub authority: Option<Arc<Authority>>,
    /// Wakes the calls that wait for datanodes to refuse tokens.
    pub revocations_followed: Notify,
    /// Wakes the calls that wait for replicas.
    pub reported: Notify,
    /// Signals that a deletion has left something to clear away.
    pub debris_left: Notify,
    /// What callers are told while this member does not lead.
    pub not_leader_reason: Mutex<String>,
    /// Signals that entries have been applied, or that this member's role has changed.
    progressed: Notify,
    state: RwLock<NamenodeState>,
}

pub(crate) async fn between_slices() {
    tokio::time::sleep(SLICE_PAUSE).await;
}

impl Core {
    pub async fn open(
        host: &Host,
        config: &Config,
        settings: Settings,
        authority: Option<Arc<Authority>>,
    ) -> Result<Self, Error> {
        let host_files = HostFiles::open(host, config).await?;
        let founder = settings.group.new_member();
        let (storage, CommittedState { namespace, applied }) =
            Storage::open(host, &settings.folder, founder).await?;
        let clock = RunningClock::start(settings.heartbeat.min(settings.lease_limit / 8));
        let cluster_id = storage.owner.cluster_id;
        let state = NamenodeState {
            namespace,
            recent: RecentChanges::default(),
            cluster: Cluster::new(cluster_id, settings.cluster, &Namespace::default(), clock.now()),
            applied,
            planned_in: None,
            leadership: None,
            catch_up: CatchUp::GoalUnknown,
        };
        let core = Self {
            leases: Leases::new(settings.lease_limit),
            users: Users::new(settings.users.clone()),
            settings,
            host: host.clone(),
            clock,
            storage,
            host_files,
            authority,
            revocations_followed: Notify::new(),
            reported: Notify::new(),
            debris_left: Notify::new(),
            not_leader_reason: Mutex::new("the namenode is starting".into()),
            progressed: Notify::new(),
            state: RwLock::new(state),
        };
        core.publish_revocations(&mut core.state.write());
        Ok(core)
    }

    pub fn cluster_id(&self) -> ClusterId {
        self.storage.owner.cluster_id
    }

    /// Puts the namespace's revocations in force here, and has the datanodes told.
    fn publish_revocations(&self, NamenodeState { namespace, cluster, .. }: &mut NamenodeState) {
        let version = namespace.history().last().index;
        cluster.revocations = Revocations { version, list: namespace.revocations().to_vec() };
        if let Some(authority) = &self.authority {
            authority.set_revocations(cluster.revocations.clone());
        }
    }

    pub fn audit(
        &self,
        user: Option<&str>,
        origin: Origin,
        event: AuditEvent<'_>,
        is_allowed: bool,
    ) {
        let is_quiet = || self.settings.unaudited.iter().any(|command| command == event.command);
        if let Some(log) = &self.host.audit_log
            && !(is_allowed && is_quiet())
        {
            log.add(&AuditLine { time_ms: self.host.now_ms(), is_allowed, user, origin, event });
        }
    }

    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    /// Clears away one slice of what deletions have left. Returns whether more is left.
    pub fn clear_debris(&self) -> bool {
        let NamenodeState { namespace, cluster, .. } = &mut *self.state.write();
        cluster.forget_blocks(&namespace.clear_debris());
        namespace.has_debris()
    }

    /// For the namenode's own use: what this shows may be outdated, or not committed yet.
    pub fn peek<T>(&self, query: impl FnOnce(&NamenodeState) -> T) -> T {
        query(&self.state.read())
    }

    /// Waits until `condition` holds. It is checked as entries are applied, and as roles change.
    pub async fn wait_until(&self, condition: impl Fn(&NamenodeState) -> bool) {
        loop {
            let progressed = self.progressed.notified();
            if self.peek(&condition) {
                return;
            }
            progressed.await;
        }
    }

    /// Changes what is known of the datanodes. As with [`Self::peek`], the result may be outdated.
    pub fn update_cluster<T>(&self, change: impl FnOnce(&mut Cluster, &Namespace) -> T) -> T {
        let NamenodeState { namespace, cluster, .. } = &mut *self.state.write();
        change(cluster, namespace)
    }

    /// As [`Self::update_cluster`], for the answer to a datanode. Only a leader's answer says
    /// anything about the namespace, and so only that waits.
    pub async fn answer_datanode<T>(
        &self,
        change: impl FnOnce(&mut NamenodeState) -> FsResult<T>,
    ) -> FsResult<T> {
        let (answer, barrier) = {
            let mut state = self.state.write();
            let answer = change(&mut state)?;
            (answer, state.read_barrier())
        };
        barrier.pass().await?;
        Ok(answer)
    }

    pub fn not_leader(&self) -> FsError {
        ErrorKind::NotLeader.because(&*self.not_leader_reason.lock())
    }

    /// Answers a query as the leader. The result, or the error, may be given to a caller.
    pub async fn read<T>(&self, query: impl FnOnce(&NamenodeState) -> FsResult<T>) -> FsResult<T> {
        let (result, barrier) = {
            let state = self.state.read();
            if !state.is_leading() {
                return Err(self.not_leader());
            }
            let result = query(&state);
            (result, state.read_barrier())
        };
        barrier.pass().await?;
        result
    }

    /// Waits until the edits so far are committed and the lead is confirmed. It fails on a standby.
    pub async fn confirm_lead(&self) -> FsResult<()> {
        self.read(|_| Ok(())).await
    }
}
