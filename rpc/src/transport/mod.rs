//! Runs a [`Machine`](crate::machine::Machine) on a link, over RDMA or a socket.
//!
//! The tasks that use a connection reach both through a [`SharedConnection`]. The [`Driver`] is the
//! one task that receives and keeps time. Whoever has a frame sends it, unless others are likely to
//! follow; then the driver sends them together.

mod alarm;
mod driver;
mod link;
mod locked_machine;
pub(crate) mod rdma;
mod shared;
mod socket;
mod streams;
mod turn;

use std::time::Instant;

use tracing::{Instrument, Span};

pub(crate) use driver::{Driver, Duties};
pub(crate) use link::Link;
pub(crate) use shared::SharedConnection;
pub(crate) use socket::SocketLink;
pub(crate) use streams::{readers, start_sources};

/// The runtime's time, which a test can pause.
#[inline]
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Spawns a connection's task. A span that is off is left out, as it would cost every poll.
pub(crate) fn spawn_in(span: &Span, task: impl Future<Output = ()> + Send + 'static) {
    if span.is_disabled() {
        tokio::spawn(task);
    } else {
        tokio::spawn(task.instrument(span.clone()));
    }
}
