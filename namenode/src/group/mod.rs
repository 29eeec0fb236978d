//! The namenodes as a Raft group. One namenode is a group of one. docs/replication.md has the
//! argument for its safety.
//!
//! No other module knows openraft.

mod contacts;
mod hand_over;
mod leading;
mod log_store;
mod messages;
mod receiving;
mod roster;
mod sending;
mod state_machine;
mod tasks;
#[cfg(test)]
mod tests;
mod types;
mod view;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::{Config, Raft, SnapshotPolicy};
use tokio::sync::Mutex;
use verbline_protocol::{ErrorKind, FsError, FsResult};
use verbline_rpc::Endpoint;

use self::contacts::MemberContacts;
use self::log_store::LogStore;
use self::sending::Network;
use self::state_machine::StateMachine;
use self::types::RaftTypes;
use crate::core::Core;
use crate::log_entry::Member;
use crate::settings::GroupSettings;

pub(crate) struct Group {
    core: Arc<Core>,
    raft: Raft<RaftTypes, StateMachine>,
    contacts: Arc<MemberContacts>,
    /// Held while the roster is being changed.
    roster_lock: Mutex<()>,
    /// Where it listens, for a namenode that has no name.
    pub own_address: OnceLock<SocketAddr>,
}

fn unavailable(cause: impl std::fmt::Display) -> FsError {
    ErrorKind::Unavailable.because(cause)
}

fn raft_config(settings: &GroupSettings) -> FsResult<Config> {
    let ms = |time: Duration| time.as_millis() as u64;
    let config = Config {
        // A member stands once its leader has been silent for the longer one, and then for a random
        // time between the two.
        election_timeout_min: ms(settings.election_timeout / 2),
        election_timeout_max: ms(settings.election_timeout),
        heartbeat_interval: ms(settings.heartbeat()),
        // So that a member which was cut off or stalled deposes nobody when it is back.
        enable_pre_vote: Some(true),
        // A leader that can send but not hear must let the others elect a new one.
        quorum_loss_probe_interval: Some(ms(3 * settings.election_timeout)),
        // Otherwise a member that is started from an old copy makes the leader panic.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        api_channel_size: Some(1024),
        notification_channel_size: Some(1024),
        state_machine_channel_size: Some(16),
        ..Config::default()
    };
    config.validate().map_err(unavailable)
}

impl Group {
    pub async fn open(core: &Arc<Core>, endpoint: &Endpoint) -> FsResult<Arc<Self>> {
        let contacts = Arc::new(MemberContacts::new(endpoint.clone()));
        let raft = Raft::new(
            core.storage.owner.member_id,
            Arc::new(raft_config(&core.settings.group)?),
            Network { core: Arc::clone(core), contacts: Arc::clone(&contacts) },
            LogStore(core.storage.journal.clone()),
            StateMachine(Arc::clone(core)),
        );
        let group = Self {
            core: Arc::clone(core),
            raft: raft.await.map_err(unavailable)?,
            contacts,
            roster_lock: Mutex::new(()),
            own_address: OnceLock::new(),
        };
        Ok(Arc::new(group))
    }

    pub async fn shutdown(&self) {
        self.core.end_lead();
        if let Err(error) = self.raft.shutdown().await {
            tracing::error!("replication has failed: {error}");
        }
    }

    fn why_stopped(&self) -> FsError {
        self.core.storage.journal.failure().unwrap_or_else(|| {
            let state = self.raft.metrics().borrow_watched().running_state.clone();
            let cause = state.err().map_or("it has stopped".into(), |fatal| fatal.to_string());
            unavailable(format_args!("replication has failed: {cause}"))
        })
    }

    fn own_id(&self) -> u64 {
        self.core.storage.owner.member_id
    }

    fn heartbeat(&self) -> Duration {
        self.core.settings.group.heartbeat()
    }

    fn metrics(&self) -> RaftServerMetrics<RaftTypes> {
        self.raft.server_metrics().borrow_watched().clone()
    }

    /// By the newest roster in the log, which counts even before it is committed.
    fn members(&self) -> Vec<Member> {
        let roster = self.metrics().membership_config;
        roster
            .nodes()
            .map(|node| self.core.settings.group.with_configured_address(&Member::of(node)))
            .collect()
    }

    fn others(&self) -> Vec<Member> {
        let mut members = self.members();
        members.retain(|member| member.id != self.own_id());
        members
    }

    fn voters(&self) -> BTreeSet<u64> {
        self.metrics().membership_config.voter_ids().collect()
    }
}
