//! The server's account of calls: admits them, says when each handler may start, and ends each
//! with a reply, a failure or a cancel frame.

mod calls;
mod cancellation;
mod methods;

use std::fmt::Display;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use self::calls::Calls;
pub(crate) use self::cancellation::Cancellation;
pub use self::methods::Method;
pub(crate) use self::methods::Methods;
use super::backlog::Ticket;
use super::exchange::Exchange;
use super::frame::{Frame, Head, Heading};
use super::ids::CallId;
use super::message::{Message, charge};
use super::quota::Share;
use super::role::Role;
use super::state::Machine;
use super::streams::Streams;
use super::terms::Terms;
use super::window::Window;
use crate::codec::{Payload, too_large};
use crate::fabric::Side;
use crate::memory::Size;
use crate::{Error, ErrorKind};

/// How long a draining server with nothing left to do waits for the client's goodbye. Calls may
/// have crossed its own, and those are served too.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

/// What the driver must do for the machine.
pub(crate) enum Event {
    /// Run the handler, and [answer](Machine::answer) the call however that goes.
    Arrived(Arrival, Payload),
    /// Report a call that has been refused, of a method that the server may lack.
    Refused(Option<usize>),
}

/// What a request's first frame has told.
pub(crate) struct Arrival {
    pub id: CallId,
    pub method: usize,
    pub time: Instant,
    pub timeout_ms: u32,
    /// Of the end of the payload's body.
    pub metadata_length: u16,
    /// For a method that takes a context.
    pub cancellation: Option<Arc<Cancellation>>,
}

struct Call {
    method: usize,
    /// What it takes from the window of bytes, and from the server's quota.
    bytes: usize,
    /// Here until the whole request has come.
    arrival: Option<Box<Arrival>>,
    is_cancelled: bool,
    cancellation: Option<Arc<Cancellation>>,
    ticket: Option<Ticket>,
}

impl Call {
    fn cancel(&mut self, exchange: &mut Exchange) {
        self.is_cancelled = true;
        self.cancellation.iter().for_each(|cancellation| cancellation.cancel());
        let waiting = exchange.outbox.backlog.leave(&mut self.ticket);
        exchange.wake(waiting);
    }
}

enum Phase {
    Serving,
    Draining {
        /// `None` if the grace is too long to count.
        cut_off: Option<Instant>,
        /// Set once the last call has ended.
        linger_until: Option<Instant>,
    },
    Finished,
    Closed,
}

pub(crate) struct Serving {
    methods: Arc<Methods>,
    /// By method: whether it has given a large reply on this connection. Only such a method
    /// waits while the backlog is long, so a ping never waits behind a download.
    has_large_replies: Vec<bool>,
    calls: Calls<Call>,
    window: Window,
    request_bytes: Share,
    max_streams: usize,
    events: Vec<Event>,
    phase: Phase,
}

impl Machine<Serving> {
    pub fn server(methods: Arc<Methods>, max_streams: usize, terms: &Terms, now: Instant) -> Self {
        let role = Serving {
            has_large_replies: vec![false; methods.count()],
            methods,
            calls: Calls::new(),
            window: Window::new(terms.agreement.calls),
            request_bytes: Share::empty(&terms.incoming),
            max_streams,
            events: Vec::new(),
            phase: Phase::Serving,
        };
        Self::new(role, Side::Server, terms, now)
    }

