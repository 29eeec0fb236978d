//! A service that lets a test look inside a server in another guest.

use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, Context, Endpoint};

/// The library's own counters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    pub connections: usize,
    pub queue_pairs: usize,
    pub regions: usize,
    pub registered_bytes: usize,
    pub held_calls: usize,
}

#[verbline_rpc::service(name = "probe")]
pub trait Probe {
    async fn holdings(&self) -> Holdings;
    /// Keeps `value` until the call is cancelled.
    async fn hold(&self, context: &Context, value: Bulk);
    async fn repeat(&self, text: String, value: Bulk) -> (String, Bulk);
}

pub struct Inside {
    endpoint: Endpoint,
    held: std::sync::Arc<()>,
}

impl Inside {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, held: ().into() }
    }
}

impl Probe for Inside {
    async fn holdings(&self) -> Holdings {
        let stats = self.endpoint.stats();
        Holdings {
            connections: stats.connections.len(),
            queue_pairs: stats.queue_pairs,
            regions: stats.regions,
            registered_bytes: stats.registered_bytes,
            held_calls: std::sync::Arc::strong_count(&self.held) - 1,
        }
    }

    async fn hold(&self, context: &Context, _value: Bulk) {
        let _counted = std::sync::Arc::clone(&self.held);
        context.cancelled().await;
    }

    async fn repeat(&self, text: String, value: Bulk) -> (String, Bulk) {
        (text, value)
    }
}
