//! The task of one connection at a server: it starts the handlers, and drains at shutdown.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::context::{ConnectionFacts, Context};
use super::request::Request;
use super::routes::Routes;
use super::runners::Runners;
use super::running::{RunningCall, ServedConnection};
use super::server_core::ServerCore;
use crate::Account;
use crate::codec::Payload;
use crate::handshake::Accepted;
use crate::machine::{Arrival, Ending, Event, Machine};
use crate::metadata::Metadata;
use crate::transport::{self, Driver, Duties, now};

/// Serves a connection until it ends. Its admission is its permit under the limit of connections.
pub(super) async fn serve(server: Arc<ServerCore>, accepted: Accepted<OwnedSemaphorePermit>) {
    let Accepted { established, account, admission, began } = accepted;
    let client = established.info.peer_addr;
    tracing::debug!("{client} connected: {}", established.info.path);
    let quotas = server.quotas.clone();
    let (shared, _registration) = established.open(&server.endpoint, quotas, |terms, now| {
        let max_streams = server.endpoint.limits().streams;
        Machine::server(Arc::clone(&server.routes.methods), max_streams, terms, now)
    });
    let connection = Arc::new(ServedConnection {
        shared: Arc::clone(&shared),
        facts: Arc::new(ConnectionFacts {
            monitor: Arc::clone(&shared.monitor),
            stopping: server.stopping.child_token(),
            client_name: account.as_ref().map(|account| Arc::clone(&account.name)),
            connected_at: began,
        }),
        observer: server.observer.clone(),
        _permit: admission,
        _running: server.handlers.token(),
    });
    let dispatcher = Dispatcher {
        runners: Runners::new(Arc::clone(&connection)),
        connection,
        routes: server.routes.share(),
        events: Vec::new(),
        for_runners: VecDeque::new(),
        stopping: Some(Box::pin(server.stopping.clone().cancelled_owned())),
        grace: server.grace,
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

/// Serves until the account ends. That is polled first, so that no call is taken after it.
async fn unless_ended(mut account: Account, serving: impl Future<Output = Ending>) -> Ending {
    let mut serving = pin!(serving);
    poll_fn(|context| match account.poll_end(context) {
        task::Poll::Ready(cause) => task::Poll::Ready(Ending::Failed(cause)),
        task::Poll::Pending => serving.as_mut().poll(context),
    })
    .await
}

/// The server's part in each turn of the driver: it starts a handler for each call that has
/// arrived.
struct Dispatcher {
    connection: Arc<ServedConnection>,
    routes: Routes,
    runners: Arc<Runners>,
    /// These two are empty between turns, and kept for their memory.
    events: Vec<Event>,
    for_runners: VecDeque<RunningCall>,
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
        let Self { connection, routes, runners, events, for_runners, .. } = self;
        debug_assert!(events.is_empty() && for_runners.is_empty(), "the last turn has left calls");
        connection.shared.with_machine(|machine| machine.take_events(events));
        let mut has_answered = false;
        for event in events.drain(..) {
            match event {
                Event::Arrived(arrival, payload) => {
                    let is_inline = routes.methods.get(arrival.method).is_inline;
                    let call = prepare(connection, routes, arrival, payload);
                    if is_inline {
                        has_answered |= call.start(connection, now).is_ready();
                    } else {
                        for_runners.push_back(call);
                    }
                }
                Event::Refused(method) => {
                    // A peer cannot make up names to count calls under.
                    let name = method.map_or("unknown", |method| routes.methods.get(method).name);
                    connection.observer.call_ended(name, now, true);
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
            self.connection
                .shared
                .with_machine(|machine| machine.begin_draining(now(), self.grace));
        }
    }
}

#[inline]
fn prepare(
    connection: &ServedConnection,
    routes: &Routes,
    arrival: Arrival,
    mut payload: Payload,
) -> RunningCall {
    let Arrival { id, method: number, time: arrived, timeout_ms, metadata_length, cancellation } =
        arrival;
    let method = routes.methods.get(number);
    let shared = &connection.shared;
    let arguments_length = payload.body.len() - usize::from(metadata_length);
    let context = cancellation.map(|cancellation| {
        Box::new(Context {
            facts: Arc::clone(&connection.facts),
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
    RunningCall {
        id,
        method: method.name,
        arrived,
        timeout_ms,
        span: tracing::debug_span!("call", method = method.name, id = id.0),
        has_started: false,
        answering: routes.dispatch(number, request),
    }
}
