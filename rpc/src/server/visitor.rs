//! Clients of another protocol that shares the server's port, and its limits.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::machine::at_limit;
use crate::sockets::Socket;

pub(super) struct OtherProtocol {
    pub first_bytes: Vec<u8>,
    pub serve: Box<dyn Fn(Visitor) -> BoxFuture<'static, ()> + Send + Sync>,
}

/// A connection that speaks another protocol.
#[non_exhaustive]
pub struct Visitor {
    /// With all but the first byte still to be read.
    pub socket: Box<dyn Socket>,
    /// That byte.
    pub first_byte: u8,
    /// The client's address.
    pub peer: SocketAddr,
    /// When it was accepted.
    pub began: Instant,
    /// To be held for as long as it is open.
    pub place: Place,
    /// Cancelled when the server stops. The connection is dropped once the grace is over.
    pub stopping: CancellationToken,
}

impl fmt::Debug for Visitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Visitor").field("peer", &self.peer).finish_non_exhaustive()
    }
}

/// A place among the server's pending handshakes, and later among its connections.
#[derive(Debug)]
pub struct Place {
    pub(super) _permit: OwnedSemaphorePermit,
    pub(super) connections: ConnectionPermits,
}

/// One permit for each connection that a server may hold.
#[derive(Debug, Clone)]
pub(super) struct ConnectionPermits {
    permits: Arc<Semaphore>,
    limit: usize,
}

impl ConnectionPermits {
    pub fn new(limit: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(limit)), limit }
    }

    /// A permit for one more, without waiting.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Error> {
        let permit = Arc::clone(&self.permits).try_acquire_owned();
        permit.map_err(|_| at_limit("connections", self.limit))
    }
}

impl Place {
    /// Counts it as a connection from now on. This is for a client that has proved itself.
    ///
    /// # Errors
    /// If the server has as many as it may.
    pub fn admit(&mut self) -> Result<(), Error> {
        self._permit = self.connections.admit()?;
        Ok(())
    }
}
