//! `bench serve`: the service that `bench rpc` calls.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use verbline_conf::Config;
use verbline_rpc::{Bulk, Endpoint, Region, Streaming};

use crate::process::StopSignals;

/// The largest that `Endpoint::buffer` gives from registered memory.
const LARGEST_BUFFER: u32 = 1 << 20;

#[verbline_rpc::service(name = "bench")]
pub trait Bench {
    async fn echo(&self, value: Bulk) -> Bulk;
    #[rpc(inline)]
    async fn echo_inline(&self, value: Bulk) -> Bulk;
    /// Returns the value's length.
    async fn sink(&self, value: Bulk) -> u64;
    #[rpc(inline)]
    async fn sink_inline(&self, value: Bulk) -> u64;
    /// Streams `count` values of `size` bytes.
    async fn produce(&self, size: u32, count: u32) -> Result<Streaming<Bulk>, String>;
}

#[verbline_rpc::service(name = "evolvable-bench", evolvable)]
pub trait EvolvableBench {
    async fn echo(&self, value: Bulk) -> Bulk;
}

struct Responder(Endpoint);

impl EvolvableBench for Responder {
    async fn echo(&self, value: Bulk) -> Bulk {
        value
    }
}

impl Bench for Responder {
    async fn echo(&self, value: Bulk) -> Bulk {
        value
    }

    async fn echo_inline(&self, value: Bulk) -> Bulk {
        value
    }

    async fn sink(&self, value: Bulk) -> u64 {
        value.len() as u64
    }

    async fn sink_inline(&self, value: Bulk) -> u64 {
        value.len() as u64
    }

    async fn produce(&self, size: u32, count: u32) -> Result<Streaming<Bulk>, String> {
        if size as usize > self.0.limits().message_size {
            return Err(format!("{size} bytes are over the server's ipc.limits.message-size"));
        }
        Ok(Streaming::new(stream::repeat(random_payload(&self.0, size)).take(count as usize)))
    }
}

/// In registered memory, where there is any.
pub fn random_payload(endpoint: &Endpoint, size: u32) -> Bulk {
    if size > LARGEST_BUFFER
        && let Some(mut payload) = Region::new(vec![0; size as usize]).try_write()
    {
        fastrand::fill(&mut payload);
        return payload.freeze();
    }
    let mut payload = endpoint.buffer(size as usize);
    payload.resize(size as usize, 0);
    fastrand::fill(&mut payload);
    payload.freeze()
}

pub async fn serve(config: &Config, address: &str) -> Result<()> {
    config.create_secret_if_absent()?;
    let endpoint = config.endpoint()?;
    let plain = BenchServer::new(Responder(endpoint.clone()));
    let evolvable = EvolvableBenchServer::new(Responder(endpoint.clone()));
    let server = endpoint.server().add(plain).add(evolvable).bind(address).await?;
    let mut signals = StopSignals::catch()?;
    tracing::info!("the benchmark server listens on {}", server.local_addr());
    signals.received().await;
    server.shutdown().await;
    Ok(())
}
