//! A connection's sessions behind a lock, with a watch that reports each change.
//!
//! Only the dialer keeps the set alive. Tasks hold it weakly, so that it closes with the last
//! handle.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::servers::{Connectivity, Servers, SessionAddress};
use super::session::Session;
use crate::Error;
use crate::endpoint_core::EndpointCore;
use crate::transport::now;

pub(super) type LockedServers<'a> = MutexGuard<'a, Servers<Arc<Session>>>;

/// Its lock comes after a session's link and before that session's machine.
pub(super) struct SessionSet {
    pub endpoint: Arc<EndpointCore>,
    servers: Mutex<Servers<Arc<Session>>>,
    /// Sent to at each change of `servers`. Its closing ends a round.
    changes: watch::Sender<Connectivity>,
}

impl SessionSet {
    pub fn new(endpoint: Arc<EndpointCore>) -> Arc<Self> {
        Arc::new(Self {
            endpoint,
            servers: Mutex::new(Servers::new()),
            changes: watch::Sender::new(Connectivity::Idle),
        })
    }

    /// Whoever changes the connectivity must pass the guard to [`Self::publish`].
    #[inline]
    pub fn lock(&self) -> LockedServers<'_> {
        self.servers.lock()
    }

    /// Wakes the watchers before it unlocks, so that they see changes in their order.
    pub fn publish(&self, servers: LockedServers<'_>) {
        self.changes.send_replace(servers.connectivity());
    }

    pub fn watch(&self) -> watch::Receiver<Connectivity> {
        self.changes.subscribe()
    }

    /// The oldest session, if it takes calls.
    #[inline]
    pub fn first_open(&self) -> Option<Arc<Session>> {
        self.lock().first().filter(|session| session.is_open()).cloned()
    }

    /// Adds a session. If it is to replace an `old` one, it is added only if that is still in use.
    pub fn insert(
        &self,
        server: SessionAddress,
        session: Arc<Session>,
        old: Option<&Weak<Session>>,
    ) {
        let mut servers = self.lock();
        if let Some(old) = old
            && !servers.remove(|session| Arc::as_ptr(session) == old.as_ptr())
        {
            // The session is dropped, and so closed, outside the lock.
            return;
        }
        servers.add(server, session);
        // If it has closed already, its task has found nothing to remove.
        servers.remove(|session| !session.is_open());
        self.publish(servers);
    }

    pub fn remove_closed(&self) {
        let mut servers = self.lock();
        if servers.remove(|session| !session.is_open()) {
            self.publish(servers);
        }
    }

    /// Drops the sessions at addresses that the name no longer has, and returns those of its
    /// `addresses` that have no session.
    pub fn on_resolved(
        &self,
        name_index: usize,
        mut addresses: Vec<SocketAddr>,
    ) -> Vec<SocketAddr> {
        let mut servers = self.lock();
        servers.on_resolved(name_index, &addresses);
        addresses.retain(|&address| !servers.has(address));
        self.publish(servers);
        addresses
    }

    pub fn end_round(&self, outcome: Result<(), Error>) {
        let mut servers = self.lock();
        servers.end_round(outcome, now());
        self.publish(servers);
    }
}
