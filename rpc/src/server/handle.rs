//! The application's handle to a running server, and its shutdown.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use super::server_core::ServerCore;

/// A running server. Dropping it begins a shutdown without waiting for the end.
#[must_use = "dropping a server stops it"]
pub struct Server {
    pub(super) local_addr: SocketAddr,
    pub(crate) core: Arc<ServerCore>,
}

impl Server {
    /// The address that the server listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// The names of its methods, as in [`ServedCall::method`](crate::ServedCall::method).
    pub fn methods(&self) -> Vec<&'static str> {
        self.core.routes.names().collect()
    }

    /// Stops listening, tells clients to take new calls elsewhere, and waits for the calls and
    /// streams under way. Handlers learn of it from
    /// [`Context::draining`](crate::Context::draining).
    ///
    /// After the [grace](crate::ServerBuilder::shutdown_grace), the remaining ones are cancelled
    /// and their connections closed. If this future is dropped, the shutdown goes on regardless.
    pub async fn shutdown(self) {
        let ServerCore { stopping, tasks, handlers, grace, .. } = &*self.core;
        stopping.cancel();
        tasks.close();
        handlers.close();
        let ((), handlers_ended) =
            tokio::join!(tasks.wait(), tokio::time::timeout(*grace, handlers.wait()));
        if handlers_ended.is_err() {
            tracing::warn!(
                "the server on {} stopped with calls still running after {grace:?}",
                self.local_addr
            );
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.core.stopping.cancel();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").field("local_addr", &self.local_addr).finish_non_exhaustive()
    }
}
