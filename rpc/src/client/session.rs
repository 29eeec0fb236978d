//! The callers' side of one established connection.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tracing::Span;

use crate::Endpoint;
use crate::codec::{Payload, ReaderSlot, Sources};
use crate::handshake::Established;
use crate::machine::{CallId, Calling, Ending, Machine, Quota, Request, Unanswered};
use crate::stats::Monitor;
use crate::transport::{self, Driver, Shared, now};

pub(super) struct Session(Arc<Shared<Calling>>);

impl Session {
    /// Starts the connection's task. It ends after the session is dropped and its streams are over.
    pub fn start(endpoint: &Endpoint, established: Established) -> Arc<Self> {
        let server = established.info.peer_addr;
        tracing::debug!("connected to {server}: {}", established.info.path);
        let limit = endpoint.limits().buffered_bytes;
        let quotas = (Quota::new(limit), Quota::new(limit));
        let (shared, registration) = endpoint.0.open(established, quotas, Machine::client);
        let mut driver = Driver::new(Arc::clone(&shared), ());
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

    /// Makes a call at `now`. It takes the `sources` once the request has room to be sent.
    #[inline]
    pub fn call<'a>(
        &'a self,
        request: Request,
        sources: &'a mut Sources,
        now: Instant,
        timeout: Duration,
    ) -> Call<'a> {
        Call { shared: &self.0, request: Some(request), sources, now, timeout, id: None }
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

/// One call. Dropping it before its end cancels it.
pub(super) struct Call<'a> {
    shared: &'a Arc<Shared<Calling>>,
    /// Until the first poll.
    request: Option<Request>,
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
        let Self { shared, request, sources, now, timeout, id: own_id } = self.get_mut();
        let waker = context.waker();
        if let Some(request) = request.take() {
            let id = shared.update(|machine| machine.start_call(request, *now, *timeout, waker))?;
            *own_id = Some(id);
            if sources.is_empty() {
                return Poll::Pending;
            }
        }
        let Some(id) = *own_id else { return Poll::Pending };
        if !sources.is_empty() && ready!(shared.ask(|machine| machine.poll_sent(id, waker))) {
            transport::start_sources(shared, id, std::mem::take(sources));
        }
        let reply = ready!(shared.ask(|machine| machine.poll_reply(id, waker)));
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
fn abandon(shared: &Shared<Calling>, id: CallId) {
    let now = now();
    shared.update(|machine| machine.abandon(id, now));
}
