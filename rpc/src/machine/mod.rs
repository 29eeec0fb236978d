//! One end of a connection as a state machine, with no I/O, no timer and no task.
//!
//! Frames, the time and the application's requests go in. Frames, wakers and the next timeout
//! come out. [`crate::transport`] runs a machine on a link; the tests step two against each other.
//!
//! | Part | Job |
//! |---|---|
//! | [`Machine`] | Routes frames to the parts below, and decides when the connection ends |
//! | [`Calling`], [`Serving`] | The client's and the server's account of calls |
//! | [`Streams`] | The credit and the buffered items of each stream |
//! | [`Outbox`], [`Inbox`](inbox::Inbox) | Cut messages into frames, and join them again |
//!
//! No method runs the application's code, so all of them are short and may run under a lock.

mod backlog;
mod client;
mod exchange;
pub(crate) mod frame;
mod ids;
mod inbox;
mod liveness;
mod message;
mod outbox;
mod pieces;
mod placed;
mod quota;
mod role;
mod server;
mod sink;
mod state;
mod stream_queues;
mod streams;
mod terms;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use client::{Calling, Request, Unanswered};
pub(crate) use ids::{CallId, StreamId};
pub(crate) use inbox::{Data, Lent};
pub(crate) use outbox::Outbox;
pub(crate) use pieces::Piece;
pub(crate) use quota::Quota;
pub(crate) use role::Role;
pub use server::Method;
pub(crate) use server::{Arrival, Cancellation, Event, LINGER, Methods, Serving, at_limit};
pub(crate) use sink::Sink;
pub(crate) use state::{Ending, Machine, Progress, aborted};
pub(crate) use terms::{Agreement, Terms};