    /// Exchanges the empty list `events` for those that have happened.
    #[inline]
    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        std::mem::swap(&mut self.role.events, events);
    }

    /// Ready once the call's handler may start; false if nobody waits for it any more.
    #[inline]
    pub fn poll_start(&mut self, id: CallId, waker: &Waker) -> Poll<bool> {
        let call = self.role.calls.get_mut(id);
        let Some(call) = call.filter(|call| !call.is_cancelled) else { return Poll::Ready(false) };
        if self.role.has_large_replies[call.method] || call.ticket.is_some() {
            ready!(self.exchange.outbox.backlog.poll_turn(&mut call.ticket, waker));
        }
        Poll::Ready(true)
    }

    /// Opens the streams of a reply, before it is passed to [`Self::answer`].
    pub fn open_reply_streams(&mut self, id: CallId, count: u8) -> Result<(), Error> {
        self.role.check_stream_limit(&self.streams, count)?;
        self.streams.open_senders(&self.exchange, id, count);
        Ok(())
    }

    #[inline]
    pub fn answer(&mut self, id: CallId, answer: Result<Payload, Error>) {
        let Self { exchange, streams, role, .. } = self;
        let Some(call) = role.forget(exchange, id) else { return };
        match answer {
            Ok(payload) if !call.is_cancelled => {
                if charge(payload.size()) > 0 {
                    role.has_large_replies[call.method] = true;
                    exchange.outbox.backlog.add(id.message(), &payload);
                }
                exchange.outbox.send(Message { id: id.message(), request: None, payload });
            }
            Err(error) if !call.is_cancelled => {
                streams.fail_call(exchange, id, &error);
                exchange.outbox.send_control(Frame::Failure(id, error));
            }
            _ => {
                streams.fail_call(exchange, id, &cancelled());
                if !matches!(role.phase, Phase::Closed) {
                    exchange.outbox.send_control(Frame::Cancel(id));
                }
            }
        }
    }

    /// Tells the client to make no new calls, and gives its calls and streams `grace` to end.
    pub fn begin_draining(&mut self, now: Instant, grace: Duration) {
        self.exchange.counters.start_draining();
        if matches!(self.role.phase, Phase::Serving) {
            let cut_off = now.checked_add(grace);
            self.role.phase = Phase::Draining { cut_off, linger_until: None };
            self.exchange.outbox.send_control(Frame::Goodbye);
            self.exchange.time_out_by(now);
        }
    }
}

impl Serving {
    /// Takes what a call needs from the server and returns its method, or says why it is refused.
    #[inline]
    fn reserve(
        &mut self,
        exchange: &Exchange,
        streams: &Streams,
        name: &[u8],
        head: &Head<'_>,
    ) -> Result<usize, Error> {
        if matches!(self.phase, Phase::Finished | Phase::Closed) {
            return Err(shutting_down());
        }
        if head.size() > exchange.agreement.message_size {
            return Err(too_large(exchange.agreement.message_size));
        }
        let method = self.methods.find(name).ok_or_else(|| self.methods.unknown(name))?;
        self.check_stream_limit(streams, head.streams)?;
        let limit = self.request_bytes.quota().limit();
        if !self.request_bytes.try_grow(charge(head.size()), limit) {
            return Err(at_limit("buffered-bytes", Size(limit)));
        }
        Ok(method)
    }

    #[inline]
    fn check_stream_limit(&self, streams: &Streams, more: u8) -> Result<(), Error> {
        if more > 0 && streams.len() + usize::from(more) > self.max_streams {
            return Err(at_limit("streams", self.max_streams));
        }
        Ok(())
    }

    #[inline]
    fn forget(&mut self, exchange: &mut Exchange, id: CallId) -> Option<Call> {
        let mut call = self.calls.remove(id)?;
        self.window.leave(call.method);
        self.request_bytes.shrink(call.bytes);
        exchange.outbox.backlog.leave(&mut call.ticket);
        Some(call)
    }
}

impl Role for Serving {
    #[inline]
    fn on_head(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        head: &Head<'_>,
    ) -> Result<(), Error> {
        let Heading::Request { method: name, timeout_ms, metadata_length } = head.heading else {
            return Err(Error::violation("a client sent a reply"));
        };
        let id = head.id.call;
        exchange.counters.calls.add(1);
        let method = match self.reserve(exchange, streams, name, head) {
            Ok(method) => method,
            Err(refusal) => {
                self.events.push(Event::Refused(self.methods.find(name)));
                exchange.outbox.send_control(Frame::Failure(id, refusal));
                return Ok(());
            }
        };
        if !self.window.has_room(method)
            || self.request_bytes.bytes() > exchange.agreement.message_size
        {
            return Err(Error::violation("it has more in flight than its window allows"));
        }
        let id_is_in_use = streams.belong_to(id)
            || exchange.outbox.backlog.contains(head.id)
            || self.calls.get_mut(id).is_some();
        if id_is_in_use {
            return Err(Error::violation("it used a call's id twice"));
        }
        let payload = exchange.inbox.begin(head, None)?;
        streams.open_receivers(exchange, id, head.streams)?;
        self.window.enter(method);

        let cancellation =
            self.methods.get(method).takes_context.then(Arc::<Cancellation>::default);
        let arrival = Arrival {
            id,
            method,
            time: exchange.now,
            timeout_ms,
            metadata_length,
            cancellation: cancellation.clone(),
        };
        let arrival = match payload {
            Some(payload) => {
                self.events.push(Event::Arrived(arrival, payload));
                None
            }
            None => Some(Box::new(arrival)),
        };
        let bytes = charge(head.size());
        let call = Call { method, bytes, arrival, is_cancelled: false, cancellation, ticket: None };
        self.calls.insert(id, call);
        Ok(())
    }

