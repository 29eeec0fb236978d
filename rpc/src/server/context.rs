//! What a handler can know about its call.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use super::cancellation::Cancellation;
use super::request::Peer;
use crate::ConnectionInfo;
use crate::metadata::Metadata;

/// The circumstances of one call. A method gets it by taking `&Context` as its first argument.
///
/// A handler that has begun runs to its end, whatever its caller does, unless it watches
/// [`Self::cancelled`].
#[derive(Clone)]
pub struct Context {
    pub(super) peer: Arc<Peer>,
    pub(super) arrived: tokio::time::Instant,
    pub(super) deadline: tokio::time::Instant,
    pub(super) cancellation: Arc<Cancellation>,
    pub(super) metadata: Metadata,
}

impl Context {
    /// When the caller stops waiting.
    pub fn deadline(&self) -> Instant {
        self.deadline.into_std()
    }

    /// The caller's address, and the transport that it uses.
    pub fn peer(&self) -> &ConnectionInfo {
        &self.peer.monitor.info
    }

    /// A value that the caller set with [`Connection::with_metadata`](crate::Connection::with_metadata).
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)
    }

    /// Whether nobody waits for the reply any more: the call was dropped, its deadline has
    /// passed, or its connection is gone.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled() || tokio::time::Instant::now() >= self.deadline
    }

    /// Waits until [`Self::is_cancelled`]. Cancel-safe.
    pub async fn cancelled(&self) {
        // Either end is the answer.
        let _ = tokio::time::timeout_at(self.deadline, self.cancellation.cancelled()).await;
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Context").field("peer", &self.peer().peer_addr).finish_non_exhaustive()
    }
}
