//! Connections to datanodes, shared by all reads and writes of one process.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use verbline_protocol::BlocksClient;
use verbline_rpc::Endpoint;

use crate::RunningClock;

/// Unused connections are let go, at a later look-up, after this long. Each closes once its calls
/// and streams have ended.
const IDLE_LIMIT: Duration = Duration::from_secs(300);

struct Peer {
    client: BlocksClient,
    last_asked_for: Instant,
}

/// One connection for each address.
pub struct Peers {
    endpoint: Endpoint,
    clock: RunningClock,
    by_address: Mutex<HashMap<String, Peer>>,
}

impl Peers {
    /// No connection is made until it is needed.
    pub fn new(endpoint: Endpoint, clock: RunningClock) -> Self {
        Self { endpoint, clock, by_address: Mutex::default() }
    }

    /// The clock by which their silence is judged.
    pub fn clock(&self) -> &RunningClock {
        &self.clock
    }

    /// The datanode at `address`.
    pub fn datanode(&self, address: &str) -> BlocksClient {
        let now = Instant::now();
        let mut all = self.by_address.lock();
        if let Some(peer) = all.get_mut(address) {
            peer.last_asked_for = now;
            return peer.client.clone();
        }
        all.retain(|_, peer| now - peer.last_asked_for < IDLE_LIMIT);
        let client = BlocksClient::new(self.endpoint.connect_lazy(address));
        all.insert(address.to_owned(), Peer { client: client.clone(), last_asked_for: now });
        client
    }
}
