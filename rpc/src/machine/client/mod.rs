//! The client's account of calls: which wait for room, which are in flight, and how each ends.
//!
//! A call keeps its room in the window until the server has ended it, with a reply, a failure
//! or a cancel frame, even if its caller has long gone. Both ends thus always agree on the count.

mod deadlines;
mod room;
mod table;

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::deadlines::Deadlines;
use self::room::{Claim, Room};
use self::table::Table;
use super::exchange::{Exchange, register};
use super::frame::{Frame, Head, Heading};
use super::ids::CallId;
use super::message::{Message, RequestFields, charge, milliseconds};
use super::role::Role;
use super::state::Machine;
use super::streams::Streams;
use super::terms::Terms;
use crate::codec::{Payload, too_large};
use crate::fabric::Side;
use crate::region::WeakDestination;
use crate::{Error, ErrorKind};

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub method: &'static str,
    /// Of the end of the payload's body.
    pub metadata_length: u16,
    pub is_one_way: bool,
    pub payload: Payload,
    /// For the reply's attachments.
    pub destination: Option<WeakDestination>,
}

#[cfg(any(test, fuzzing))]
impl Request {
    pub fn plain(method: &'static str, payload: Payload) -> Self {
        Self { method, metadata_length: 0, is_one_way: false, payload, destination: None }
    }
}

/// Why a call has no reply.
#[derive(Debug)]
pub(crate) enum Unanswered {
    Failed(Error),
    Expired {
        was_sent: bool,
    },
    /// The connection takes no more calls, but another may.
    Unsent(Box<Request>),
}

type Outcome = Result<Payload, Unanswered>;

/// Where a call stands with the server.
enum Stage {
    WaitingForRoom(Box<Request>),
    InFlight,
    Over,
}

/// Where a call stands with its caller.
enum Caller {
    Waiting(Option<Waker>),
    Answered(Outcome),
    Gone,
}

/// It is forgotten once it is over and its caller has gone.
struct Call {
    stage: Stage,
    caller: Caller,
    claim: Claim,
    deadline: Instant,
    destination: Option<WeakDestination>,
}

impl Call {
    /// Tells the caller, unless it has been told or has gone.
    #[inline]
    fn answer(&mut self, exchange: &mut Exchange, outcome: Outcome) {
        if let Caller::Waiting(waker) = &mut self.caller {
            exchange.wake(waker.take());
            self.caller = Caller::Answered(outcome);
        }
    }

    fn is_awaited(&self) -> bool {
        matches!(self.caller, Caller::Waiting(_))
    }
}

pub(crate) struct Calling {
    calls: Table<Call>,
    /// Numbers the methods, for the window.
    methods: FxHashMap<&'static str, usize>,
    /// Of the last call, since the next is often to the same.
    last_method: Option<(&'static str, usize)>,
    room: Room,
    deadlines: Deadlines,
    takes_calls: bool,
    /// Whether nobody can make a call any more, or waits for one.
    is_released: bool,
}

impl Machine<Calling> {
    pub fn client(terms: &Terms, now: Instant) -> Self {
        let role = Calling {
            calls: Table::new(),
            methods: FxHashMap::default(),
            last_method: None,
            room: Room::new(terms.agreement),
            deadlines: Deadlines::new(now),
            takes_calls: true,
            is_released: false,
        };
        Self::new(role, Side::Client, terms, now)
    }

    /// Sends a request, or has it wait for room. The caller must see the call to its end with
    /// [`Self::poll_reply`], or else [abandon](Self::abandon) it.
    #[inline]
    pub fn start_call(
        &mut self,
        request: Request,
        now: Instant,
        timeout: Duration,
        waker: &Waker,
    ) -> Result<CallId, Unanswered> {
        let Self { exchange, streams, role, .. } = self;
        if !role.takes_calls {
            return Err(Unanswered::Unsent(Box::new(request)));
        }
        let size = request.payload.size();
        if size > exchange.agreement.message_size {
            return Err(Unanswered::Failed(too_large(exchange.agreement.message_size)));
        }
        let id = role.calls.new_id();
        let claim = Claim { method: role.number_of(request.method), bytes: charge(size) };
        let deadline = now + timeout;
        exchange.now = now;
        exchange.time_out_by(role.deadlines.add(id, deadline));
        let destination = request.destination.clone();
        let stage = if role.room.try_enter(claim) {
            send(exchange, streams, id, request, timeout);
            Stage::InFlight
        } else {
            role.room.wait(id, claim);
            Stage::WaitingForRoom(Box::new(request))
        };
        let caller = Caller::Waiting(Some(waker.clone()));
        role.calls.insert(id, Call { stage, caller, claim, deadline, destination });
        role.admit_waiting(exchange, streams);
        Ok(id)
    }

    /// Ready once the call no longer waits for room; true if its streams have been opened.
    pub fn poll_sent(&mut self, id: CallId, waker: &Waker) -> Poll<bool> {
        match self.role.calls.get_mut(id) {
            Some(Call {
                stage: Stage::WaitingForRoom(_), caller: Caller::Waiting(slot), ..
            }) => {
                register(slot, waker);
                Poll::Pending
            }
            Some(Call { caller: Caller::Answered(Err(_)), .. }) | None => Poll::Ready(false),
            Some(_) => Poll::Ready(true),
        }
    }