    fn on_payload(&mut self, _: &mut Exchange, _: &mut Streams, id: CallId, payload: Payload) {
        if let Some(arrival) = self.calls.get_mut(id).and_then(|call| call.arrival.take()) {
            self.events.push(Event::Arrived(*arrival, payload));
        }
    }

    fn on_ended_by_peer(
        &mut self,
        exchange: &mut Exchange,
        streams: &mut Streams,
        id: CallId,
        _: Option<Error>,
    ) {
        streams.fail_call(exchange, id, &cancelled());
        match self.calls.get_mut(id) {
            // Its handler is running, and the call keeps its room until that ends.
            Some(call @ Call { arrival: None, .. }) => return call.cancel(exchange),
            Some(_) => {
                self.forget(exchange, id);
                streams.discard_receivers(exchange, id);
            }
            None => {
                exchange.outbox.withdraw(id);
                exchange.outbox.cut_short(id.message().alone());
            }
        }
        exchange.outbox.send_control(Frame::Cancel(id));
    }

    fn on_goodbye(&mut self, _: &mut Exchange) {
        self.phase = Phase::Finished;
    }

    fn on_timeout(&mut self, exchange: &mut Exchange, _: &mut Streams) -> Result<(), Error> {
        if let Phase::Draining { cut_off: Some(cut_off), .. } = self.phase {
            if exchange.now >= cut_off {
                return Err(shutting_down());
            }
            exchange.time_out_by(cut_off);
        }
        Ok(())
    }

    /// A call whose handler runs stays, so that its request counts until the handler ends.
    fn on_closed(&mut self, exchange: &mut Exchange, _: &Error) {
        self.phase = Phase::Closed;
        let mut running_bytes = 0;
        self.calls.retain(|call| {
            call.cancel(exchange);
            let is_running = call.arrival.is_none();
            running_bytes += if is_running { call.bytes } else { 0 };
            is_running
        });
        self.request_bytes.resize(running_bytes);
    }

    #[inline]
    fn calls_in_flight(&self) -> usize {
        self.calls.len()
    }

    #[inline]
    fn is_alone(&self) -> bool {
        self.calls.len() == 0
    }

    #[inline]
    fn is_winding_down(&self) -> bool {
        !matches!(self.phase, Phase::Serving)
    }

    fn wind_down(&mut self, exchange: &mut Exchange, streams: &Streams) -> bool {
        let Phase::Draining { linger_until, .. } = &mut self.phase else { return true };
        if self.calls.len() > 0 || streams.are_under_way() {
            return false;
        }
        let linger_until = *linger_until.get_or_insert(exchange.now + LINGER);
        if exchange.now < linger_until {
            exchange.time_out_by(linger_until);
            return false;
        }
        exchange.outbox.is_empty()
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::SourceFailed, "the caller dropped its call, or its deadline passed")
}

fn shutting_down() -> Error {
    Error::new(ErrorKind::ShuttingDown, "the server is shutting down")
}

#[cold]
pub(crate) fn at_limit(key: &str, value: impl Display) -> Error {
    let text = format!("the server is at its limit: ipc.limits.{key} is {value}");
    Error::new(ErrorKind::Overloaded, text).advice("again later, or raise the limit at the server")
}
