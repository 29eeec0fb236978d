//! The client's account of calls. This file has what callers ask of it.
//!
//! A call waits until the windows have room, is in flight, and is then over. It keeps its room
//! until the server has ended it, with a reply, a failure or a cancel frame, even if its caller has
//! long gone. Both ends thus always agree on the count.

mod admission;
mod call;
mod call_table;
mod calling;
mod deadlines;

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use self::admission::CallCost;
use self::call::{CallStage, CallerState, Outcome, OutstandingCall};
pub(crate) use self::call::{EncodedRequest, Unanswered};
pub(crate) use self::calling::Calling;
use self::calling::{cancelled, drop_streams, send_request};
use super::exchange::store_waker;
use super::frame::Frame;
use super::ids::CallId;
use super::message::charged_bytes;
use super::state::Machine;
use super::terms::Terms;
use crate::codec::too_large;
use crate::fabric::Side;

impl Machine<Calling> {
    pub fn client(terms: &Terms, now: Instant) -> Self {
        Self::new(Calling::new(terms, now), Side::Client, terms, now)
    }

    /// Sends a request, or has it wait for room. The caller must see the call to its end with
    /// [`Self::poll_reply`], or else [abandon](Self::abandon) it.
    #[inline]
    pub fn start_call(
        &mut self,
        request: EncodedRequest,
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
        let cost =
            CallCost { method: role.intern_method(request.method), bytes: charged_bytes(size) };
        let deadline = now + timeout;
        exchange.now = now;
        exchange.time_out_by(role.deadlines.add(id, deadline));
        let destination = request.destination.clone();
        let stage = if role.admission.try_enter(cost) {
            send_request(exchange, streams, id, request, timeout);
            CallStage::InFlight
        } else {
            role.admission.wait(id, cost);
            CallStage::WaitingForRoom(Box::new(request))
        };
        let caller = CallerState::Waiting(Some(waker.clone()));
        role.calls.insert(id, OutstandingCall { stage, caller, cost, deadline, destination });
        role.admit_waiting(exchange, streams);
        Ok(id)
    }

    /// Ready once the call no longer waits for room; true if its streams have been opened.
    pub fn poll_sent(&mut self, id: CallId, waker: &Waker) -> Poll<bool> {
        match self.role.calls.get_mut(id) {
            Some(OutstandingCall {
                stage: CallStage::WaitingForRoom(_),
                caller: CallerState::Waiting(slot),
                ..
            }) => {
                store_waker(slot, waker);
                Poll::Pending
            }
            Some(OutstandingCall { caller: CallerState::Answered(Err(_)), .. }) | None => {
                Poll::Ready(false)
            }
            Some(_) => Poll::Ready(true),
        }
    }

    /// Once this is ready, the caller is done with the call, and owns the reply's streams.
    #[inline]
    pub fn poll_reply(&mut self, id: CallId, waker: &Waker) -> Poll<Outcome> {
        let Some(call) = self.role.calls.get_mut(id) else {
            return Poll::Ready(Err(Unanswered::Failed(cancelled())));
        };
        if let CallerState::Waiting(slot) = &mut call.caller {
            store_waker(slot, waker);
            return Poll::Pending;
        }
        let caller = std::mem::replace(&mut call.caller, CallerState::Gone);
        if matches!(call.stage, CallStage::Over) {
            self.role.calls.remove(id);
        }
        match caller {
            CallerState::Answered(outcome) => Poll::Ready(outcome),
            CallerState::Waiting(_) | CallerState::Gone => {
                Poll::Ready(Err(Unanswered::Failed(cancelled())))
            }
        }
    }

    /// The caller has dropped the call before its end.
    pub fn abandon(&mut self, id: CallId, now: Instant) {
        let Self { exchange, streams, role, .. } = self;
        let Some(call) = role.calls.get_mut(id) else { return };
        exchange.now = now;
        match std::mem::replace(&mut call.caller, CallerState::Gone) {
            CallerState::Waiting(_) => role.cancel(exchange, streams, id),
            CallerState::Answered(Ok(_)) if streams.any_belongs_to(id) => {
                drop_streams(exchange, streams, id, &cancelled());
                exchange.outbox.send_control(Frame::Cancel(id));
            }
            CallerState::Answered(_) | CallerState::Gone => {}
        }
        role.forget_if_done(id);
    }

    /// The last handle has been dropped. The connection closes once its streams have ended.
    pub fn release(&mut self) {
        self.role.is_released = true;
        self.role.stop_taking_calls(&mut self.exchange);
    }
}