    /// Once this is ready, the caller is done with the call, and owns the reply's streams.
    #[inline]
    pub fn poll_reply(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        let Some(call) = self.role.calls.get_mut(id) else {
            return Poll::Ready(Err(Unanswered::Failed(cancelled())));
        };
        if let Caller::Waiting(slot) = &mut call.caller {
            register(slot, waker);
            return Poll::Pending;
        }
        let caller = std::mem::replace(&mut call.caller, Caller::Gone);
        if matches!(call.stage, Stage::Over) {
            self.role.calls.remove(id);
        }
        match caller {
            Caller::Answered(outcome) => Poll::Ready(outcome),
            Caller::Waiting(_) | Caller::Gone => Poll::Ready(Err(Unanswered::Failed(cancelled()))),
        }
    }

    /// The caller has dropped the call before its end.
    pub fn abandon(&mut self, id: CallId, now: Instant) {
        let Self { exchange, streams, role, .. } = self;
        let Some(call) = role.calls.get_mut(id) else { return };
        exchange.now = now;
        match std::mem::replace(&mut call.caller, Caller::Gone) {
            Caller::Waiting(_) => role.cancel(exchange, streams, id),
            Caller::Answered(Ok(_)) if streams.belong_to(id) => {
                drop_streams(exchange, streams, id, &cancelled());
                exchange.outbox.send_control(Frame::Cancel(id));
            }
            Caller::Answered(_) | Caller::Gone => {}
        }
        role.forget_if_done(id);
    }

    /// The last handle has been dropped. The connection closes once its streams have ended.
    pub fn release(&mut self) {
        self.role.is_released = true;
        self.role.stop_taking_calls(&mut self.exchange);
    }
}

#[inline]
fn send(
    exchange: &mut Exchange,
    streams: &mut Streams,
    id: CallId,
    Request { method, metadata_length, payload, .. }: Request,
    time_left: Duration,
) {
    exchange.counters.calls.add(1);
    streams.open_senders(exchange, id, payload.streams);
    let timeout_ms = milliseconds(time_left);
    let request = Some(RequestFields { method, timeout_ms, metadata_length });
    exchange.outbox.send(Message { id: id.message(), request, payload });
}

/// For a call whose reply, with its streams, no caller will get.
fn drop_streams(exchange: &mut Exchange, streams: &mut Streams, id: CallId, cause: &Error) {
    streams.fail_call(exchange, id, cause);
    streams.discard_receivers(exchange, id);
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Other, "the call was cancelled").with_may_have_run(true)
}

impl Calling {
    #[inline]
    fn number_of(&mut self, method: &'static str) -> usize {
        match self.last_method {
            Some((last, number)) if std::ptr::eq(last, method) => number,
            _ => self.look_up(method),
        }
    }

    fn look_up(&mut self, method: &'static str) -> usize {
        let next = self.methods.len();
        let number = *self.methods.entry(method).or_insert(next);
        self.last_method = Some((method, number));
        number
    }

    #[inline]
    fn admit_waiting(&mut self, exchange: &mut Exchange, streams: &mut Streams) {
        if self.room.has_waiting() {
            self.send_waiting(exchange, streams);
        }
    }

    fn send_waiting(&mut self, exchange: &mut Exchange, streams: &mut Streams) {
        while let Some(id) = self.room.admit_next()
            && let Some(call) = self.calls.get_mut(id)
            && let Stage::WaitingForRoom(request) =
                std::mem::replace(&mut call.stage, Stage::InFlight)
        {
            let waits_for_this = request.payload.streams > 0 || request.is_one_way;
            if waits_for_this && let Caller::Waiting(waker) = &mut call.caller {
                exchange.wake(waker.take());
            }
            let time_left = call.deadline.saturating_duration_since(exchange.now);
            send(exchange, streams, id, *request, time_left);
        }
    }

    /// The server is done with the call, or has never seen it.
    #[inline]
    fn finish(&mut self, exchange: &mut Exchange, id: CallId, outcome: Outcome) {
        let Some(call) = self.calls.get_mut(id) else { return };
        match std::mem::replace(&mut call.stage, Stage::Over) {
            Stage::WaitingForRoom(_) => self.room.stop_waiting(id, call.claim),
            Stage::InFlight => self.room.leave(call.claim),
            Stage::Over => return,
        }
        self.deadlines.remove(id, call.deadline);
        call.answer(exchange, outcome);
        if matches!(call.caller, Caller::Gone) {
            self.calls.remove(id);
        }
    }

    fn forget_if_done(&mut self, id: CallId) {
        if let Some(Call { stage: Stage::Over, caller: Caller::Gone, .. }) = self.calls.get_mut(id)
        {
            self.calls.remove(id);
        }
    }

