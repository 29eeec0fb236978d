//! What a test needs to put a network of its own under an endpoint, and a daemon to serve another
//! protocol on its port. It is not part of the API.

pub use crate::server::{Place, Visitor};
pub use crate::sockets::{ByteStream, Listener, Network, Socket};
