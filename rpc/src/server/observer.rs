//! Tells the program of each call that a server has ended, for its metrics, and of each client
//! that it has refused.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Error;
use crate::transport::now;

/// A call that has ended; see [`ServerBuilder::observe`](crate::ServerBuilder::observe).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ServedCall {
    /// Such as `store.get`. It is `unknown` for every method that the server lacks, so a peer
    /// cannot make up names.
    pub method: &'static str,
    /// From the arrival of its first bytes until its answer was ready.
    pub elapsed: Duration,
    /// Whether the answer is an error, the service's or the library's.
    pub failed: bool,
}

/// Told of each client that fails to authenticate.
pub(super) type StrangerObserver = Box<dyn Fn(SocketAddr, &Error) + Send + Sync>;

type Callback = dyn Fn(&ServedCall) + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Observer(pub Option<Arc<Callback>>);

impl Observer {
    #[inline]
    pub fn call_ended(&self, method: &'static str, arrived: Instant, failed: bool) {
        if let Some(callback) = &self.0 {
            callback(&ServedCall { method, elapsed: now() - arrived, failed });
        }
    }
}
