//! Accepts sockets, and gives each a task that runs its handshake and then its calls.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::session::{LINGER, Session};
use super::{State, at_limit, shutting_down};
use crate::ErrorKind;
use crate::handshake::{self, Established};
use crate::transport::{Driver, Ending};

/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The accept loop warns at most this often, so that a flood does not become a flood of logs.
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn run(state: Arc<State>, listener: TcpListener) {
    let limit = state.endpoint.limits().pending_handshakes;
    let handshakes = Arc::new(Semaphore::new(limit));
    let mut last_warning: Option<Instant> = None;
    let mut warn = |text: std::fmt::Arguments<'_>| {
        if last_warning.is_none_or(|when| when.elapsed() >= WARNING_INTERVAL) {
            last_warning = Some(Instant::now());
            tracing::warn!("{text}");
        }
    };
    while let Some(accepted) = state.stopping.run_until_cancelled(listener.accept()).await {
        match (accepted, Arc::clone(&handshakes).try_acquire_owned()) {
            (Ok((stream, peer)), Ok(turn)) => {
                let span = tracing::debug_span!(parent: None, "connection", client = %peer);
                state.tasks.spawn(serve(Arc::clone(&state), stream, peer, turn).instrument(span));
            }
            (Ok((stream, peer)), Err(_)) => {
                let cause = at_limit("pending-handshakes", limit);
                warn(format_args!("refused a connection from {peer}: {cause}"));
                handshake::turn_away(stream, &cause);
            }
            (Err(error), _) => {
                warn(format_args!("cannot accept connections: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve(state: Arc<State>, stream: TcpStream, peer: SocketAddr, turn: OwnedSemaphorePermit) {
    let admit = || {
        Arc::clone(&state.connections)
            .try_acquire_owned()
            .map_err(|_| at_limit("connections", state.endpoint.limits().connections))
    };
    // Boxed, so that an open connection does not keep the handshake's large state.
    let handshake = Box::pin(handshake::accept(&state.endpoint.0, stream, admit));
    // A client may count as connected a moment before this end does, and deserves a goodbye.
    let cut_off = async {
        state.stopping.cancelled().await;
        tokio::time::sleep(LINGER).await;
    };
    let outcome = tokio::select! {
        outcome = handshake => Some(outcome),
        () = cut_off => None,
    };
    drop(turn);
    match outcome {
        Some(Ok((established, slot))) => run_calls(&state, established, slot).await,
        // Health checks and port scans connect and leave.
        Some(Err(cause)) if cause.kind() == ErrorKind::ConnectionLost => {
            tracing::debug!("{peer} did not connect: {cause}")
        }
        Some(Err(cause)) => tracing::warn!("{peer} could not connect: {cause}"),
        None => {}
    }
}

async fn run_calls(state: &Arc<State>, established: Established, slot: OwnedSemaphorePermit) {
    let (monitor, _registration) = state.endpoint.0.register(&established);
    let Established { link, info, agreement } = established;
    tracing::debug!("{} connected: {}", info.peer_addr, info.path);
    let session = Session::new(Arc::clone(state), Arc::clone(&monitor), agreement, slot);
    let mut driver =
        Driver::new(link, session, monitor, agreement, state.endpoint.limits().peer_silence);

    let ending = match state.stopping.run_until_cancelled(driver.run()).await {
        Some(ending) => ending,
        None => {
            driver.parts().0.begin_draining();
            tokio::time::timeout(state.grace, driver.run())
                .await
                .unwrap_or_else(|_| Ending::Failed(shutting_down()))
        }
    };
    match (&ending, driver.parts().0.calls_in_flight()) {
        (Ending::Failed(cause), _) => {
            tracing::warn!("lost the connection from {}: {cause}", info.peer_addr)
        }
        (Ending::Vanished, calls @ 1..) => tracing::info!(
            "{} left with {calls} calls in flight: {}",
            info.peer_addr,
            ending.error()
        ),
        _ => tracing::debug!("the connection from {} is closed", info.peer_addr),
    }
    driver.close(&ending).await;
}
