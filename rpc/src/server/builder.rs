//! Sets up a server, and starts it.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

use super::handle::Server;
use super::incoming::Incoming;
use super::listener;
use super::observer::{Observer, ServedCall, StrangerObserver};
use super::request::Service;
use super::routes::Routes;
use super::server_core::ServerCore;
use super::startup::{announce_transport, check_exposure, resolve};
use super::visitor::{ConnectionPermits, OtherProtocol, Visitor};
use crate::account::Accounts;
use crate::endpoint_core::EndpointCore;
use crate::handshake::Quotas;
use crate::intercept::{self, Interceptor, InterceptorChain};
use crate::{Account, Call, Error, ErrorKind, Next, Reply};

/// The services of a server that is not yet listening; see
/// [`Endpoint::server`](crate::Endpoint::server).
#[must_use]
pub struct ServerBuilder {
    endpoint: Arc<EndpointCore>,
    services: Vec<Arc<dyn Service>>,
    interceptors: Option<InterceptorChain<Incoming>>,
    accounts: Option<Accounts>,
    observer: Observer,
    stranger_observer: Option<StrangerObserver>,
    other_protocol: Option<OtherProtocol>,
    grace: Duration,
}

impl ServerBuilder {
    pub(crate) fn new(endpoint: Arc<EndpointCore>) -> Self {
        Self {
            endpoint,
            services: Vec::new(),
            interceptors: None,
            accounts: None,
            observer: Observer::default(),
            stranger_observer: None,
            other_protocol: None,
            grace: Duration::from_secs(30),
        }
    }

    /// Adds a service, such as `StoreServer::new(store)`.
    #[expect(clippy::should_implement_trait, reason = "a builder's verb, not a sum")]
    pub fn add(mut self, service: impl Service) -> Self {
        self.services.push(Arc::new(service));
        self
    }

    /// Runs `interceptor` around every method of every service, and around `verbline.ping`; see
    /// [`Call`]. The first to be added is the outermost. It has a call once all of its request has
    /// come, before the arguments are decoded.
    pub fn intercept<F>(
        self,
        interceptor: impl Fn(Call<Incoming>, Next) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        self.with_innermost(intercept::from_fn(interceptor))
    }

    /// The same for a layer of tower's. Its own errors are [`ErrorKind::Refused`].
    pub fn layer<S>(self, layer: impl Layer<Next, Service = S>) -> Self
    where
        S: tower_service::Service<Call<Incoming>, Response = Reply, Future: Send>,
        S: Clone + Send + Sync + 'static,
        S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        self.with_innermost(intercept::from_layer(layer))
    }

    fn with_innermost(mut self, interceptor: Interceptor<Incoming>) -> Self {
        self.interceptors =
            Some(InterceptorChain::extended(self.interceptors.as_ref(), interceptor));
        self
    }

    /// Calls `observer` for each call that is answered or refused, before the answer is sent. It
    /// runs on the runtime's workers, so it must be quick, and must not panic. A later one replaces
    /// it.
    pub fn observe(mut self, observer: impl Fn(&ServedCall) + Send + Sync + 'static) -> Self {
        self.observer = Observer(Some(Arc::new(observer)));
        self
    }

    /// Also lets in clients that have [a key of their own](crate::EndpointBuilder::client_key).
    /// They can call every method, so handlers or an interceptor must check
    /// [`Context::client_name`](crate::Context::client_name).
    ///
    /// `find` gives the account of the identity that a client states. It must be quick, and must
    /// not panic. Nothing has been proved when it runs, and the client is told its error. The
    /// endpoint still needs a [secret](crate::EndpointBuilder::secret), though no client need know
    /// that.
    pub fn accounts(
        mut self,
        find: impl Fn(&[u8]) -> Result<Account, String> + Send + Sync + 'static,
    ) -> Self {
        self.accounts = Some(Arc::new(find));
        self
    }

    /// Calls `observer` with the address of each client that fails to authenticate, and with the
    /// cause. It must be quick, and must not panic. A later one replaces it.
    pub fn observe_strangers(
        mut self,
        observer: impl Fn(SocketAddr, &Error) + Send + Sync + 'static,
    ) -> Self {
        self.stranger_observer = Some(Box::new(observer));
        self
    }

    /// Hands each connection that starts with one of `first_bytes` to `serve`. No secret guards
    /// those.
    #[doc(hidden)]
    pub fn share_port<F>(
        mut self,
        first_bytes: &[u8],
        serve: impl Fn(Visitor) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let serve = Box::new(move |visitor| Box::pin(serve(visitor)) as _);
        self.other_protocol = Some(OtherProtocol { first_bytes: first_bytes.into(), serve });
        self
    }

    /// How long [`Server::shutdown`] waits for calls in flight, instead of 30 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Listens on `address`, a host and a port, and starts serving. Port 0 picks a free one.
    /// Cancel-safe. If this host's RDMA devices are slow to answer, it says so and waits.
    ///
    /// # Errors
    /// If the address cannot be listened on; if it is beyond loopback, and the endpoint has neither
    /// a [secret](crate::EndpointBuilder::secret) nor
    /// [`allow_anyone`](crate::EndpointBuilder::allow_anyone); if two services share a method's
    /// name; or if the transport is [`Rdma`](crate::Transport::Rdma) and no port is usable.
    pub async fn bind(self, address: impl Display) -> Result<Server, Error> {
        let address = address.to_string();
        let core = self.into_core()?;
        let cannot_listen = |error| {
            Error::new(ErrorKind::CannotListen, format_args!("cannot listen on {address}: {error}"))
        };
        let resolved = resolve(&address).await.map_err(cannot_listen)?;
        check_exposure(&core.endpoint.settings, resolved)?;
        announce_transport(&core.endpoint).await?;
        let network = &core.endpoint.settings.network;
        let (listener, local_addr) = network.listen(resolved).map_err(cannot_listen)?;
        core.tasks.spawn(listener::run(Arc::clone(&core), listener));
        Ok(Server { local_addr, core })
    }

    /// A server that listens nowhere, for tests. Only [`Server::connect_in_memory`] reaches it, and
    /// its address is 127.0.0.1:0.
    ///
    /// # Errors
    /// If two services share a method's name.
    pub fn in_memory(self) -> Result<Server, Error> {
        Ok(Server { local_addr: (Ipv4Addr::LOCALHOST, 0).into(), core: self.into_core()? })
    }

    fn into_core(self) -> Result<Arc<ServerCore>, Error> {
        if self.accounts.is_some() && self.endpoint.settings.secret.is_none() {
            return Err(Error::invalid_setting(
                "a server with accounts needs a secret, or it would let anyone in",
            )
            .advice("call `EndpointBuilder::secret`"));
        }
        let limits = self.endpoint.limits();
        Ok(Arc::new(ServerCore {
            routes: Routes::new(self.services, self.interceptors)?,
            accounts: self.accounts,
            observer: self.observer,
            stranger_observer: self.stranger_observer,
            other_protocol: self.other_protocol,
            connections: ConnectionPermits::new(limits.connections),
            quotas: Quotas::new(limits.buffered_bytes),
            endpoint: self.endpoint,
            stopping: CancellationToken::new(),
            grace: self.grace,
            tasks: TaskTracker::new(),
            handlers: TaskTracker::new(),
        }))
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ServerBuilder")
            .field("services", &self.services.len())
            .finish_non_exhaustive()
    }
}
