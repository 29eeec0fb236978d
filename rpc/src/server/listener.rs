//! Accepts sockets, and gives each a task that runs its handshake and then its calls.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::server_core::ServerCore;
use super::session;
use super::visitor::{OtherProtocol, Place, Visitor};
use crate::handshake::{self, Accepted, Established, HandshakeStart};
use crate::machine::{LINGER, at_limit};
use crate::sockets::{Listener, Socket};
use crate::transport::{now, spawn_in};
use crate::{Error, ErrorKind};

/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The accept loop warns at most this often, so that a flood does not become a flood of logs.
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// How long a new connection waits for a permit for its handshake. A burst, as after a pause of the
/// server, passes within this.
const BURST_TIME: Duration = Duration::from_millis(250);

/// One permit for each handshake that may run at once.
struct HandshakePermits {
    semaphore: Arc<Semaphore>,
    /// Whether a wait has been in vain, with no permit to be had since.
    is_flooded: bool,
}

impl HandshakePermits {
    /// In a flood it does not wait, so that refusals keep up with arrivals.
    async fn take(&mut self) -> Option<OwnedSemaphorePermit> {
        let permits = Arc::clone(&self.semaphore);
        let permit = if self.is_flooded {
            permits.try_acquire_owned().ok()
        } else {
            timeout(BURST_TIME, permits.acquire_owned()).await.ok().and_then(Result::ok)
        };
        self.is_flooded = permit.is_none();
        permit
    }
}

pub(super) async fn run(server: Arc<ServerCore>, mut listener: Box<dyn Listener>) {
    let limit = server.endpoint.limits().pending_handshakes;
    let mut permits =
        HandshakePermits { semaphore: Arc::new(Semaphore::new(limit)), is_flooded: false };
    let mut last_warning: Option<Instant> = None;
    let mut warn = |text: std::fmt::Arguments<'_>| {
        if last_warning.is_none_or(|when| when.elapsed() >= WARNING_INTERVAL) {
            last_warning = Some(Instant::now());
            tracing::warn!("{text}");
        }
    };
    while let Some(accepted) =
        server.stopping.run_until_cancelled(poll_fn(|task| listener.poll_accept(task))).await
    {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn(format_args!("cannot accept connections: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        if let Some(permit) = permits.take().await {
            let span = tracing::debug_span!(parent: None, "connection", client = %peer);
            let task = serve(Arc::clone(&server), stream, peer, permit);
            spawn_in(&span, server.tasks.track_future(task));
        } else {
            let cause = at_limit("pending-handshakes", limit);
            warn(format_args!("refused a connection from {peer}: {cause}"));
            handshake::turn_away(stream, &cause);
        }
    }
}

async fn serve(
    server: Arc<ServerCore>,
    mut stream: Box<dyn Socket>,
    peer: SocketAddr,
    permit: OwnedSemaphorePermit,
) {
    let mut start = HandshakeStart { began: tokio::time::Instant::now(), first_byte: None };
    if let Some(other) = &server.other_protocol {
        // If no byte comes, the handshake finds that too, and says so.
        let first = timeout(server.endpoint.limits().handshake_time, stream.read_u8());
        let Some(first) = server.stopping.run_until_cancelled(first).await else { return };
        start.first_byte = first.ok().and_then(Result::ok);
        if let Some(first_byte) = start.first_byte.filter(|byte| other.first_bytes.contains(byte)) {
            let visitor = Visitor {
                socket: stream,
                first_byte,
                peer,
                began: start.began.into_std(),
                place: Place { _permit: permit, connections: server.connections.clone() },
                stopping: server.stopping.clone(),
            };
            receive_visitor(&server, other, visitor).await;
            return;
        }
    }
    shake_hands_and_serve(server, stream, start, peer, permit).await;
}

/// Waits until `delay` after the server has begun to stop.
async fn after_stopping(server: &ServerCore, delay: Duration) {
    server.stopping.cancelled().await;
    tokio::time::sleep(delay).await;
}

async fn receive_visitor(server: &ServerCore, other: &OtherProtocol, visitor: Visitor) {
    if visitor.socket.prepare().is_err() {
        return;
    }
    let cut_off = after_stopping(server, server.grace);
    tokio::select! {
        () = (other.serve)(visitor) => {}
        () = cut_off => {}
    }
}

async fn shake_hands_and_serve(
    server: Arc<ServerCore>,
    stream: Box<dyn Socket>,
    start: HandshakeStart,
    peer: SocketAddr,
    permit: OwnedSemaphorePermit,
) {
    let accounts = server.accounts.as_ref();
    let admit = || server.connections.admit();
    // Boxed, so that an open connection does not keep the handshake's large state.
    let handshake = Box::pin(handshake::accept(&server.endpoint, stream, start, accounts, admit));
    // A client may count as connected a moment before this end does, and deserves a goodbye.
    let cut_off = after_stopping(&server, LINGER);
    let outcome = tokio::select! {
        outcome = handshake => Some(outcome),
        () = cut_off => None,
    };
    drop(permit);
    match outcome {
        Some(Ok(accepted)) => session::serve(server, accepted).await,
        // Health checks and port scans connect and leave.
        Some(Err(cause)) if cause.kind() == ErrorKind::ConnectionLost => {
            tracing::debug!("{peer} did not connect: {cause}")
        }
        Some(Err(cause)) => {
            if cause.kind() == ErrorKind::AuthenticationFailed
                && let Some(observe) = &server.stranger_observer
            {
                observe(peer, &cause);
            }
            tracing::warn!("{peer} could not connect: {cause}");
        }
        None => {}
    }
}

/// Serves one end of a pipe, and returns the other.
pub(crate) fn accept_in_memory(server: &Weak<ServerCore>) -> Result<Established, Error> {
    let Some(server) = server.upgrade().filter(|server| !server.stopping.is_cancelled()) else {
        return Err(Error::new(ErrorKind::Unreachable, "the server has stopped"));
    };
    let admission = server.connections.admit()?;
    let [clients_end, established] = handshake::in_memory(server.endpoint.limits());
    let accepted = Accepted { established, account: None, admission, began: now() };
    server.tasks.spawn(session::serve(Arc::clone(&server), accepted));
    Ok(clients_end)
}

#[tokio::test(start_paused = true)]
async fn a_burst_waits_for_its_turns_and_a_flood_is_refused_at_once() {
    let mut permits =
        HandshakePermits { semaphore: Arc::new(Semaphore::new(1)), is_flooded: false };
    let first = permits.take().await;
    let (second, ()) = tokio::join!(permits.take(), async {
        tokio::time::sleep(BURST_TIME / 2).await;
        drop(first);
    });
    assert!(second.is_some());

    let start = tokio::time::Instant::now();
    for _ in 0..10 {
        assert!(permits.take().await.is_none());
    }
    assert_eq!(start.elapsed(), BURST_TIME);
}
