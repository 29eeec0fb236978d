//! What all of one daemon's Hadoop connections share: who is let in, and their budgets of memory.

use std::sync::Arc;

use verbline_access::Authority;
use verbline_conf::Config;
use verbline_rpc::{Endpoint, Limits};

use crate::memory::MemoryBudget;

/// Writes get `ipc.limits.buffered-bytes` divided by this. A datanode that runs out of those bytes
/// ends a write, and Hadoop's client would drop it from the pipeline for that. So most are left for
/// the pipelines that come from other datanodes.
const WRITE_MEMORY_DIVISOR: usize = 8;

/// One daemon's rules for Hadoop's clients.
pub struct Gate {
    /// `None` under `ipc.auth=none`.
    pub(crate) authority: Option<Arc<Authority>>,
    why_shut: Option<String>,
    pub(crate) endpoint: Endpoint,
    /// For large requests, and for the pieces of reads.
    pub(crate) memory: MemoryBudget,
    /// For the pieces that are on their way down a pipeline.
    pub(crate) write_memory: MemoryBudget,
}

impl Gate {
    /// It is shut if `config` asks for encryption, which these protocols would not give.
    pub fn new(
        config: &Config,
        endpoint: &Endpoint,
        authority: Option<Arc<Authority>>,
    ) -> Result<Self, verbline_conf::Error> {
        let why_shut = config.key_that_asks_for_sealing()?.map(|key| {
            format!(
                "this cluster does not serve hdfs://, since {key} asks for encryption, and Verbline \
                 has none for Hadoop's protocols; use swebhdfs://, or Verbline's own client"
            )
        });
        let bytes = endpoint.limits().buffered_bytes;
        Ok(Self {
            authority,
            why_shut,
            endpoint: endpoint.clone(),
            memory: MemoryBudget::new(bytes),
            write_memory: MemoryBudget::new(bytes / WRITE_MEMORY_DIVISOR),
        })
    }

    /// Why every client is refused, if that is so.
    pub fn why_shut(&self) -> Option<&str> {
        self.why_shut.as_deref()
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.endpoint.limits()
    }
}
