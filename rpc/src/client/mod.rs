//! The calling side: a handle that finds or makes a session, and waits for a reply or a deadline.
//!
//! A *session* is one established link to one server. A [`Connection`] outlives its sessions.

// From the top down: `connection` is the handle and `outgoing` makes its calls. `dialer` finds a
// call its session, or starts a `round` of handshakes. `upgrade` puts what those establish to use,
// through `session_task`, in the `session_set`, whose rules are in `servers`.
mod back_off;
mod builder;
mod connection;
mod dialer;
mod outgoing;
mod round;
mod servers;
mod session;
mod session_set;
mod session_task;
mod upgrade;

pub use builder::ClientBuilder;
pub use connection::{Connection, Outgoing};
pub(crate) use round::DialTarget;
pub use servers::Connectivity;
pub(crate) use servers::Selection;
