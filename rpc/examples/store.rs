//! A key-value store with large values, its own error type, a secret and a deadline.
//!
//!     cargo run --example store

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use verbline_rpc::{Bulk, CallError, Context, Endpoint, Secret};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum StoreError {
    #[error("there is no key {0:?}")]
    NotFound(String),
}

#[verbline_rpc::service(name = "store")]
trait Store {
    async fn put(&self, key: String, value: Bulk) -> Result<(), StoreError>;
    async fn get(&self, context: &Context, key: String) -> Result<Bulk, StoreError>;
}

#[derive(Default)]
struct InMemory(RwLock<HashMap<String, Bulk>>);

impl Store for InMemory {
    async fn put(&self, key: String, value: Bulk) -> Result<(), StoreError> {
        self.0.write().await.insert(key, value);
        Ok(())
    }

    async fn get(&self, context: &Context, key: String) -> Result<Bulk, StoreError> {
        println!("server: {} asks for {key:?}", context.peer().peer_addr);
        self.0.read().await.get(&key).cloned().ok_or(StoreError::NotFound(key))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Across hosts, both ends would read the same random bytes from a file.
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)?;
    let endpoint = Endpoint::builder().secret(Secret::new(secret)?).build()?;
    let server =
        endpoint.server().add(StoreServer::new(InMemory::default())).bind("127.0.0.1:0").await?;
    let store = StoreClient::new(endpoint.connect(server.local_addr()).await?);
    println!("connected over {}", store.connection().info().await?.path);

    // Filled in registered memory, so that RDMA sends it without a copy.
    let mut value = endpoint.buffer(1 << 20);
    value.resize(1 << 20, b'v');
    store.put("large".into(), value.freeze()).await?;

    for key in ["large", "absent"] {
        match store.with_timeout(Duration::from_secs(10)).get(key.into()).await {
            Ok(value) => println!("{key}: {} bytes", value.len()),
            Err(CallError::Service(error)) => println!("{key}: {error}"),
            Err(other) => return Err(other.into()),
        }
    }
    println!("{:#?}", endpoint.stats().traffic);
    server.shutdown().await;
    Ok(())
}
