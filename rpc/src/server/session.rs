//! The task of one connection at a server: it starts the handlers, and drains at shutdown.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::context::Circumstances;
use super::request::Request;
use super::routes::Routes;
use super::runners::Runners;
use super::running::{Peer, Running};
use super::{Context, State};
use crate::Account;
use crate::codec::Payload;
use crate::handshake::Accepted;
use crate::machine::{Arrival, Ending, Event, Machine};
use crate::metadata::Metadata;
use crate::transport::{self, Driver, Duties, now};

/// Serves a connection until it ends. Its admission is its place under the limit of connections.
pub(super) async fn serve(state: Arc<State>, accepted: Accepted<OwnedSemaphorePermit>) {
    let Accepted { established, account, admission: slot, began } = accepted;
    let client = established.info.peer_addr;
    tracing::debug!("{client} connected: {}", established.info.path);
    let quotas = (Arc::clone(&state.incoming), Arc::clone(&state.outgoing));
    let (shared, _registration) = state.endpoint.0.open(established, quotas, |terms, now| {
        let max_streams = state.endpoint.limits().streams;
        Machine::server(Arc::clone(&state.routes.methods), max_streams, terms, now)
    });
    let peer = Arc::new(Peer {
        shared: Arc::clone(&shared),
        circumstances: Arc::new(Circumstances {
            monitor: Arc::clone(&shared.monitor),
            stopping: state.stopping.child_token(),
            client_name: account.as_ref().map(|account| Arc::clone(&account.name)),
            connected_at: began,
        }),
        observer: state.observer.clone(),
        _slot: slot,
        _running: state.handlers.token(),
    });
    let dispatcher = Dispatcher {
        runners: Runners::new(Arc::clone(&peer)),
        peer,
        routes: state.routes.share(),
        events: Vec::new(),
        for_runners: VecDeque::new(),
        stopping: Some(Box::pin(state.stopping.clone().cancelled_owned())),
        grace: state.grace,
    };
    let mut driver = Driver::new(Arc::clone(&shared), dispatcher);

    let ending = match account {
        Some(account) => unless_ended(account, driver.run()).await,
        None => driver.run().await,
    };
    match (&ending, shared.with_machine(|machine| machine.calls_in_flight())) {
        (Ending::Failed(cause), _) => tracing::warn!("lost the connection from {client}: {cause}"),
        (Ending::Vanished, calls @ 1..) => {
            tracing::info!("{client} left with {calls} calls in flight: {}", ending.error())
        }
        _ => tracing::debug!("the connection from {client} is closed"),
    }
    driver.close(&ending).await;
}

/// The account comes first, so that no call is taken after its end.
async fn unless_ended(mut account: Account, connection: impl Future<Output = Ending>) -> Ending {
    let mut connection = pin!(connection);
    poll_fn(|context| match account.poll_end(context) {
        task::Poll::Ready(cause) => task::Poll::Ready(Ending::Failed(cause)),
        task::Poll::Pending => connection.as_mut().poll(context),
    })
    .await
}

struct Dispatcher {
    peer: Arc<Peer>,
    routes: Routes,
    runners: Arc<Runners>,
    /// These two are empty between turns, and kept for their memory.
    events: Vec<Event>,
    for_runners: VecDeque<Running>,
    /// `None` once the server has begun to stop.
    stopping: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    grace: Duration,
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.runners.close();
    }
}

impl Duties for Dispatcher {
    #[inline]
    fn after_input(&mut self, now: Instant) -> bool {
        let Self { peer, routes, runners, events, for_runners, .. } = self;
        peer.shared.with_machine(|machine| machine.take_events(events));
        let mut has_answered = false;
        for event in events.drain(..) {
            match event {
                Event::Arrived(arrival, payload) => {
                    let is_inline = routes.methods.get(arrival.method).is_inline;
                    let call = prepare(peer, routes, arrival, payload);
                    if is_inline {
                        has_answered |= call.start(peer, now).is_ready();
                    } else {
                        for_runners.push_back(call);
                    }
                }
                Event::Refused(method) => {
                    // A peer cannot make up names to count calls under.
                    let name = method.map_or("unknown", |method| routes.methods.get(method).name);
                    peer.observer.call_ended(name, now, true);
                }
            }
        }
        if !for_runners.is_empty() {
            runners.add(for_runners);
        }
        has_answered
    }

    fn watch(&mut self, context: &mut task::Context<'_>) {
        if self.stopping.take_if(|stopping| stopping.as_mut().poll(context).is_ready()).is_some() {
            self.peer.shared.with_machine(|machine| machine.begin_draining(now(), self.grace));
        }
    }
}

#[inline]
fn prepare(peer: &Peer, routes: &Routes, arrival: Arrival, mut payload: Payload) -> Running {
    let Arrival { id, method: number, time: arrived, timeout_ms, metadata_length, cancellation } =
        arrival;
    let method = routes.methods.get(number);
    let shared = &peer.shared;
    let arguments_length = payload.body.len() - usize::from(metadata_length);
    let context = cancellation.map(|cancellation| {
        Box::new(Context {
            circumstances: Arc::clone(&peer.circumstances),
            deadline: arrived + Duration::from_millis(timeout_ms.into()),
            cancellation,
            metadata: Metadata::from_wire(&payload.body[arguments_length..]),
            extensions: Vec::new(),
        })
    });
    payload.body.truncate(arguments_length);
    let request = Request {
        readers: transport::readers(shared, id, method.name, payload.streams),
        payload,
        context,
        message_size: shared.monitor.info.message_size,
        nesting: shared.nesting,
    };
    Running {
        id,
        method: method.name,
        arrived,
        timeout_ms,
        span: tracing::debug_span!("call", method = method.name, id = id.0),
        has_started: false,
        answering: routes.dispatch(number, request),
    }
}
