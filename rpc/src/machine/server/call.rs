//! One call at the server: what the driver is told of it, and the machine's own record.

use std::sync::Arc;
use std::time::Instant;

use super::cancellation::Cancellation;
use crate::codec::Payload;
use crate::machine::backlog::Ticket;
use crate::machine::exchange::Exchange;
use crate::machine::ids::CallId;

/// What the driver must do for the machine.
pub(crate) enum Event {
    /// Run the handler, and [answer](crate::machine::Machine::answer) the call however that goes.
    Arrived(Arrival, Payload),
    /// Report a call that has been refused, with its method's number if the server has that.
    Refused(Option<usize>),
}

/// What a request's first frame has told.
pub(crate) struct Arrival {
    pub id: CallId,
    pub method: usize,
    pub time: Instant,
    pub timeout_ms: u32,
    /// How many bytes at the end of the payload's body are metadata.
    pub metadata_length: u16,
    /// For a method that takes a context.
    pub cancellation: Option<Arc<Cancellation>>,
}

/// A call from its first frame until it is answered.
pub(super) struct AdmittedCall {
    pub method: usize,
    /// What it takes from the window of bytes, and from the server's quota.
    pub bytes: usize,
    /// Kept until the whole request has come. `None` thus means that it is with its handler.
    pub arrival: Option<Box<Arrival>>,
    pub is_cancelled: bool,
    pub cancellation: Option<Arc<Cancellation>>,
    /// Its turn in the backlog, while its handler waits to start.
    pub ticket: Option<Ticket>,
}

impl AdmittedCall {
    pub fn cancel(&mut self, exchange: &mut Exchange) {
        self.is_cancelled = true;
        self.cancellation.iter().for_each(|cancellation| cancellation.cancel());
        let waiting = exchange.outbox.backlog.leave(&mut self.ticket);
        exchange.wake(waiting);
    }
}
