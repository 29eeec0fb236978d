//! One call at the client: its request, and where it stands with the server and with its caller.

use std::task::Waker;
use std::time::Instant;

use super::admission::CallCost;
use crate::Error;
use crate::codec::Payload;
use crate::machine::exchange::Exchange;
use crate::region::WeakDestination;

#[derive(Debug, Clone)]
pub(crate) struct EncodedRequest {
    pub method: &'static str,
    /// How many bytes at the end of the payload's body are metadata.
    pub metadata_length: u16,
    pub is_one_way: bool,
    pub payload: Payload,
    /// Where the reply's attachments are to arrive.
    pub destination: Option<WeakDestination>,
}

#[cfg(any(test, fuzzing))]
impl EncodedRequest {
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
    Unsent(Box<EncodedRequest>),
}

pub(super) type Outcome = Result<Payload, Unanswered>;

/// Where a call stands with the server.
pub(super) enum CallStage {
    WaitingForRoom(Box<EncodedRequest>),
    InFlight,
    Over,
}

/// Where a call stands with its caller.
pub(super) enum CallerState {
    Waiting(Option<Waker>),
    Answered(Outcome),
    Gone,
}

/// A call that the client still has a record of. It is forgotten once it is over and its caller
/// has gone.
pub(super) struct OutstandingCall {
    pub stage: CallStage,
    pub caller: CallerState,
    pub cost: CallCost,
    pub deadline: Instant,
    pub destination: Option<WeakDestination>,
}

impl OutstandingCall {
    /// Tells the caller, unless it has been told or has gone.
    #[inline]
    pub fn answer(&mut self, exchange: &mut Exchange, outcome: Outcome) {
        if let CallerState::Waiting(waker) = &mut self.caller {
            exchange.wake(waker.take());
            self.caller = CallerState::Answered(outcome);
        }
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.caller, CallerState::Waiting(_))
    }
}