    /// Nobody waits for the reply any more.
    fn cancel(&mut self, exchange: &mut Exchange, streams: &mut Streams, id: CallId) {
        let Some(call) = self.calls.get_mut(id) else { return };
        self.deadlines.remove(id, call.deadline);
        drop_streams(exchange, streams, id, &cancelled());
        if matches!(call.stage, Stage::WaitingForRoom(_)) || exchange.outbox.withdraw(id) {
            self.finish(exchange, id, Err(Unanswered::Failed(cancelled())));
            self.admit_waiting(exchange, streams);
        } else {
            exchange.outbox.cut_short(id.message().alone());
            exchange.inbox.abandon(id.message().alone());
            exchange.outbox.send_control(Frame::Cancel(id));
        }
    }

    /// Sends new callers, and those that wait for room, to another connection.
    fn stop_taking_calls(&mut self, exchange: &mut Exchange) {
        self.takes_calls = false;
        exchange.counters.start_draining();
        for (id, call) in self.calls.iter_mut() {
            match std::mem::replace(&mut call.stage, Stage::Over) {
                Stage::WaitingForRoom(request) => {
                    self.room.stop_waiting(id, call.claim);
                    self.deadlines.remove(id, call.deadline);
                    call.answer(exchange, Err(Unanswered::Unsent(request)));
                }
                other => call.stage = other,
            }
        }
    }
}

impl Role for Calling {
    #[inline]
    fn on_head(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        head: &Head<'_>,
    ) -> Result<(), Error> {
        if head.heading != Heading::Reply {
            return Err(Error::violation("a server sent a request"));
        }
        if head.size() > exchange.agreement.message_size {
            return Err(Error::violation("a reply is over the agreed size"));
        }
        let id = head.id.call;
        let Some(call @ Call { stage: Stage::InFlight, .. }) = self.calls.get_mut(id) else {
            return Err(Error::violation("it replied to a call that is not in flight"));
        };
        // The reply to a call that was dropped is not worth its memory; a cancel frame follows.
        if !call.is_awaited() {
            return Ok(());
        }
        streams.open_receivers(exchange, id, head.streams)?;
        if let Some(payload) = exchange.inbox.begin(head, call.destination.as_ref())? {
            self.on_payload(exchange, streams, id, payload);
        }
        Ok(())
    }

    #[inline]
    fn on_payload(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        id: CallId,
        payload: Payload,
    ) {
        exchange.outbox.cut_short(id.message().alone());
        self.finish(exchange, id, Ok(payload));
        self.admit_waiting(exchange, streams);
    }

    fn on_ended_by_peer(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        id: CallId,
        error: Option<Error>,
    ) {
        if !matches!(self.calls.get_mut(id), Some(Call { stage: Stage::InFlight, .. })) {
            return;
        }
        let error = error.unwrap_or_else(|| {
            Error::new(ErrorKind::Other, "the server cancelled the call").with_may_have_run(true)
        });
        exchange.outbox.cut_short(id.message().alone());
        drop_streams(exchange, streams, id, &error);
        self.finish(exchange, id, Err(Unanswered::Failed(error)));
        self.admit_waiting(exchange, streams);
    }

    fn on_goodbye(&mut self, exchange: &mut Exchange) {
        self.stop_taking_calls(exchange);
    }

    fn on_timeout(&mut self, exchange: &mut Exchange, streams: &mut Streams) -> Result<(), Error> {
        let awaited = self.calls.iter_mut().filter(|(_, call)| call.is_awaited());
        self.deadlines.look_ahead(exchange.now, awaited.map(|(id, call)| (call.deadline, id)));
        while let Some(id) = self.deadlines.pop_expired(exchange.now) {
            if let Some(call) = self.calls.get_mut(id).filter(|call| call.is_awaited()) {
                let was_sent = matches!(call.stage, Stage::InFlight);
                call.answer(exchange, Err(Unanswered::Expired { was_sent }));
                self.cancel(exchange, streams, id);
            }
        }
        self.calls.shrink_if_empty();
        if self.calls.len() > 0 {
            exchange.time_out_by(self.deadlines.next_timeout());
        }
        Ok(())
    }

    fn on_closed(&mut self, exchange: &mut Exchange, cause: &Error) {
        self.stop_taking_calls(exchange);
        let not_run: Vec<_> = exchange.outbox.unfinished_calls().collect();
        let all: Vec<_> = self.calls.iter_mut().map(|(id, _)| id).collect();
        for (ids, may_have_run) in [(not_run, false), (all, true)] {
            for id in ids {
                let error = cause.clone().with_may_have_run(may_have_run);
                self.finish(exchange, id, Err(Unanswered::Failed(error)));
            }
        }
    }

    #[inline]
    fn calls_in_flight(&self) -> usize {
        self.room.in_flight()
    }

    /// A caller that has yet to take its reply is likely to make another call.
    #[inline]
    fn is_alone(&self) -> bool {
        self.calls.len() <= 1
    }

    #[inline]
    fn is_winding_down(&self) -> bool {
        !self.takes_calls
    }

    fn wind_down(&mut self, exchange: &mut Exchange, streams: &Streams) -> bool {
        let needs_replies = !self.is_released && self.room.in_flight() > 0;
        if needs_replies || streams.are_under_way() {
            return false;
        }
        exchange.outbox.send_control(Frame::Goodbye);
        true
    }
}
