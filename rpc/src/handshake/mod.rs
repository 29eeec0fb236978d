//! The exchange over TCP that turns a socket into a link: version, authentication, limits,
//! the choice of transport, queue pair parameters, and proof of the RDMA path.

// `client` and `server` have each end's steps in order: the `greeting`, the `terms`, the search for
// RDMA paths, and the `settlement`. In the search the client is `leading` and the server
// `following`; a `switchboard` runs each `attempt` over the one `channel`.
mod addressing;
mod attempt;
mod attempt_channel;
mod channel;
mod client;
mod established;
mod following;
mod greeting;
mod leading;
mod memory;
pub(crate) mod message;
mod server;
mod settlement;
mod stranger;
mod switchboard;
mod terms;
mod trail;

pub(crate) use attempt::loop_back;
pub(crate) use client::{connect, resolve, try_every_pair};
pub(crate) use established::{Established, Quotas};
pub(crate) use leading::Aim;
pub(crate) use memory::in_memory;
pub(crate) use server::{Accepted, HandshakeStart, accept, turn_away};
pub(crate) use terms::no_fallback;
pub(crate) use trail::{Step, Trail};
