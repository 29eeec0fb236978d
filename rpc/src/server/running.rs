//! One call on its way through a handler. It runs on its connection's runtime, so it is never
//! dropped unanswered while the connection lives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Span;

use super::observer::Observer;
use super::request::{Answer, Answering, reply_not_sent};
use crate::codec::Encoded;
use crate::machine::{CallId, Serving};
use crate::transport::{self, Shared, now};
use crate::{Error, ErrorKind};

/// What the handlers of one connection share. It holds the connection's place under the
/// server's limit until the last of them ends, so reconnecting cannot pile up handlers.
pub(super) struct Peer {
    pub shared: Arc<Shared<Serving>>,
    pub observer: Observer,
    pub _slot: OwnedSemaphorePermit,
    pub _running: TaskTrackerToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It is polled as it arrives, so its deadline cannot have passed.
    Fresh,
    /// It has waited, for a task or for its turn.
    Queued,
    Started,
}

pub(super) struct Running {
    pub peer: Arc<Peer>,
    pub id: CallId,
    pub method: &'static str,
    pub arrived: Instant,
    pub timeout_ms: u32,
    pub span: Span,
    pub stage: Stage,
    pub answering: Answering,
}

impl Future for Running {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        if this.stage != Stage::Started && !ready!(this.poll_start(context)) {
            let text = "its deadline passed before the server could start it";
            this.finish(Error::new(ErrorKind::DeadlineExceeded, text).into());
            return Poll::Ready(());
        }
        let entered = this.span.enter();
        let poll = AssertUnwindSafe(|| this.answering.0.as_mut().poll(context));
        let answer = match catch_unwind(poll) {
            Ok(answer) => ready!(answer),
            Err(_) => panicked(this.method).into(),
        };
        drop(entered);
        this.finish(answer);
        Poll::Ready(())
    }
}

impl Running {
    /// Ready once the handler may start; false if nobody waits for it any more.
    #[inline]
    fn poll_start(&mut self, context: &Context<'_>) -> Poll<bool> {
        let has_waited = std::mem::replace(&mut self.stage, Stage::Queued) == Stage::Queued;
        let waker = context.waker();
        let is_wanted = ready!(self.peer.shared.ask(|machine| machine.poll_start(self.id, waker)));
        self.stage = Stage::Started;
        let timeout = Duration::from_millis(self.timeout_ms.into());
        let is_late = if has_waited { now() >= self.arrived + timeout } else { timeout.is_zero() };
        Poll::Ready(is_wanted && !is_late)
    }

    #[inline]
    fn finish(&self, Answer { mut reply, is_service_error }: Answer) {
        let Peer { shared, observer, .. } = &*self.peer;
        if let Ok(Encoded { payload, .. }) = &reply
            && payload.streams > 0
            && let Err(refusal) =
                shared.ask(|machine| machine.open_reply_streams(self.id, payload.streams))
        {
            reply = Err(reply_not_sent(refusal));
        }
        observer.call_ended(self.method, self.arrived, is_service_error || reply.is_err());
        let (reply, sources) = match reply {
            Ok(Encoded { payload, sources }) => (Ok(payload), sources),
            Err(error) => (Err(error), Vec::new()),
        };
        shared.update(|machine| machine.answer(self.id, reply));
        if !sources.is_empty() {
            let _entered = self.span.enter();
            transport::start_sources(shared, self.id, sources);
        }
    }
}

#[cold]
fn panicked(method: &str) -> Error {
    tracing::error!("the handler of {method} panicked");
    Error::new(ErrorKind::HandlerPanicked, "its handler panicked; the server's log says why")
        .with_may_have_run(true)
}
