//! The task that drives one session, and takes it out of its set when it closes.

use std::sync::{Arc, Weak};
use std::time::Instant;

use tracing::Span;

use super::session::Session;
use super::session_set::SessionSet;
use crate::handshake::{Established, Quotas};
use crate::machine::{Ending, Machine};
use crate::stats::Monitor;
use crate::transport::{self, Driver, Duties};

/// Spawns the task, which ends after the session is dropped and its streams are over. The session
/// is not yet in `sessions`.
pub(super) fn start_session(sessions: &Arc<SessionSet>, established: Established) -> Arc<Session> {
    let endpoint = &sessions.endpoint;
    let server = established.info.peer_addr;
    tracing::debug!("connected to {server}: {}", established.info.path);
    let quotas = Quotas::new(endpoint.limits().buffered_bytes);
    let (shared, registration) = established.open(endpoint, quotas, Machine::client);
    let remover = SessionRemover {
        sessions: Some(Arc::downgrade(sessions)),
        monitor: Arc::clone(&shared.monitor),
    };
    let mut driver = Driver::new(Arc::clone(&shared), remover);
    let task = async move {
        let ending = driver.run().await;
        match &ending {
            Ending::Failed(cause) => tracing::warn!("lost the connection to {server}: {cause}"),
            Ending::Orderly | Ending::Vanished => {
                tracing::debug!("the connection to {server} is closed")
            }
        }
        driver.close(&ending).await;
        drop(registration);
    };
    transport::spawn_in(&Span::current(), task);
    Session::new(shared)
}

/// Removes the session once it takes no more calls: at the server's goodbye, or at the end.
struct SessionRemover {
    /// `None` once that is done.
    sessions: Option<Weak<SessionSet>>,
    monitor: Arc<Monitor>,
}

impl SessionRemover {
    #[cold]
    fn remove(&mut self) {
        if let Some(sessions) = self.sessions.take().and_then(|sessions| sessions.upgrade()) {
            sessions.remove_closed();
        }
    }
}

impl Duties for SessionRemover {
    #[inline]
    fn after_input(&mut self, _: Instant) -> bool {
        if self.monitor.counters.is_draining() {
            self.remove();
        }
        false
    }
}

/// A driver closes its machine before it drops this.
impl Drop for SessionRemover {
    fn drop(&mut self) {
        self.remove();
    }
}
