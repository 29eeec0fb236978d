//! The callers' side of one established connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use crate::codec::{Payload, ReaderSlot, Sources};
use crate::machine::{CallId, Calling, EncodedRequest, Machine, Unanswered};
use crate::stats::Monitor;
use crate::transport::{self, SharedConnection, now};

pub(super) struct Session(Arc<SharedConnection<Calling>>);

impl Session {
    pub fn new(shared: Arc<SharedConnection<Calling>>) -> Arc<Self> {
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
        request: EncodedRequest,
        sources: &'a mut Sources,
        now: Instant,
        timeout: Duration,
    ) -> PendingCall<'a> {
        let is_one_way = request.is_one_way;
        PendingCall {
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
                Ok(reply) => {
                    drop(self.readers(id, method, reply.streams));
                    return;
                }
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

/// One call. Dropping it before its end cancels it. A one-way call ends, with an empty reply, once
/// it has room to be sent; the machine still has it then.
pub(super) struct PendingCall<'a> {
    shared: &'a Arc<SharedConnection<Calling>>,
    /// Until the first poll.
    request: Option<EncodedRequest>,
    is_one_way: bool,
    sources: &'a mut Sources,
    now: Instant,
    timeout: Duration,
    /// While the machine has the call.
    id: Option<CallId>,
}

impl Future for PendingCall<'_> {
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

impl Drop for PendingCall<'_> {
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
