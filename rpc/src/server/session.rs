//! The server's half of a connection's logic: admits calls, starts them, and ends each with
//! a reply, a failure or a cancel frame.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{self, Poll};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, Sleep};

use super::cancellation::Cancellation;
use super::request::{Answer, Peer};
use super::routes::Route;
use super::{Context, Request, State, at_limit, shutting_down};
use crate::Error;
use crate::codec::{Payload, too_large};
use crate::memory::Size;
use crate::stats::Monitor;
use crate::transport::{
    Activity, Agreement, CallId, Heading, Message, Outbox, Role, window_charge,
};

/// Answers taken from the handlers at a time.
const BATCH: usize = 256;
/// How long a draining server waits for the client's goodbye, so that calls which crossed its
/// own goodbye are refused as not run instead of being lost.
pub(super) const LINGER: Duration = Duration::from_secs(1);

struct Call {
    cancellation: Arc<Cancellation>,
    charge: usize,
}

/// A call between its first frame and its handler.
pub(super) struct Admitted {
    route: Route,
    context: Context,
    charge: Option<OwnedSemaphorePermit>,
}

enum Phase {
    Serving,
    MustSayGoodbye,
    Draining { linger: Option<Pin<Box<Sleep>>> },
    Finished,
}

pub(super) struct Session {
    server: Arc<State>,
    peer: Arc<Peer>,
    agreement: Agreement,
    answers: mpsc::UnboundedReceiver<Answer>,
    batch: Vec<Answer>,
    calls: FxHashMap<CallId, Call>,
    charged_bytes: usize,
    /// Calls that wait until the client has read more of its replies.
    deferred: VecDeque<(Route, Request)>,
    /// Each reply beyond the connection's allowance, by its share of the server's spare bytes.
    borrowed: VecDeque<OwnedSemaphorePermit>,
    phase: Phase,
}

impl Session {
    pub fn new(
        server: Arc<State>,
        monitor: Arc<Monitor>,
        agreement: Agreement,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        let (sender, answers) = mpsc::unbounded_channel();
        let peer = Arc::new(Peer {
            monitor,
            answers: sender,
            message_size: agreement.message_size,
            nesting: server.endpoint.limits().nesting,
            observer: server.observer.clone(),
            _slot: slot,
            _running: server.handlers.token(),
        });
        Self {
            server,
            peer,
            agreement,
            answers,
            batch: Vec::new(),
            calls: FxHashMap::default(),
            charged_bytes: 0,
            deferred: VecDeque::new(),
            borrowed: VecDeque::new(),
            phase: Phase::Serving,
        }
    }

    pub fn begin_draining(&mut self) {
        self.peer.monitor.draining.store(true, Ordering::Relaxed);
        if matches!(self.phase, Phase::Serving) {
            self.phase = Phase::MustSayGoodbye;
        }
    }

    pub fn calls_in_flight(&self) -> usize {
        self.calls.len()
    }

    /// Takes what a call needs from the server, or says why it is refused.
    fn reserve(
        &self,
        method: &str,
        length: usize,
    ) -> Result<(Route, Option<OwnedSemaphorePermit>), Error> {
        if !matches!(self.phase, Phase::Serving) {
            return Err(shutting_down());
        }
        if length > self.agreement.message_size {
            return Err(too_large(self.agreement.message_size));
        }
        let route = self.server.routes.find(method)?;
        match window_charge(length) {
            0 => Ok((route, None)),
            charge => match Arc::clone(&self.server.buffered_bytes)
                .try_acquire_many_owned(charge as u32)
            {
                Ok(permit) => Ok((route, Some(permit))),
                Err(_) => Err(self.out_of_buffers()),
            },
        }
    }

    fn out_of_buffers(&self) -> Error {
        at_limit("buffered-bytes", Size(self.server.endpoint.limits().buffered_bytes))
    }

    fn forget(&mut self, id: CallId) -> Option<Call> {
        self.calls.remove(&id).inspect(|call| self.charged_bytes -= call.charge)
    }

    fn has_room_for_replies(&self, outbox: &Outbox) -> bool {
        outbox.queued_bytes() < self.agreement.message_size
    }

    /// Handlers that were already running can reply faster than the client reads. What that
    /// adds comes from a budget apart from the requests', so it never keeps another client out.
    fn make_room_for_reply(&mut self, length: usize, outbox: &Outbox) -> bool {
        if window_charge(length) == 0 || self.has_room_for_replies(outbox) {
            return true;
        }
        let share =
            Arc::clone(&self.server.spare_reply_bytes).try_acquire_many_owned(length as u32);
        share.map(|share| self.borrowed.push_back(share)).is_ok()
    }

    fn repay(&mut self, outbox: &Outbox) {
        let mut owed: usize = self.borrowed.iter().map(OwnedSemaphorePermit::num_permits).sum();
        while owed > 0
            && owed > outbox.queued_bytes()
            && let Some(share) = self.borrowed.pop_front()
        {
            owed -= share.num_permits();
        }
    }

