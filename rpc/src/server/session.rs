//! The task of one connection at a server: it starts the handlers, and drains at shutdown.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Waker};
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::request::Request;
use super::routes::Routes;
use super::running::{Peer, Running, Stage};
use super::{Context, State};
use crate::codec::Payload;
use crate::handshake::Established;
use crate::machine::{Arrival, Ending, Event, Machine, Serving};
use crate::transport::{self, Driver, Duties, now};

/// Serves a connection until it ends. `slot` is its place under the limit of connections.
pub(super) async fn serve(state: Arc<State>, established: Established, slot: OwnedSemaphorePermit) {
    let client = established.info.peer_addr;
    tracing::debug!("{client} connected: {}", established.info.path);
    let quotas = (Arc::clone(&state.incoming), Arc::clone(&state.outgoing));
    let (shared, _registration) = state.endpoint.0.open(established, quotas, |terms, now| {
        let max_streams = state.endpoint.limits().streams;
        Machine::server(Arc::clone(&state.routes.methods), max_streams, terms, now)
    });
    let peer = Peer {
        shared: Arc::clone(&shared),
        observer: state.observer.clone(),
        _slot: slot,
        _running: state.handlers.token(),
    };
    let dispatcher = Dispatcher {
        peer: Arc::new(peer),
        routes: state.routes.share(),
        events: Vec::new(),
        stopping: Some(Box::pin(state.stopping.clone().cancelled_owned())),
        grace: state.grace,
    };
    let mut driver = Driver::new(Arc::clone(&shared), dispatcher);

    let ending = driver.run().await;
    match (&ending, shared.ask(|machine| machine.calls_in_flight())) {
        (Ending::Failed(cause), _) => tracing::warn!("lost the connection from {client}: {cause}"),
        (Ending::Vanished, calls @ 1..) => {
            tracing::info!("{client} left with {calls} calls in flight: {}", ending.error())
        }
        _ => tracing::debug!("the connection from {client} is closed"),
    }
    driver.close(&ending).await;
}

struct Dispatcher {
    peer: Arc<Peer>,
    routes: Routes,
    events: Vec<Event>,
    /// `None` once the server has begun to stop.
    stopping: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    grace: Duration,
}

impl Duties<Serving> for Dispatcher {
    #[inline]
    fn collect(&mut self, machine: &mut Machine<Serving>) {
        machine.take_events(&mut self.events);
    }

    #[inline]
    fn perform(&mut self, now: Instant) {
        let Self { peer, routes, events, .. } = self;
        for event in events.drain(..) {
            match event {
                Event::Arrived(arrival, payload) => start(peer, routes, arrival, payload),
                Event::Refused(method) => {
                    // A peer cannot make up names to count calls under.
                    let name = method.map_or("unknown", |method| routes.methods.get(method).name);
                    peer.observer.call_ended(name, now, true);
                }
            }
        }
    }

    fn watch(&mut self, context: &mut task::Context<'_>) {
        if self.stopping.take_if(|stopping| stopping.as_mut().poll(context).is_ready()).is_some() {
            self.peer.shared.ask(|machine| machine.begin_draining(now(), self.grace));
        }
    }
}

/// Gives the call a task. An inline method is polled here first, and gets one only if it waits.
#[inline]
fn start(peer: &Arc<Peer>, routes: &Routes, arrival: Arrival, payload: Payload) {
    let Arrival { id, method: number, time: arrived, timeout_ms, context } = arrival;
    let method = routes.methods.get(number);
    let shared = &peer.shared;
    let context = context.map(|(cancellation, metadata)| {
        let deadline = arrived + Duration::from_millis(timeout_ms.into());
        Box::new(Context { monitor: Arc::clone(&shared.monitor), deadline, cancellation, metadata })
    });
    let request = Request {
        readers: transport::readers(shared, id, method.name, payload.streams),
        payload,
        context,
        message_size: shared.monitor.info.message_size,
        nesting: shared.nesting,
    };
    let mut running = Running {
        peer: Arc::clone(peer),
        id,
        method: method.name,
        arrived,
        timeout_ms,
        span: tracing::debug_span!("call", method = method.name, id = id.0),
        stage: if method.is_inline { Stage::Fresh } else { Stage::Queued },
        answering: routes.dispatch(number, request),
    };
    // Nothing need wake it, since a new task is polled at once.
    let nobody = &mut task::Context::from_waker(Waker::noop());
    if !method.is_inline || Pin::new(&mut running).poll(nobody).is_pending() {
        tokio::spawn(running);
    }
}
