//! One call on its way through a handler. It runs on its connection's runtime, so it is never
//! dropped unanswered while the connection lives.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Span;

use super::context::ConnectionFacts;
use super::observer::Observer;
use super::request::{Answering, HandlerAnswer, reply_not_sent};
use crate::codec::{Payload, Sources};
use crate::machine::{CallId, Serving};
use crate::transport::{self, SharedConnection, now};
use crate::{Error, ErrorKind};

/// What the handlers of one connection share. The connection counts towards the server's
/// limit until the last of them ends, so reconnecting cannot pile up handlers.
pub(super) struct ServedConnection {
    pub shared: Arc<SharedConnection<Serving>>,
    pub facts: Arc<ConnectionFacts>,
    pub observer: Observer,
    pub _permit: OwnedSemaphorePermit,
    pub _running: TaskTrackerToken,
}

pub(super) struct RunningCall {
    pub id: CallId,
    pub method: &'static str,
    pub arrived: Instant,
    pub timeout_ms: u32,
    pub span: Span,
    pub has_started: bool,
    pub answering: Answering,
}

impl RunningCall {
    /// Polls the handler once. If that answers the call, the caller must see to it that the answer
    /// is sent. Otherwise the call goes on in a task of its own.
    #[inline]
    pub fn start(mut self, connection: &Arc<ServedConnection>, now: Instant) -> Poll<()> {
        // Nothing need wake it, since a new task is polled at once.
        let polled = self.poll(connection, &mut Context::from_waker(Waker::noop()), || now);
        if polled.is_pending() {
            self.spawn(Arc::clone(connection));
        }
        polled
    }

    fn spawn(mut self, connection: Arc<ServedConnection>) {
        tokio::spawn(poll_fn(move |context| {
            ready!(self.poll(&connection, context, now));
            // The answer is in the outbox. This has it sent.
            connection.shared.update(|_| ());
            Poll::Ready(())
        }));
    }

    #[inline]
    fn poll(
        &mut self,
        connection: &ServedConnection,
        context: &mut Context<'_>,
        now: impl FnOnce() -> Instant,
    ) -> Poll<()> {
        if !self.has_started {
            let waker = context.waker();
            let is_wanted = ready!(
                connection.shared.with_machine(|machine| machine.poll_start(self.id, waker))
            );
            self.has_started = true;
            if !is_wanted || self.is_late(now()) {
                self.answer(connection, Err(too_late()), false);
                return Poll::Ready(());
            }
        }
        let entered = self.span.enter();
        let poll = AssertUnwindSafe(|| self.answering.0.as_mut().poll(context));
        let HandlerAnswer { reply, sources, is_service_error } = match catch_unwind(poll) {
            Ok(answer) => ready!(answer),
            Err(_) => panicked(self.method).into(),
        };
        drop(entered);
        if sources.is_empty() {
            self.answer(connection, reply, is_service_error);
        } else {
            self.answer_with_streams(connection, reply, sources, is_service_error);
        }
        Poll::Ready(())
    }

    #[inline]
    fn is_late(&self, now: Instant) -> bool {
        // An inline call starts as it arrives, and needs no arithmetic.
        if now == self.arrived {
            return self.timeout_ms == 0;
        }
        now >= self.arrived + Duration::from_millis(self.timeout_ms.into())
    }

    #[inline]
    fn answer(
        &self,
        connection: &ServedConnection,
        reply: Result<Payload, Error>,
        is_service_error: bool,
    ) {
        connection.observer.call_ended(
            self.method,
            self.arrived,
            is_service_error || reply.is_err(),
        );
        connection.shared.with_machine(|machine| machine.answer(self.id, reply));
    }

    #[cold]
    fn answer_with_streams(
        &self,
        connection: &ServedConnection,
        reply: Result<Payload, Error>,
        sources: Sources,
        is_service_error: bool,
    ) {
        let shared = &connection.shared;
        let reply = reply.and_then(|payload| {
            let opened =
                shared.with_machine(|machine| machine.open_reply_streams(self.id, payload.streams));
            opened.map(|()| payload).map_err(reply_not_sent)
        });
        let has_streams = reply.is_ok();
        self.answer(connection, reply, is_service_error);
        if has_streams {
            self.span.in_scope(|| transport::start_sources(shared, self.id, sources));
        }
    }
}

#[cold]
fn too_late() -> Error {
    Error::new(ErrorKind::DeadlineExceeded, "its deadline passed before the server could start it")
}

#[cold]
fn panicked(method: &str) -> Error {
    tracing::error!("the handler of {method} panicked");
    Error::new(ErrorKind::HandlerPanicked, "its handler panicked; the server's log says why")
        .with_may_have_run(true)
}
