//! What a handler can know about its call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::ConnectionInfo;
use crate::machine::Cancellation;
use crate::metadata::Metadata;
use crate::stats::Monitor;
use crate::transport::now;

/// What the calls of one connection have in common.
pub(super) struct ConnectionFacts {
    pub monitor: Arc<Monitor>,
    pub stopping: CancellationToken,
    pub client_name: Option<Arc<str>>,
    pub connected_at: Instant,
}

/// What is known about one call. A method gets it by taking `&Context` as its first argument.
///
/// A handler that has begun runs to its end, whatever its caller does, unless it watches
/// [`Self::cancelled`]. A clone that is kept after that holds up neither the connection nor a
/// shutdown.
#[derive(Clone)]
pub struct Context {
    pub(super) facts: Arc<ConnectionFacts>,
    pub(super) deadline: Instant,
    pub(super) cancellation: Arc<Cancellation>,
    pub(super) metadata: Metadata,
    /// What interceptors have left, in the order in which they did.
    pub(super) extensions: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Context {
    /// When the server accepted the call's connection. The call was made after that, however long
    /// it has been on its way.
    pub fn connected_at(&self) -> Instant {
        self.facts.connected_at
    }

    /// When the caller stops waiting.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The caller's address, and the transport that it uses.
    pub fn peer(&self) -> &ConnectionInfo {
        &self.facts.monitor.info
    }

    /// The name of the [`Account`](crate::Account) whose key the caller has proved. `None` if it
    /// holds the shared secret, or if the server asks for none.
    pub fn client_name(&self) -> Option<&str> {
        self.facts.client_name.as_deref()
    }

    /// A value that the caller set with
    /// [`Connection::with_metadata`](crate::Connection::with_metadata).
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)
    }

    /// The value of this type that an interceptor has left with
    /// [`Call::set_extension`](crate::Call::set_extension).
    pub fn extension<T: 'static>(&self) -> Option<&T> {
        self.extensions.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// Whether the server is shutting down. It still waits for this call and its streams, until
    /// its [grace](crate::ServerBuilder::shutdown_grace) ends.
    pub fn is_draining(&self) -> bool {
        self.facts.stopping.is_cancelled()
    }

    /// Waits until [`Self::is_draining`]. The future outlives the context, so a stream can end with
    /// `source.take_until(context.draining())`. Cancel-safe.
    pub fn draining(&self) -> impl Future<Output = ()> + Send + use<> {
        self.facts.stopping.clone().cancelled_owned()
    }

    /// Whether nobody waits for the reply any more: the call was dropped, its deadline has
    /// passed, or its connection is gone.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled() || now() >= self.deadline
    }

    /// Waits until [`Self::is_cancelled`]. Cancel-safe.
    pub async fn cancelled(&self) {
        // On a paused clock, both ends see the deadline at once. The caller must see it first.
        let just_after = self.deadline + Duration::from_millis(1);
        // The deadline and a cancellation both end the wait.
        let _ = tokio::time::timeout_at(just_after.into(), self.cancellation.cancelled()).await;
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Context").field("peer", &self.peer().peer_addr).finish_non_exhaustive()
    }
}
