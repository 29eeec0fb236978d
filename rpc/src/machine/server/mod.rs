//! The server's account of calls. This file has what the driver and handlers ask of it.
//!
//! Each request that arrives comes out of `take_events`, waits in `poll_start`, and must then be
//! given to `answer`, even if it has been cancelled. That frees its room in the windows, and ends
//! it at the client with a reply, a failure or a cancel frame.

mod call;
mod call_map;
mod cancellation;
mod methods;
mod serving;

use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

pub(crate) use self::call::{Arrival, Event};
pub(crate) use self::cancellation::Cancellation;
pub use self::methods::Method;
pub(crate) use self::methods::Methods;
pub(crate) use self::serving::{LINGER, Serving, at_limit};
use self::serving::{Phase, cancelled};
use super::frame::Frame;
use super::ids::CallId;
use super::message::{Message, charged_bytes};
use super::state::Machine;
use super::terms::Terms;
use crate::Error;
use crate::codec::Payload;
use crate::fabric::Side;

impl Machine<Serving> {
    pub fn server(methods: Arc<Methods>, max_streams: usize, terms: &Terms, now: Instant) -> Self {
        Self::new(Serving::new(methods, max_streams, terms), Side::Server, terms, now)
    }

    /// Exchanges the empty list `events` for those that have happened.
    #[inline]
    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        debug_assert!(events.is_empty(), "an event that is swapped back in would happen twice");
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

    /// Ends a call. If it has been cancelled, the client gets a cancel frame instead.
    #[inline]
    pub fn answer(&mut self, id: CallId, answer: Result<Payload, Error>) {
        let Self { exchange, streams, role, .. } = self;
        let Some(call) = role.forget(exchange, id) else { return };
        match answer {
            Ok(payload) if !call.is_cancelled => {
                if charged_bytes(payload.size()) > 0 {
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
