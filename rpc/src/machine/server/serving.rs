//! The server's [`Role`]: what frames, timeouts and the connection's end do to its calls.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{AdmittedCall, Arrival, Event};
use super::call_map::CallMap;
use super::cancellation::Cancellation;
use super::methods::Methods;
use crate::codec::{Payload, too_large};
use crate::machine::exchange::Exchange;
use crate::machine::frame::{Frame, Head, Heading};
use crate::machine::ids::CallId;
use crate::machine::message::charged_bytes;
use crate::machine::quota::Share;
use crate::machine::role::Role;
use crate::machine::streams::Streams;
use crate::machine::terms::Terms;
use crate::machine::window::CallWindow;
use crate::memory::Size;
use crate::{Error, ErrorKind};

/// How long a draining server with nothing left to do waits for the client's goodbye. Calls may
/// have been sent before the client saw the server's goodbye, and those are served too.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

pub(super) enum Phase {
    Serving,
    /// This end has said goodbye, and serves what is under way.
    Draining {
        /// `None` if the grace is too long to count.
        cut_off: Option<Instant>,
        /// Set once the last call has ended.
        linger_until: Option<Instant>,
    },
    /// The client has said goodbye.
    Finished,
    /// The connection has ended, though handlers may still run.
    Closed,
}

pub(crate) struct Serving {
    methods: Arc<Methods>,
    /// By method: whether it has given a large reply on this connection. Only such a method
    /// waits while the backlog is long, so a ping never waits behind a download.
    pub(super) has_large_replies: Vec<bool>,
    pub(super) calls: CallMap<AdmittedCall>,
    window: CallWindow,
    request_bytes: Share,
    max_streams: usize,
    pub(super) events: Vec<Event>,
    pub(super) phase: Phase,
}

impl Serving {
    pub(super) fn new(methods: Arc<Methods>, max_streams: usize, terms: &Terms) -> Self {
        Self {
            has_large_replies: vec![false; methods.count()],
            methods,
            calls: CallMap::new(),
            window: CallWindow::new(terms.agreement.calls),
            request_bytes: Share::empty(&terms.incoming),
            max_streams,
            events: Vec::new(),
            phase: Phase::Serving,
        }
    }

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
        if !self.request_bytes.try_grow(charged_bytes(head.size()), limit) {
            return Err(at_limit("buffered-bytes", Size(limit)));
        }
        Ok(method)
    }

    #[inline]
    pub(super) fn check_stream_limit(&self, streams: &Streams, more: u8) -> Result<(), Error> {
        if more > 0 && streams.len() + usize::from(more) > self.max_streams {
            return Err(at_limit("streams", self.max_streams));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn forget(&mut self, exchange: &mut Exchange, id: CallId) -> Option<AdmittedCall> {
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
        let id_is_in_use = streams.any_belongs_to(id)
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
        let bytes = charged_bytes(head.size());
        let call = AdmittedCall {
            method,
            bytes,
            arrival,
            is_cancelled: false,
            cancellation,
            ticket: None,
        };
        self.calls.insert(id, call);
        debug_assert_eq!(self.window.in_flight(), self.calls.len(), "each call has one slot");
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
            Some(call @ AdmittedCall { arrival: None, .. }) => {
                call.cancel(exchange);
                return;
            }
            Some(_) => {
                self.forget(exchange, id);
                streams.discard_receivers(exchange, id);
            }
            None => {
                exchange.outbox.withdraw(id);
                exchange.outbox.cut_short(id.message().as_range());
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

pub(super) fn cancelled() -> Error {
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
