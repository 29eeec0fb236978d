//! This datanode as a member of its cluster: all that a link to a namenode works with.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use verbline_access::Authority;
use verbline_protocol::{RunId, Usage};
use verbline_rpc::Endpoint;

use super::namenodes::KnownNamenodes;
use crate::address::Announcer;
use crate::copier::Copier;
use crate::scanner::Scanner;
use crate::store::Store;

pub(crate) struct Member {
    pub run: RunId,
    /// A latch, which the first registration cancels.
    pub registered: CancellationToken,
    pub store: Arc<Store>,
    pub copier: Arc<Copier>,
    pub scanner: Scanner,
    pub endpoint: Endpoint,
    pub announcer: Announcer,
    pub authority: Option<Arc<Authority>>,
    /// Between two heartbeats.
    pub interval: Duration,
    pub namenodes: KnownNamenodes,
}

impl Member {
    pub(super) fn usage(&self) -> Usage {
        let traffic = self.endpoint.stats().traffic;
        Usage {
            bulk_bytes_received: traffic.bulk_bytes_received,
            bulk_bytes_sent: traffic.bulk_bytes_sent,
            bulk_bytes_copied: traffic.bulk_bytes_copied,
            frame_bytes_received: traffic.frame_bytes_received,
            frame_bytes_sent: traffic.frame_bytes_sent,
            ..self.store.usage()
        }
    }
}
