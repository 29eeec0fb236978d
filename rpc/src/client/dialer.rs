//! Keeps a connection's sessions, and makes more when a call needs them.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::round::Round;
use super::servers::{Connectivity, Origin, Servers};
use super::session::Session;
use super::upgrade::look_for_a_better_path;
use crate::handshake::Established;
use crate::transport::now;
use crate::{Endpoint, Error, ErrorKind};

/// Rounds that a caller waits through, if each makes a session that is lost at once.
const MOST_ROUNDS: u64 = 3;

/// Where connections go.
#[derive(Clone)]
pub(crate) enum Target {
    /// Each a host and a port.
    Addresses(Vec<String>),
    /// A server in this process, which makes each connection itself.
    Memory(Arc<dyn Fn() -> Result<Established, Error> + Send + Sync>),
}

/// What a caller does while the connection waits after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum InBackOff {
    Wait,
    Fail,
}

type Locked<'a> = MutexGuard<'a, Servers<Arc<Session>>>;

/// Its lock comes after a session's link and before that session's machine.
pub(crate) struct Dialer {
    pub(super) endpoint: Endpoint,
    pub(super) name: String,
    target: Target,
    spreads: bool,
    servers: Mutex<Servers<Arc<Session>>>,
    /// Sent to at each change of `servers`. Its closing ends a round.
    changes: watch::Sender<Connectivity>,
    /// The tasks that see one-way calls to their end.
    pub(super) one_way_calls: TaskTracker,
}

impl Dialer {
    pub fn new(endpoint: Endpoint, target: Target, spreads: bool) -> Arc<Self> {
        let name = match &target {
            Target::Addresses(addresses) => addresses.join(", "),
            Target::Memory(_) => "a server in memory".to_owned(),
        };
        let one_way_calls = TaskTracker::new();
        // It still takes tasks. This only lets a wait for them end.
        one_way_calls.close();
        Arc::new(Self {
            endpoint,
            name,
            target,
            spreads,
            servers: Mutex::new(Servers::new()),
            changes: watch::Sender::new(Connectivity::Idle),
            one_way_calls,
        })
    }

    pub(super) fn watch(&self) -> watch::Receiver<Connectivity> {
        self.changes.subscribe()
    }

    #[inline]
    pub(super) fn first_session(&self) -> Option<Arc<Session>> {
        self.servers.lock().first().filter(|session| session.is_open()).cloned()
    }

    /// A session for the next call, if there is one.
    #[inline]
    pub(super) fn open_session(self: &Arc<Self>) -> Option<Arc<Session>> {
        if self.spreads { self.choose_session() } else { self.first_session() }
    }

    fn choose_session(self: &Arc<Self>) -> Option<Arc<Session>> {
        let mut servers = self.servers.lock();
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
    pub(super) async fn session(
        self: &Arc<Self>,
        in_back_off: InBackOff,
    ) -> Result<Arc<Session>, Error> {
        let mut changes = self.watch();
        let earlier_rounds = self.servers.lock().ended_rounds();
        loop {
            changes.mark_unchanged();
            self.lose(|session| !session.is_open());
            if let Some(session) = self.open_session() {
                return Ok(session);
            }
            self.try_once_more(earlier_rounds, in_back_off)?;
            // The sender is this dialer's own.
            let _ = changes.changed().await;
        }
    }

    /// Sees to it that a round is under way, unless the caller should give up.
    fn try_once_more(
        self: &Arc<Self>,
        earlier_rounds: u64,
        in_back_off: InBackOff,
    ) -> Result<(), Error> {
        let servers = self.servers.lock();
        if servers.first().is_some() {
            // It has come or closed just now, and `changes` says so.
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
    fn begin_round(self: &Arc<Self>, mut servers: Locked<'_>) {
        let Some(plan) = servers.begin_round() else { return };
        self.publish(servers);
        let round = Round::new(Arc::downgrade(self), self.endpoint.clone());
        let running = round.run(plan, self.target.clone(), self.spreads);
        let mut changes = self.watch();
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

    pub(super) fn end_round(&self, outcome: Result<(), Error>) {
        let mut servers = self.servers.lock();
        servers.end_round(outcome, now());
        self.publish(servers);
    }

    /// Returns those of a name's `addresses` that have no session.
    pub(super) fn on_resolved(
        &self,
        name: usize,
        mut addresses: Vec<SocketAddr>,
    ) -> Vec<SocketAddr> {
        let mut servers = self.servers.lock();
        servers.on_resolved(name, &addresses);
        addresses.retain(|&address| !servers.has(address));
        self.publish(servers);
        addresses
    }

    pub(super) fn add(self: &Arc<Self>, origin: Origin, established: Established) {
        self.replace(None, origin, established);
    }

    /// Adds a session. If it is to replace an `old` one, it is added only if that is still in use.
    pub(super) fn replace(
        self: &Arc<Self>,
        old: Option<&Weak<Session>>,
        origin: Origin,
        established: Established,
    ) {
        let Established { quality, is_short, .. } = established;
        let session = Session::start(self, established);
        if is_short {
            let dialer = Arc::downgrade(self);
            tokio::spawn(look_for_a_better_path(dialer, Arc::downgrade(&session), origin, quality));
        }
        let mut servers = self.servers.lock();
        let is_old =
            |session: &Arc<Session>| old.is_some_and(|old| Arc::as_ptr(session) == old.as_ptr());
        if !servers.lose(is_old) && old.is_some() {
            return;
        }
        // If it has closed already, its task has found nothing to remove.
        servers.add(origin, session);
        servers.lose(|session| !session.is_open());
        self.publish(servers);
    }

    pub(super) fn lose(&self, is_lost: impl Fn(&Session) -> bool) {
        let mut servers = self.servers.lock();
        if servers.lose(|session| is_lost(session)) {
            self.publish(servers);
        }
    }

    fn publish(&self, servers: Locked<'_>) {
        self.changes.send_replace(servers.connectivity());
    }
}

pub(super) fn keeps_closing() -> Error {
    Error::new(ErrorKind::ConnectionLost, "the server keeps closing new connections")
}