    fn answer(&mut self, (id, answer): Answer, outbox: &mut Outbox) {
        match (self.forget(id), answer) {
            (None, _) => {}
            (Some(call), _) if call.cancellation.is_cancelled() => outbox.cancel(id),
            (Some(_), Ok(payload)) if !self.make_room_for_reply(payload.length(), outbox) => {
                let cause = self
                    .out_of_buffers()
                    .within("its reply was dropped, behind too many unread ones");
                outbox.fail(id, cause.with_may_have_run(true));
            }
            (Some(_), Ok(payload)) => outbox.send(Message { id, heading: Heading::Reply, payload }),
            (Some(_), Err(error)) => outbox.fail(id, error),
        }
    }

    fn advance_shutdown(&mut self, context: &mut task::Context<'_>, outbox: &mut Outbox) {
        if matches!(self.phase, Phase::MustSayGoodbye) {
            outbox.say_goodbye();
            self.phase = Phase::Draining { linger: None };
        }
        if let Phase::Draining { linger } = &mut self.phase
            && self.calls.is_empty()
            && linger
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(LINGER)))
                .as_mut()
                .poll(context)
                .is_ready()
            && outbox.is_empty()
        {
            self.phase = Phase::Finished;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.calls.values().for_each(|call| call.cancellation.cancel());
    }
}

impl Role for Session {
    type Ticket = Admitted;

    fn admit(
        &mut self,
        outbox: &mut Outbox,
        id: CallId,
        heading: &Heading<'_>,
        length: u64,
    ) -> Result<Option<Admitted>, Error> {
        let Heading::Request { method, timeout, metadata } = heading else {
            return Err(Error::violation("a client sent a reply"));
        };
        self.peer.monitor.counters.calls.add(1);
        let (length, arrived) = (length.try_into().unwrap_or(usize::MAX), Instant::now());
        let (route, charge) = match self.reserve(method, length) {
            Ok(reserved) => reserved,
            Err(refusal) => {
                self.server.observer.call_ended(self.server.routes.label(method), arrived, true);
                outbox.fail(id, refusal);
                return Ok(None);
            }
        };
        let call = Call { cancellation: Arc::default(), charge: window_charge(length) };
        self.charged_bytes += call.charge;
        if self.calls.len() >= self.agreement.calls
            || self.charged_bytes > self.agreement.message_size
        {
            return Err(Error::violation("it has more in flight than its window allows"));
        }
        let context = Context {
            peer: Arc::clone(&self.peer),
            arrived,
            deadline: arrived + *timeout,
            cancellation: call.cancellation.clone(),
            metadata: metadata.clone(),
        };
        match self.calls.insert(id, call) {
            None => Ok(Some(Admitted { route, context, charge })),
            Some(earlier) => {
                earlier.cancellation.cancel();
                Err(Error::violation("it used a call's id twice"))
            }
        }
    }

    fn deliver(
        &mut self,
        outbox: &mut Outbox,
        id: CallId,
        Admitted { route, context, charge }: Admitted,
        payload: Payload,
    ) {
        let request = Request { id, method: route.name, context, payload, charge };
        if self.deferred.is_empty() && self.has_room_for_replies(outbox) {
            self.server.routes.dispatch(route, request);
        } else {
            self.deferred.push_back((route, request));
        }
    }

    fn ended_by_peer(
        &mut self,
        outbox: &mut Outbox,
        id: CallId,
        partial: Option<Admitted>,
        _: Option<Error>,
    ) {
        let deferred = self
            .deferred
            .iter()
            .position(|(_, request)| request.id == id)
            .and_then(|index| self.deferred.remove(index));
        match self.calls.get(&id) {
            // Its handler is running, and the call keeps its room until that ends.
            Some(call) if partial.is_none() && deferred.is_none() => call.cancellation.cancel(),
            _ => {
                self.forget(id);
                if !outbox.withdraw(id) {
                    outbox.cut_short(id);
                }
                outbox.cancel(id);
            }
        }
    }

    fn peer_said_goodbye(&mut self) {
        self.phase = Phase::Finished;
    }

    fn poll_work(&mut self, context: &mut task::Context<'_>, outbox: &mut Outbox) -> Activity {
        self.repay(outbox);
        let mut batch = std::mem::take(&mut self.batch);
        while let Poll::Ready(1..) = self.answers.poll_recv_many(context, &mut batch, BATCH) {
            batch.drain(..).for_each(|answer| self.answer(answer, outbox));
        }
        self.batch = batch;
        if self.wants_poll(outbox)
            && let Some((route, request)) = self.deferred.pop_front()
        {
            // One at a time, so that a quick handler's reply counts before many more start.
            self.server.routes.dispatch(route, request);
            context.waker().wake_by_ref();
        }
        self.advance_shutdown(context, outbox);
        match self.phase {
            Phase::Finished => Activity::Finished,
            _ => Activity::Open { calls: self.calls.len() },
        }
    }

    fn wants_poll(&self, outbox: &Outbox) -> bool {
        !self.deferred.is_empty() && self.has_room_for_replies(outbox)
    }
}
