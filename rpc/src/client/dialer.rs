//! Finds a call its session, and starts a round of handshakes when there is none or one is due.

use std::sync::Arc;

use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::round::{DialTarget, Round};
use super::servers::Selection;
use super::session::Session;
use super::session_set::{LockedServers, SessionSet};
use crate::endpoint_core::EndpointCore;
use crate::transport::now;
use crate::{Error, ErrorKind};

/// Rounds that a caller waits through, if each makes a session that is lost at once.
const MOST_ROUNDS: u64 = 3;

/// What a caller does while the connection waits after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum InBackOff {
    Wait,
    Fail,
}

/// What the clones of a connection share. It owns the sessions, so dropping it closes them.
pub(super) struct Dialer {
    pub endpoint: Arc<EndpointCore>,
    /// The target, for people.
    pub name: String,
    target: DialTarget,
    selection: Selection,
    pub sessions: Arc<SessionSet>,
    /// The tasks that see one-way calls to their end.
    pub one_way_calls: TaskTracker,
}

impl Dialer {
    pub fn new(endpoint: Arc<EndpointCore>, target: DialTarget, selection: Selection) -> Self {
        let name = match &target {
            DialTarget::Addresses(addresses) => addresses.join(", "),
            DialTarget::Memory(_) => "a server in memory".to_owned(),
        };
        let one_way_calls = TaskTracker::new();
        // It still takes tasks. This only lets a wait for them end.
        one_way_calls.close();
        let sessions = SessionSet::new(Arc::clone(&endpoint));
        Self { endpoint, name, target, selection, sessions, one_way_calls }
    }

    /// A session for the next call, if one is open. It never waits, but may start a round.
    #[inline]
    pub fn pick_session(&self) -> Option<Arc<Session>> {
        match self.selection {
            Selection::FirstThatWorks => self.sessions.first_open(),
            Selection::Spread => self.pick_by_load(),
        }
    }

    fn pick_by_load(&self) -> Option<Arc<Session>> {
        let mut servers = self.sessions.lock();
        let load = |session: &Arc<Session>| {
            if session.is_open() { session.calls_in_flight() } else { usize::MAX }
        };
        let session = servers.choose(load).filter(|session| session.is_open()).cloned()?;
        if servers.is_round_due(now()) {
            self.begin_round(servers);
        }
        Some(session)
    }

    /// An open session, or why the next round has made none.
    pub async fn pick_or_dial(&self, in_back_off: InBackOff) -> Result<Arc<Session>, Error> {
        let mut changes = self.sessions.watch();
        let earlier_rounds = self.sessions.lock().ended_rounds();
        loop {
            changes.mark_unchanged();
            self.sessions.remove_closed();
            if let Some(session) = self.pick_session() {
                return Ok(session);
            }
            self.try_once_more(earlier_rounds, in_back_off)?;
            // It cannot fail, since this dialer keeps the sender alive.
            let _ = changes.changed().await;
        }
    }

    /// Sees to it that a round is under way, unless the caller should give up.
    fn try_once_more(&self, earlier_rounds: u64, in_back_off: InBackOff) -> Result<(), Error> {
        let servers = self.sessions.lock();
        if servers.first().is_some() {
            // That session has come or closed just now, and the caller's watch will say so.
            return Ok(());
        }
        let rounds = servers.ended_rounds() - earlier_rounds;
        let is_impatient = in_back_off == InBackOff::Fail && servers.is_backing_off(now());
        match servers.failure() {
            Some(failure) if rounds > 0 || is_impatient => return Err(failure.clone()),
            _ if rounds >= MOST_ROUNDS => return Err(keeps_closing()),
            _ => self.begin_round(servers),
        }
        Ok(())
    }

    /// Callers share a round. It runs as a task, so it does not matter which of them gives up.
    fn begin_round(&self, mut servers: LockedServers<'_>) {
        let Some(plan) = servers.begin_round() else { return };
        self.sessions.publish(servers);
        let round = Round::new(Arc::downgrade(&self.sessions), Arc::clone(&self.endpoint));
        let running = round.run(plan, self.target.clone(), self.selection);
        let mut changes = self.sessions.watch();
        let task = async move {
            tokio::select! {
                () = running => {}
                _dropped = changes.wait_for(|_| false) => {}
            }
        };
        tokio::spawn(
            task.instrument(tracing::debug_span!(parent: None, "connection", server = self.name)),
        );
    }
}

pub(super) fn keeps_closing() -> Error {
    Error::new(ErrorKind::ConnectionLost, "the server keeps closing new connections")
}
