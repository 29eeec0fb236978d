//! The callers' side of one established connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;
use tracing::Span;

use super::dialer::Dialer;
use crate::codec::{Payload, ReaderSlot, Sources};
use crate::handshake::Established;
use crate::machine::{CallId, Calling, Ending, Machine, Quota, Request, Unanswered};
use crate::stats::Monitor;
use crate::transport::{self, Driver, Duties, SharedConnection, now};

pub(super) struct Session(Arc<SharedConnection<Calling>>);

impl Session {
    /// Starts the connection's task. It ends after the session is dropped and its streams are over.
    pub fn start(dialer: &Arc<Dialer>, established: Established) -> Arc<Self> {
        let endpoint = &dialer.endpoint;
        let server = established.info.peer_addr;
        tracing::debug!("connected to {server}: {}", established.info.path);
        let limit = endpoint.limits().buffered_bytes;
        let quotas = (Quota::new(limit), Quota::new(limit));
        let (shared, registration) = endpoint.0.open(established, quotas, Machine::client);
        let notice =
            Notice { dialer: Some(Arc::downgrade(dialer)), monitor: Arc::clone(&shared.monitor) };
        let mut driver = Driver::new(Arc::clone(&shared), notice);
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
        Arc::new(Self(shared))
    }

    pub fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.0.monitor.counters.is_draining()
    }

    pub fn calls_in_flight(&self) -> usize {
        self.0.with_machine(|machine| machine.calls_in_flight())
    }

    /// Makes a call at `now`. It takes the `sources` once the request has room to be sent.
    #[inline]
    pub fn call<'a>(
        &'a self,
        request: Request,
        sources: &'a mut Sources,
        now: Instant,
        timeout: Duration,
    ) -> Call<'a> {
        let is_one_way = request.is_one_way;
        Call {
            shared: &self.0,
            request: Some(request),
            is_one_way,
            sources,
            now,
            timeout,
            id: None,
        }
    }

    /// Waits, in a task of `tasks`, for the server to end a one-way call that has been sent.
    pub fn see_to_its_end(self: Arc<Self>, id: CallId, method: &'static str, tasks: &TaskTracker) {
        let runtime = self.0.runtime.clone();
        let task = async move {
            let reply =
                poll_fn(|task| self.0.with_machine(|machine| machine.poll_reply(id, task.waker())));
            let cause = match reply.await {
                // A server with another idea of the method may have opened streams.
                Ok(reply) => return drop(self.readers(id, method, reply.streams)),
                Err(Unanswered::Failed(error)) => error.to_string(),
                Err(_) => "its deadline passed".to_owned(),
            };
            let server = self.monitor().info.peer_addr;
            tracing::warn!("the one-way call of {method} at {server} failed: {cause}");
        };
        tasks.spawn_on(task, &runtime);
    }

    /// The readers of the `count` streams of a call's reply.
    #[inline]
    pub fn readers(&self, id: CallId, method: &'static str, count: u8) -> Vec<ReaderSlot> {
        transport::readers(&self.0, id, method, count)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.update(Machine::release);
    }
}

/// Tells the dialer once the session takes no more calls: at the server's goodbye, or at the end.
struct Notice {
    /// `None` once it has been told.
    dialer: Option<Weak<Dialer>>,
    monitor: Arc<Monitor>,
}

impl Notice {
    #[cold]
    fn give(&mut self) {
        if let Some(dialer) = self.dialer.take().and_then(|dialer| dialer.upgrade()) {
            dialer.lose(|session| !session.is_open());
        }
    }
}

impl Duties for Notice {
    #[inline]
    fn after_input(&mut self, _: Instant) -> bool {
        if self.monitor.counters.is_draining() {
            self.give();
        }
        false
    }
}

/// A driver closes its machine before it drops this.
impl Drop for Notice {
    fn drop(&mut self) {
        self.give();
    }
}

/// One call. Dropping it before its end cancels it. A one-way call ends, with an empty reply, once
/// it has room to be sent; the machine still has it then.
pub(super) struct Call<'a> {
    shared: &'a Arc<SharedConnection<Calling>>,
    /// Until the first poll.
    request: Option<Request>,
    is_one_way: bool,
    sources: &'a mut Sources,
    now: Instant,
    timeout: Duration,
    /// While the machine has the call.
    id: Option<CallId>,
}

impl Future for Call<'_> {
    type Output = Result<(CallId, Payload), Unanswered>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, request, is_one_way, sources, now, timeout, id: own_id } =
            self.get_mut();
        let waker = context.waker();
        if let Some(request) = request.take() {
            let id = shared.update(|machine| machine.start_call(request, *now, *timeout, waker))?;
            *own_id = Some(id);
            if sources.is_empty() && !*is_one_way {
                return Poll::Pending;
            }
        }
        let Some(id) = *own_id else { return Poll::Pending };
        let waits_for_room = !sources.is_empty() || *is_one_way;
        if waits_for_room && ready!(shared.with_machine(|machine| machine.poll_sent(id, waker))) {
            transport::start_sources(shared, id, std::mem::take(sources));
            if *is_one_way {
                *own_id = None;
                return Poll::Ready(Ok((id, Payload::default())));
            }
        }
        let reply = ready!(shared.with_machine(|machine| machine.poll_reply(id, waker)));
        *own_id = None;
        Poll::Ready(reply.map(|payload| (id, payload)))
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            abandon(self.shared, id);
        }
    }
}

#[cold]
fn abandon(shared: &SharedConnection<Calling>, id: CallId) {
    let now = now();
    shared.update(|machine| machine.abandon(id, now));
}
