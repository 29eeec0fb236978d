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
//! A *message* is a request, a reply or a batch of a stream's items. Its *parts* are its body and
//! its attachments, which are its large `Bulk` values. A *piece* is a stretch of one part. It
//! travels in a fragment frame, or on RDMA's bulk path.
//!
//! # Contract
//!
//! [`Machine`] has four kinds of method:
//!
//! | Kind | Called by | Methods |
//! |---|---|---|
//! | Input | A link | `note_input`, then `on_raw_frame`, `on_frame` or `on_piece` |
//! | Requests | Callers, handlers, streams | `start_call`, `answer`, `send_batch`, `poll_*`, … |
//! | Time | The driver | `advance`, and at the end `close` |
//! | Output | Whoever has called the others | `outbox`, `collect_wakers`, `take_new_timeout` |
//!
//! The machine wakes nobody and sends nothing by itself. So whoever calls it must:
//!
//! 1. After any method, wake the tasks of `collect_wakers`, once it has released its lock. A
//!    `poll_*` method that is pending has stored its waker, which comes out there.
//! 2. After input to a server, run the handlers of `take_events`, and `answer` each of them.
//! 3. Call `advance` after input, when `must_advance` says so, and at the last time that
//!    `take_new_timeout` gave. Input comes first, so that a reply which is there beats its
//!    deadline, and a peer that has spoken is not taken for silent.
//! 4. Send the outbox's frames in order. This comes last, since each step above can add some.
//! 5. End the connection if input or `advance` fails, and then call `close`. That fails all that is
//!    under way. Requests may still follow it, but no input.
//!
//! In return, each call and each stream ends exactly once, and bad input is an error, never a
//! panic. No method runs the application's code, so all of them are short and may run under a lock.

mod backlog;
mod client;
mod ending;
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

pub(crate) use client::{Calling, EncodedRequest, Unanswered};
pub(crate) use ending::{Ending, aborted};
pub(crate) use ids::{CallId, StreamId};
pub(crate) use inbox::{LentBuffer, PieceData};
pub(crate) use outbox::Outbox;
pub(crate) use pieces::Piece;
pub(crate) use quota::Quota;
pub(crate) use role::Role;
pub use server::Method;
pub(crate) use server::{Arrival, Cancellation, Event, LINGER, Methods, Serving, at_limit};
pub(crate) use sink::Sink;
pub(crate) use state::{Machine, Progress};
pub(crate) use terms::{Agreement, Terms};
