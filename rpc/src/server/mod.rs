//! The serving side: listening, admitting calls, running handlers, shutting down.

// From the top down: `builder` makes a `server_core` and returns a `handle`. The `listener` gives
// each connection a `session`, which looks each call up in `routes` and has its `runners` start it.
mod builder;
mod context;
mod handle;
mod incoming;
mod listener;
mod observer;
mod request;
mod routes;
mod runners;
mod running;
mod server_core;
mod session;
mod startup;
mod visitor;

pub use builder::ServerBuilder;
pub use context::Context;
pub use handle::Server;
pub use incoming::Incoming;
pub(crate) use listener::accept_in_memory;
pub use observer::ServedCall;
pub use request::{Answering, Request, Service};
pub use visitor::{Place, Visitor};
