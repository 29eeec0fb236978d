//! What all of one daemon's Hadoop connections share: who may come in, and how much memory they take.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use verbline_access::Authority;
use verbline_conf::Config;
use verbline_protocol::PACKET_SIZE;
use verbline_rpc::{Endpoint, Limits};

/// What a transfer works with once the memory for large pieces is taken.
pub(crate) const SMALL_PIECE: usize = 64 << 10;

/// Large pieces of writes get this part of `ipc.limits.buffered-bytes`. A datanode that runs out ends a
/// write, and Hadoop's client would drop it for that. So this leaves room for what other pipelines bring.
const SHARE_FOR_WRITES: usize = 8;

/// One daemon's rules for Hadoop's clients.
pub struct Gate {
    /// `None` under `ipc.auth=none`.
    pub(crate) authority: Option<Arc<Authority>>,
    /// Why nobody comes in, if so.
    pub(crate) shut: Option<String>,
    pub(crate) endpoint: Endpoint,
    /// One permit for each byte of large requests, and of large pieces that are being read.
    memory: Arc<Semaphore>,
    /// The same for large pieces that are on their way down a pipeline.
    memory_for_writes: Arc<Semaphore>,
}

/// The right to hold one piece of a block in memory.
#[derive(Debug)]
pub(crate) struct Room {
    pub size: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Room {
    /// Clients that stall can take all the large pieces, but that only slows the others.
    fn take_from(memory: &Arc<Semaphore>) -> Self {
        let permit = Arc::clone(memory).try_acquire_many_owned(PACKET_SIZE as u32).ok();
        Self { size: if permit.is_some() { PACKET_SIZE } else { SMALL_PIECE }, _permit: permit }
    }
}

impl Gate {
    /// It is shut if `config` asks for encryption, which these protocols would not give.
    pub fn new(
        config: &Config,
        endpoint: &Endpoint,
        authority: Option<Arc<Authority>>,
    ) -> Result<Self, verbline_conf::Error> {
        let shut = config.key_that_asks_for_sealing()?.map(|key| {
            format!(
                "this cluster does not serve hdfs://, since {key} asks for encryption, and Verbline \
                 has none for Hadoop's protocols; use swebhdfs://, or Verbline's own client"
            )
        });
        let bytes = endpoint.limits().buffered_bytes;
        Ok(Self {
            authority,
            shut,
            endpoint: endpoint.clone(),
            memory: Arc::new(Semaphore::new(bytes)),
            memory_for_writes: Arc::new(Semaphore::new(bytes / SHARE_FOR_WRITES)),
        })
    }

    /// Why nobody comes in, if so.
    pub fn why_shut(&self) -> Option<&str> {
        self.shut.as_deref()
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.endpoint.limits()
    }

    /// It never waits.
    pub(crate) fn take_memory(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.memory).try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    pub(crate) fn room_for_reading(&self) -> Room {
        Room::take_from(&self.memory)
    }

    pub(crate) fn room_for_writing(&self) -> Room {
        Room::take_from(&self.memory_for_writes)
    }
}
