//! Joins a client to a server in the same process. Neither of those two modules knows the other.

use std::sync::Arc;

use crate::client::{DialTarget, Selection};
use crate::server::accept_in_memory;
use crate::{Connection, Server};

impl Server {
    /// A connection to this server through memory, which is made at its first call.
    ///
    /// It needs no socket, device or secret. Calls are encoded, checked and limited as on any other
    /// connection, and their deadlines follow tokio's clock even while a test has paused it.
    pub fn connect_in_memory(&self) -> Connection {
        let server = Arc::downgrade(&self.core);
        let target = DialTarget::Memory(Arc::new(move || accept_in_memory(&server)));
        Connection::new(Arc::clone(&self.core.endpoint), target, Selection::FirstThatWorks)
    }
}
