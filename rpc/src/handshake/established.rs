//! What a handshake leaves, and how a client or a server starts a connection on it.

use std::sync::Arc;
use std::time::Instant;

use crate::ConnectionInfo;
use crate::endpoint_core::EndpointCore;
use crate::fabric::Quality;
use crate::machine::{Agreement, Machine, Quota, Role, Terms};
use crate::stats::{Monitor, Registration};
use crate::transport::{self, Link};

/// A connection that is ready for calls.
pub(crate) struct Established {
    pub link: Link,
    pub info: ConnectionInfo,
    pub agreement: Agreement,
    /// At a client, what its RDMA path is worth.
    pub quality: Option<Quality>,
    /// At a client, whether a later handshake may find a better path.
    pub may_improve: bool,
}

/// The bounds on the bytes that are buffered. All the connections of a server share theirs.
#[derive(Clone)]
pub(crate) struct Quotas {
    /// Large messages and the items of streams, as they are received.
    incoming: Arc<Quota>,
    /// Those that wait to be sent.
    outgoing: Arc<Quota>,
}

impl Quotas {
    /// With `bytes` for each direction.
    pub fn new(bytes: usize) -> Self {
        Self { incoming: Quota::new(bytes), outgoing: Quota::new(bytes) }
    }
}

impl Established {
    /// Gives the connection its machine, and lists it in the endpoint's statistics until the
    /// registration is dropped.
    pub fn open<R: Role>(
        self,
        endpoint: &EndpointCore,
        Quotas { incoming, outgoing }: Quotas,
        machine: impl FnOnce(&Terms, Instant) -> Machine<R>,
    ) -> (Arc<transport::SharedConnection<R>>, Registration) {
        let Self { link, info, agreement, .. } = self;
        let limits = endpoint.limits();
        let terms = Terms {
            agreement,
            peer_silence: limits.peer_silence,
            has_bulk_path: link.has_bulk_path(),
            incoming,
            outgoing,
            counters: Arc::default(),
        };
        let machine = machine(&terms, transport::now());
        let registered_bytes = link.registered_bytes();
        let rails = link.rail_counters();
        let monitor = Arc::new(Monitor { info, counters: terms.counters, rails, registered_bytes });
        let registration = Registration::new(&endpoint.registry, Arc::clone(&monitor));
        (transport::SharedConnection::new(link, machine, monitor, limits.nesting), registration)
    }
}
