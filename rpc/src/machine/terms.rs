//! What a machine is set up with.

use std::sync::Arc;
use std::time::Duration;

use super::quota::Quota;
use crate::stats::Counters;

/// What both ends keep to, as settled in the handshake.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Agreement {
    /// The largest message, and also the window of request bytes in flight.
    pub message_size: usize,
    /// The window of calls in flight.
    pub calls: usize,
}

pub(crate) struct Terms {
    pub agreement: Agreement,
    pub peer_silence: Duration,
    pub has_bulk_path: bool,
    /// For large requests and the items of streams. A server's connections share one.
    pub incoming: Arc<Quota>,
    /// For large replies and items that wait to be sent. A server's connections share one.
    pub outgoing: Arc<Quota>,
    pub counters: Arc<Counters>,
}

#[cfg(any(test, fuzzing))]
impl Terms {
    /// Those of a connection over TCP that has `limits` at both ends, with quotas of its own.
    pub fn with_limits(limits: &crate::Limits) -> Self {
        Self {
            agreement: Agreement {
                message_size: limits.message_size,
                calls: limits.calls_in_flight,
            },
            peer_silence: limits.peer_silence,
            has_bulk_path: false,
            incoming: Quota::new(limits.buffered_bytes),
            outgoing: Quota::new(limits.buffered_bytes),
            counters: Arc::default(),
        }
    }
}
