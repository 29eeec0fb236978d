//! What a server's handle and its tasks share.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::observer::{Observer, StrangerObserver};
use super::routes::Routes;
use super::visitor::{ConnectionPermits, OtherProtocol};
use crate::account::Accounts;
use crate::endpoint_core::EndpointCore;
use crate::handshake::Quotas;

pub(crate) struct ServerCore {
    pub endpoint: Arc<EndpointCore>,
    pub(super) routes: Routes,
    pub(super) accounts: Option<Accounts>,
    pub(super) observer: Observer,
    pub(super) stranger_observer: Option<StrangerObserver>,
    pub(super) other_protocol: Option<OtherProtocol>,
    pub(super) connections: ConnectionPermits,
    pub(super) quotas: Quotas,
    pub(super) stopping: CancellationToken,
    pub(super) grace: Duration,
    /// The listener, the handshakes and the connections.
    pub(super) tasks: TaskTracker,
    /// Counts connections until their last handler has ended, which may be after they close.
    pub(super) handlers: TaskTracker,
}
