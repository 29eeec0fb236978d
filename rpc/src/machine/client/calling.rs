//! The client's [`Role`]: what frames, timeouts and the connection's end do to its calls.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::admission::Admission;
use super::call::{CallStage, CallerState, EncodedRequest, Outcome, OutstandingCall, Unanswered};
use super::call_table::CallTable;
use super::deadlines::Deadlines;
use crate::codec::Payload;
use crate::machine::exchange::Exchange;
use crate::machine::frame::{Frame, Head, Heading};
use crate::machine::ids::CallId;
use crate::machine::message::{Message, RequestFields, milliseconds};
use crate::machine::role::Role;
use crate::machine::streams::Streams;
use crate::machine::terms::Terms;
use crate::{Error, ErrorKind};

pub(crate) struct Calling {
    pub(super) calls: CallTable<OutstandingCall>,
    /// Numbers the methods, for the window.
    methods: FxHashMap<&'static str, usize>,
    /// The last call's method and its number, since the next call is often to the same.
    last_method: Option<(&'static str, usize)>,
    pub(super) admission: Admission,
    pub(super) deadlines: Deadlines,
    pub(super) takes_calls: bool,
    /// Whether the application has dropped its last handle, so that nobody waits for a reply.
    pub(super) is_released: bool,
}

#[inline]
pub(super) fn send_request(
    exchange: &mut Exchange,
    streams: &mut Streams,
    id: CallId,
    EncodedRequest { method, metadata_length, payload, .. }: EncodedRequest,
    time_left: Duration,
) {
    exchange.counters.calls.add(1);
    streams.open_senders(exchange, id, payload.streams);
    let timeout_ms = milliseconds(time_left);
    let request = Some(RequestFields { method, timeout_ms, metadata_length });
    exchange.outbox.send(Message { id: id.message(), request, payload });
}

/// For a call whose reply, with its streams, no caller will get.
pub(super) fn drop_streams(
    exchange: &mut Exchange,
    streams: &mut Streams,
    id: CallId,
    cause: &Error,
) {
    streams.fail_call(exchange, id, cause);
    streams.discard_receivers(exchange, id);
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::Other, "the call was cancelled").with_may_have_run(true)
}

impl Calling {
    pub(super) fn new(terms: &Terms, now: Instant) -> Self {
        Self {
            calls: CallTable::new(),
            methods: FxHashMap::default(),
            last_method: None,
            admission: Admission::new(terms.agreement),
            deadlines: Deadlines::new(now),
            takes_calls: true,
            is_released: false,
        }
    }

    /// The method's number, which it is given at its first call.
    #[inline]
    pub(super) fn intern_method(&mut self, method: &'static str) -> usize {
        match self.last_method {
            Some((last, number)) if std::ptr::eq(last, method) => number,
            _ => self.intern_other_method(method),
        }
    }

    fn intern_other_method(&mut self, method: &'static str) -> usize {
        let next = self.methods.len();
        let number = *self.methods.entry(method).or_insert(next);
        self.last_method = Some((method, number));
        number
    }

    #[inline]
    pub(super) fn admit_waiting(&mut self, exchange: &mut Exchange, streams: &mut Streams) {
        if self.admission.has_waiting() {
            self.send_waiting(exchange, streams);
        }
        debug_assert!(
            self.admission.in_flight() <= self.calls.len(),
            "a call in flight has a record"
        );
    }

    fn send_waiting(&mut self, exchange: &mut Exchange, streams: &mut Streams) {
        while let Some(id) = self.admission.admit_next()
            && let Some(call) = self.calls.get_mut(id)
            && let CallStage::WaitingForRoom(request) =
                std::mem::replace(&mut call.stage, CallStage::InFlight)
        {
            // These callers wait in `poll_sent`, and not only for the reply.
            let waits_until_sent = request.payload.streams > 0 || request.is_one_way;
            if waits_until_sent && let CallerState::Waiting(waker) = &mut call.caller {
                exchange.wake(waker.take());
            }
            let time_left = call.deadline.saturating_duration_since(exchange.now);
            send_request(exchange, streams, id, *request, time_left);
        }
    }

    /// The server is done with the call, or has never seen it.
    #[inline]
    fn finish(&mut self, exchange: &mut Exchange, id: CallId, outcome: Outcome) {
        let Some(call) = self.calls.get_mut(id) else { return };
        match std::mem::replace(&mut call.stage, CallStage::Over) {
            CallStage::WaitingForRoom(_) => self.admission.stop_waiting(id, call.cost),
            CallStage::InFlight => self.admission.leave(call.cost),
            CallStage::Over => return,
        }
        self.deadlines.remove(id, call.deadline);
        call.answer(exchange, outcome);
        if matches!(call.caller, CallerState::Gone) {
            self.calls.remove(id);
        }
    }

    pub(super) fn forget_if_done(&mut self, id: CallId) {
        if let Some(OutstandingCall { stage: CallStage::Over, caller: CallerState::Gone, .. }) =
            self.calls.get_mut(id)
        {
            self.calls.remove(id);
        }
    }

    /// Nobody waits for the reply any more.
    pub(super) fn cancel(&mut self, exchange: &mut Exchange, streams: &mut Streams, id: CallId) {
        let Some(call) = self.calls.get_mut(id) else { return };
        self.deadlines.remove(id, call.deadline);
        drop_streams(exchange, streams, id, &cancelled());
        if matches!(call.stage, CallStage::WaitingForRoom(_)) || exchange.outbox.withdraw(id) {
            self.finish(exchange, id, Err(Unanswered::Failed(cancelled())));
            self.admit_waiting(exchange, streams);
        } else {
            exchange.outbox.cut_short(id.message().as_range());
            exchange.inbox.abandon(id.message().as_range());
            exchange.outbox.send_control(Frame::Cancel(id));
        }
    }

    /// Sends new callers, and those that wait for room, to another connection.
    pub(super) fn stop_taking_calls(&mut self, exchange: &mut Exchange) {
        self.takes_calls = false;
        exchange.counters.start_draining();
        for (id, call) in self.calls.iter_mut() {
            match std::mem::replace(&mut call.stage, CallStage::Over) {
                CallStage::WaitingForRoom(request) => {
                    self.admission.stop_waiting(id, call.cost);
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
        let Some(call @ OutstandingCall { stage: CallStage::InFlight, .. }) =
            self.calls.get_mut(id)
        else {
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
        exchange.outbox.cut_short(id.message().as_range());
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
        if !matches!(
            self.calls.get_mut(id),
            Some(OutstandingCall { stage: CallStage::InFlight, .. })
        ) {
            return;
        }
        let error = error.unwrap_or_else(|| {
            Error::new(ErrorKind::Other, "the server cancelled the call").with_may_have_run(true)
        });
        exchange.outbox.cut_short(id.message().as_range());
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
                let was_sent = matches!(call.stage, CallStage::InFlight);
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
        debug_assert!(
            self.admission.in_flight() == 0 && !self.admission.has_waiting(),
            "every call ends with its connection"
        );
    }

    #[inline]
    fn calls_in_flight(&self) -> usize {
        self.admission.in_flight()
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
        let needs_replies = !self.is_released && self.admission.in_flight() > 0;
        if needs_replies || streams.are_under_way() {
            return false;
        }
        exchange.outbox.send_control(Frame::Goodbye);
        true
    }
}
