//! Accepts sockets, and gives each a task that runs its handshake and then its calls.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::visitor::{OtherProtocol, Place, Visitor};
use super::{State, session};
use crate::handshake::Opening;
use crate::machine::{LINGER, at_limit};
use crate::network::{Listener, Socket};
use crate::transport::spawn_in;
use crate::{ErrorKind, handshake};

/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The accept loop warns at most this often, so that a flood does not become a flood of logs.
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// How long a new connection waits for its handshake's turn. A burst, as after a pause of the server,
/// passes within this.
const BURST_TIME: Duration = Duration::from_millis(250);

/// The right to run a handshake.
struct Turns {
    permits: Arc<Semaphore>,
    /// Whether a wait has been in vain, with no turn to be had since.
    is_flooded: bool,
}

impl Turns {
    /// In a flood it does not wait, so that refusals keep up with arrivals.
    async fn take(&mut self) -> Option<OwnedSemaphorePermit> {
        let permits = Arc::clone(&self.permits);
        let turn = if self.is_flooded {
            permits.try_acquire_owned().ok()
        } else {
            timeout(BURST_TIME, permits.acquire_owned()).await.ok().and_then(Result::ok)
        };
        self.is_flooded = turn.is_none();
        turn
    }
}

pub(super) async fn run(state: Arc<State>, mut listener: Box<dyn Listener>) {
    let limit = state.endpoint.limits().pending_handshakes;
    let mut turns = Turns { permits: Arc::new(Semaphore::new(limit)), is_flooded: false };
    let mut last_warning: Option<Instant> = None;
    let mut warn = |text: std::fmt::Arguments<'_>| {
        if last_warning.is_none_or(|when| when.elapsed() >= WARNING_INTERVAL) {
            last_warning = Some(Instant::now());
            tracing::warn!("{text}");
        }
    };
    while let Some(accepted) =
        state.stopping.run_until_cancelled(poll_fn(|task| listener.poll_accept(task))).await
    {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn(format_args!("cannot accept connections: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        if let Some(turn) = turns.take().await {
            let span = tracing::debug_span!(parent: None, "connection", client = %peer);
            let task = serve(Arc::clone(&state), stream, peer, turn);
            spawn_in(&span, state.tasks.track_future(task));
        } else {
            let cause = at_limit("pending-handshakes", limit);
            warn(format_args!("refused a connection from {peer}: {cause}"));
            handshake::turn_away(stream, &cause);
        }
    }
}

async fn serve(
    state: Arc<State>,
    mut stream: Box<dyn Socket>,
    peer: SocketAddr,
    turn: OwnedSemaphorePermit,
) {
    let mut opening = Opening { began: tokio::time::Instant::now(), first_byte: None };
    if let Some(other) = &state.other_protocol {
        // If none comes, the handshake finds that too, and says so.
        let first = timeout(state.endpoint.limits().handshake_time, stream.read_u8());
        let Some(first) = state.stopping.run_until_cancelled(first).await else { return };
        opening.first_byte = first.ok().and_then(Result::ok);
        if let Some(first_byte) = opening.first_byte.filter(|byte| other.first_bytes.contains(byte))
        {
            let visitor = Visitor {
                socket: stream,
                first_byte,
                peer,
                began: opening.began.into_std(),
                place: Place { _permit: turn, connections: state.connections.clone() },
                stopping: state.stopping.clone(),
            };
            return receive_visitor(&state, other, visitor).await;
        }
    }
    shake_hands_and_serve(state, stream, opening, peer, turn).await;
}

async fn receive_visitor(state: &State, other: &OtherProtocol, visitor: Visitor) {
    if visitor.socket.prepare().is_err() {
        return;
    }
    let cut_off = async {
        state.stopping.cancelled().await;
        tokio::time::sleep(state.grace).await;
    };
    tokio::select! {
        () = (other.serve)(visitor) => {}
        () = cut_off => {}
    }
}

async fn shake_hands_and_serve(
    state: Arc<State>,
    stream: Box<dyn Socket>,
    opening: Opening,
    peer: SocketAddr,
    turn: OwnedSemaphorePermit,
) {
    let accounts = state.accounts.as_ref();
    let admit = || state.connections.admit();
    // Boxed, so that an open connection does not keep the handshake's large state.
    let handshake =
        Box::pin(handshake::accept(&state.endpoint.0, stream, opening, accounts, admit));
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
        Some(Ok(accepted)) => session::serve(state, accepted).await,
        // Health checks and port scans connect and leave.
        Some(Err(cause)) if cause.kind() == ErrorKind::ConnectionLost => {
            tracing::debug!("{peer} did not connect: {cause}")
        }
        Some(Err(cause)) => {
            if cause.kind() == ErrorKind::AuthenticationFailed
                && let Some(observe) = &state.stranger_observer
            {
                observe(peer, &cause);
            }
            tracing::warn!("{peer} could not connect: {cause}");
        }
        None => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_waits_for_its_turns_and_a_flood_is_refused_at_once() {
    let mut turns = Turns { permits: Arc::new(Semaphore::new(1)), is_flooded: false };
    let first = turns.take().await;
    let (second, ()) = tokio::join!(turns.take(), async {
        tokio::time::sleep(BURST_TIME / 2).await;
        drop(first);
    });
    assert!(second.is_some());

    let start = tokio::time::Instant::now();
    for _ in 0..10 {
        assert!(turns.take().await.is_none());
    }
    assert_eq!(start.elapsed(), BURST_TIME);
}
