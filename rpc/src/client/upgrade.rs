//! Puts an established link to use. While its path is worse than it could be, a task looks for a
//! better one and moves the connection there. Calls under way finish on the old session.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::servers::SessionAddress;
use super::session::Session;
use super::session_set::SessionSet;
use super::session_task::start_session;
use crate::fabric::Quality;
use crate::handshake::{self, Aim, Established, Trail};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// Starts a session and adds it to `sessions`, in the place of the one that it `replaces`.
pub(super) fn put_to_use(
    sessions: &Arc<SessionSet>,
    server: SessionAddress,
    established: Established,
    replaces: Option<&Weak<Session>>,
) {
    let Established { quality, may_improve, .. } = established;
    let session = start_session(sessions, established);
    if may_improve {
        let sessions = Arc::downgrade(sessions);
        tokio::spawn(look_for_a_better_path(sessions, Arc::downgrade(&session), server, quality));
    }
    sessions.insert(server, session, replaces);
}

/// Connects again and again, with growing pauses, until a path beats `quality` or the session ends.
async fn look_for_a_better_path(
    sessions: Weak<SessionSet>,
    session: Weak<Session>,
    server: SessionAddress,
    quality: Option<Quality>,
) {
    let mut pause = FIRST_PAUSE;
    loop {
        // Jitter, so that the connections which one cut has ended do not all try together.
        tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
        if !session.upgrade().is_some_and(|session| session.is_open()) {
            return;
        }
        // The handshake must not keep the sessions alive.
        let endpoint = sessions.upgrade().map(|sessions| Arc::clone(&sessions.endpoint));
        let Some(endpoint) = endpoint else { return };
        let address = server.address.to_string();
        let trail = &mut Trail::default();
        let established =
            handshake::connect(&endpoint, &address, &[server.address], Aim::Best, trail).await;
        let Ok(established) = established else { continue };
        let Some(sessions) = sessions.upgrade() else { return };
        if established.quality > quality {
            put_to_use(&sessions, server, established, Some(&session));
            return;
        }
        let may_improve = established.may_improve;
        // Starting the session lets it say goodbye.
        drop(start_session(&sessions, established));
        if !may_improve {
            return;
        }
    }
}
