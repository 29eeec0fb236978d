//! Sets up a connection to one of several servers, or to all of them.

use std::sync::Arc;

use super::connection::Connection;
use super::round::DialTarget;
use super::servers::Selection;
use crate::Error;
use crate::endpoint_core::EndpointCore;

/// The servers of a [`Connection`] that is not yet made; see
/// [`Endpoint::client`](crate::Endpoint::client).
///
/// By default, calls go to the first address that works, and stay there until that connection ends
/// or its server shuts down. Then the names are resolved again, and tried in order. An address that
/// is slow to answer has a start of one second on the next.
#[derive(Debug, Clone)]
#[must_use]
pub struct ClientBuilder {
    endpoint: Arc<EndpointCore>,
    addresses: Vec<String>,
    selection: Selection,
}

impl ClientBuilder {
    pub(crate) fn new(endpoint: Arc<EndpointCore>, addresses: Vec<String>) -> Self {
        Self { endpoint, addresses, selection: Selection::FirstThatWorks }
    }

    /// Connects to every address of every name, and spreads calls over those that work, with fewer
    /// for a server that is slow. While calls are made, a server that is down is tried again about
    /// every second, and the names are resolved again every 30 s.
    pub fn spread(mut self) -> Self {
        self.selection = Selection::Spread;
        self
    }

    /// Waits until one server is connected. Cancel-safe.
    ///
    /// # Errors
    /// As [`Endpoint::connect`](crate::Endpoint::connect), if no address works.
    pub async fn connect(self) -> Result<Connection, Error> {
        let connection = self.connect_lazy();
        connection.info().await.map(|_| connection)
    }

    /// A connection that is made at its first call.
    pub fn connect_lazy(self) -> Connection {
        let target = DialTarget::Addresses(self.addresses);
        Connection::new(self.endpoint, target, self.selection)
    }
}
