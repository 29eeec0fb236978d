//! A service that lets a test look inside a server in another guest.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, Context, Endpoint, Region, Streaming};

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
    /// Receives one item into a new region of `size` bytes, and returns that region's checksum.
    async fn store(&self, size: usize, items: Streaming<Bulk>) -> Result<u64, String>;
    /// What was stored last.
    async fn fetch(&self) -> Bulk;
    async fn copied_bytes(&self) -> u64;
}

pub fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

pub struct Inside {
    endpoint: Endpoint,
    held: std::sync::Arc<()>,
    stored: Mutex<Bulk>,
}

impl Inside {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, held: ().into(), stored: Mutex::default() }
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

    async fn store(&self, size: usize, mut items: Streaming<Bulk>) -> Result<u64, String> {
        let region = Region::new(vec![0; size]);
        self.endpoint.register(&region).await.map_err(|error| error.to_string())?;
        items.next_into(&region).await.unwrap().map_err(|error| error.to_string())?;
        let stored = region.read().await.unwrap();
        *self.stored.lock().unwrap() = stored.clone();
        Ok(checksum(&stored))
    }

    async fn fetch(&self) -> Bulk {
        self.stored.lock().unwrap().clone()
    }

    async fn copied_bytes(&self) -> u64 {
        self.endpoint.stats().traffic.bulk_bytes_copied
    }
}
