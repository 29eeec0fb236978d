//! The application's handle to a connection, with the options of its calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, stream};
use tower_layer::Layer;
use tower_service::Service;

use super::dialer::{Dialer, InBackOff};
use super::round::DialTarget;
use super::servers::{Connectivity, Selection, SessionAddress};
use super::upgrade::put_to_use;
use crate::endpoint_core::EndpointCore;
use crate::handshake::Established;
use crate::intercept::{self, Interceptor, InterceptorChain};
use crate::metadata::Metadata;
use crate::{Call, ConnectionInfo, ConnectionStats, Error, Next, Region, Reply};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The wire has 32 bits of milliseconds, which is 49 days.
const MAX_TIMEOUT: Duration = Duration::from_millis(u32::MAX as u64);

/// A handle to a server, or to [several](crate::Endpoint::client), to wrap in a generated client.
/// Clones share one connection, which carries any number of calls at once and closes when the last
/// clone is dropped.
///
/// A connection that fails is made again at the next call. A call is never repeated, unless
/// [`Self::with_retries`] allows that.
#[derive(Clone)]
pub struct Connection {
    pub(super) dialer: Arc<Dialer>,
    pub(super) timeout: Duration,
    pub(super) metadata: Metadata,
    pub(super) interceptors: Option<InterceptorChain<Outgoing>>,
    pub(super) retries: u32,
    pub(super) destination: Option<Region>,
    pub(super) in_back_off: InBackOff,
}

impl Connection {
    /// Nothing is dialled until the first call.
    pub(crate) fn new(
        endpoint: Arc<EndpointCore>,
        target: DialTarget,
        selection: Selection,
    ) -> Self {
        Self {
            dialer: Arc::new(Dialer::new(endpoint, target, selection)),
            timeout: DEFAULT_TIMEOUT,
            metadata: Metadata::default(),
            interceptors: None,
            retries: 0,
            destination: None,
            in_back_off: InBackOff::Wait,
        }
    }

    /// A handle whose first session is the outcome of a handshake made elsewhere.
    pub(crate) fn from_established(
        endpoint: &Arc<EndpointCore>,
        address: &str,
        established: Established,
    ) -> Self {
        let target = DialTarget::Addresses(vec![address.to_owned()]);
        let connection = Self::new(Arc::clone(endpoint), target, Selection::FirstThatWorks);
        let server = SessionAddress { name_index: 0, address: established.info.peer_addr };
        put_to_use(&connection.dialer.sessions, server, established, None);
        connection
    }

    /// The address as it was given. Several have commas between them.
    pub fn address(&self) -> &str {
        &self.dialer.name
    }

    /// A handle to the same connection whose calls have this deadline, instead of 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self.clone() }
    }

    /// A handle to the same connection whose calls carry this pair, for
    /// [`Context::metadata`](crate::Context::metadata). Calls fail as
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if all pairs together take over 16 KiB.
    #[must_use]
    pub fn with_metadata(&self, key: &str, value: &str) -> Self {
        Self { metadata: self.metadata.with(key, value), ..self.clone() }
    }

    /// A handle to the same connection whose replies have their [`Bulk`](crate::Bulk) values in
    /// `region`, one after the other from its start. Those of 32 KiB or more come first, and are
    /// not copied.
    ///
    /// A call first waits, within its deadline, until nothing else holds the region. It fails as
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if the values do not fit. After any failure the
    /// region may hold part of the reply.
    #[must_use]
    pub fn with_destination(&self, region: &Region) -> Self {
        Self { destination: Some(region.clone()), ..self.clone() }
    }

    /// A handle to the same connection whose calls are repeated up to this many times, with a
    /// back-off and within their one deadline.
    ///
    /// A call is repeated only after a failure [that may pass](crate::ErrorKind::is_transient), and
    /// only if it certainly did not run or its method is `#[rpc(idempotent)]`. One that has begun
    /// to send a stream is not repeated.
    #[must_use]
    pub fn with_retries(&self, retries: u32) -> Self {
        Self { retries, ..self.clone() }
    }

    /// A handle to the same connection whose calls do not wait through the back-off after a failure
    /// to connect. They fail at once with that failure, as not run.
    #[must_use]
    pub fn with_fail_fast(&self) -> Self {
        Self { in_back_off: InBackOff::Fail, ..self.clone() }
    }

    /// A handle to the same connection whose calls pass through `interceptor`, after those that
    /// this one has. It runs once for each call, around any retries; see [`Call`].
    #[must_use]
    pub fn with_interceptor<F>(
        &self,
        interceptor: impl Fn(Call<Outgoing>, Next) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        self.with_innermost(intercept::from_fn(interceptor))
    }

    /// The same for a layer of tower's. Its own errors are [`Refused`](crate::ErrorKind::Refused).
    #[must_use]
    pub fn with_layer<S>(&self, layer: impl Layer<Next, Service = S>) -> Self
    where
        S: Service<Call<Outgoing>, Response = Reply, Future: Send> + Clone + Send + Sync + 'static,
        S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        self.with_innermost(intercept::from_layer(layer))
    }

    fn with_innermost(&self, interceptor: Interceptor<Outgoing>) -> Self {
        let interceptors =
            Some(InterceptorChain::extended(self.interceptors.as_ref(), interceptor));
        Self { interceptors, ..self.clone() }
    }

    /// Whether a call would find a server now.
    pub fn state(&self) -> Connectivity {
        self.dialer.sessions.watch().borrow().clone()
    }

    /// The [state](Self::state) now, and then each change; one that is soon over may be left out.
    /// It does not keep the connection open, and ends once the last handle is dropped.
    pub fn watch(&self) -> impl Stream<Item = Connectivity> + Send + Unpin + use<> {
        Box::pin(stream::unfold(
            (self.dialer.sessions.watch(), None),
            |(mut changes, last)| async move {
                let state =
                    changes.wait_for(|state| Some(state) != last.as_ref()).await.ok()?.clone();
                Some((state.clone(), (changes, Some(state))))
            },
        ))
    }

    /// The two ends and the transport, connecting first if need be. With several servers, they are
    /// those of any one. Cancel-safe.
    ///
    /// # Errors
    /// As [`Endpoint::connect`](crate::Endpoint::connect).
    pub async fn info(&self) -> Result<ConnectionInfo, Error> {
        Ok(self.dialer.pick_or_dial(self.in_back_off).await?.monitor().info.clone())
    }

    /// The connection's counters, or `None` while there is no connection. With several servers,
    /// they are those of the oldest; [`Endpoint::stats`](crate::Endpoint::stats) has all.
    pub fn stats(&self) -> Option<ConnectionStats> {
        self.dialer.sessions.first_open().map(|session| session.monitor().snapshot())
    }

    /// Waits until none of the connection's `#[rpc(one_way)]` calls is under way: each has run, or
    /// has failed and been logged. A program that is about to exit needs this. Cancel-safe.
    pub async fn flush(&self) {
        self.dialer.one_way_calls.wait().await;
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Connection").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// Marks a [`Call`] as one that a client is making.
#[derive(Debug)]
pub struct Outgoing(pub(super) Connection);

impl Call<Outgoing> {
    /// The server's address as it was given. With several, [`Reply::peer_addr`] says which has
    /// answered.
    pub fn peer(&self) -> &str {
        self.end.0.address()
    }
}
