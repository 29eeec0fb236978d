//! The serving side: listening, admitting calls, running handlers, shutting down.

mod context;
mod incoming;
mod listener;
mod observer;
mod request;
mod routes;
mod runners;
mod running;
mod session;
pub(crate) mod visitor;

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_layer::Layer;

pub use context::Context;
pub use incoming::Incoming;
pub use observer::ServedCall;
pub use request::{Answering, Request, Service};
pub(crate) use routes::PING;

use self::observer::Observer;
use self::routes::Routes;
use self::visitor::{Connections, OtherProtocol, Visitor};
use crate::account::Accounts;
use crate::client::{Dialer, Target};
use crate::handshake::{self, Accepted, Established};
use crate::intercept::{self, Chain, Interceptor};
use crate::machine::Quota;
use crate::settings::{Settings, invalid};
use crate::{Account, Call, Connection, Endpoint, Error, ErrorKind, Next, Reply};

type StrangerObserver = Box<dyn Fn(SocketAddr, &Error) + Send + Sync>;

/// The services of a server that is not yet listening; see [`Endpoint::server`].
#[must_use]
pub struct ServerBuilder {
    endpoint: Endpoint,
    services: Vec<Arc<dyn Service>>,
    interceptors: Option<Chain<Incoming>>,
    accounts: Option<Accounts>,
    observer: Observer,
    stranger_observer: Option<StrangerObserver>,
    other_protocol: Option<OtherProtocol>,
    grace: Duration,
}

/// What a server's tasks share.
struct State {
    endpoint: Endpoint,
    routes: Routes,
    accounts: Option<Accounts>,
    observer: Observer,
    stranger_observer: Option<StrangerObserver>,
    other_protocol: Option<OtherProtocol>,
    connections: Connections,
    /// Large requests and the items of streams, as they are received.
    incoming: Arc<Quota>,
    /// Large replies and items that wait to be sent.
    outgoing: Arc<Quota>,
    stopping: CancellationToken,
    grace: Duration,
    /// The listener, the handshakes and the connections.
    tasks: TaskTracker,
    /// Counts connections until their last handler has ended, which may be after they close.
    handlers: TaskTracker,
}

impl State {
    /// Serves one end of a pipe, and returns the other.
    fn accept_in_memory(self: Arc<Self>) -> Result<Established, Error> {
        let slot = self.connections.admit()?;
        let [client, server] = handshake::in_memory(self.endpoint.limits());
        let accepted = Accepted {
            established: server,
            account: None,
            admission: slot,
            began: crate::transport::now(),
        };
        self.tasks.spawn(session::serve(Arc::clone(&self), accepted));
        Ok(client)
    }
}

impl ServerBuilder {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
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
        self.interceptors = Some(Chain::extended(self.interceptors.as_ref(), interceptor));
        self
    }

    /// Calls `observer` for each call that is answered or refused, before the answer is sent. It
    /// runs on the runtime's workers, so it must be quick, and must not panic. A later one replaces it.
    pub fn observe(mut self, observer: impl Fn(&ServedCall) + Send + Sync + 'static) -> Self {
        self.observer = Observer(Some(Arc::new(observer)));
        self
    }

    /// Also lets in clients that have [a key of their own](crate::EndpointBuilder::client_key). They
    /// can call every method, so handlers or an interceptor must check [`Context::client_name`].
    ///
    /// `find` gives the account of the identity that a client states. It must be quick, and must not
    /// panic. Nothing has been proved when it runs, and the client is told its error. The endpoint
    /// still needs a [secret](crate::EndpointBuilder::secret), though no client need know that.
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

    /// Hands each connection that starts with one of `first_bytes` to `serve`. No secret guards those.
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
        let state = self.into_state()?;
        let cannot_listen = |error| {
            Error::new(ErrorKind::CannotListen, format_args!("cannot listen on {address}: {error}"))
        };
        let resolved = resolve(&address).await.map_err(cannot_listen)?;
        check_exposure(&state.endpoint.0.settings, resolved)?;
        state.endpoint.0.announce_transport().await?;
        let network = &state.endpoint.0.settings.network;
        let (listener, local_addr) = network.listen(resolved).map_err(cannot_listen)?;
        state.tasks.spawn(listener::run(Arc::clone(&state), listener));
        Ok(Server { local_addr, state })
    }

    /// A server that listens nowhere, for tests. Only [`Server::connect_in_memory`] reaches it, and
    /// its address is 127.0.0.1:0.
    ///
    /// # Errors
    /// If two services share a method's name.
    pub fn in_memory(self) -> Result<Server, Error> {
        Ok(Server { local_addr: (Ipv4Addr::LOCALHOST, 0).into(), state: self.into_state()? })
    }

    fn into_state(self) -> Result<Arc<State>, Error> {
        if self.accounts.is_some() && self.endpoint.0.settings.secret.is_none() {
            return Err(invalid(
                "a server with accounts needs a secret, or it would let anyone in",
            )
            .advice("call `EndpointBuilder::secret`"));
        }
        let limits = self.endpoint.limits();
        Ok(Arc::new(State {
            routes: Routes::new(self.services, self.interceptors)?,
            accounts: self.accounts,
            observer: self.observer,
            stranger_observer: self.stranger_observer,
            other_protocol: self.other_protocol,
            connections: Connections::new(limits.connections),
            incoming: Quota::new(limits.buffered_bytes),
            outgoing: Quota::new(limits.buffered_bytes),
            endpoint: self.endpoint,
            stopping: CancellationToken::new(),
            grace: self.grace,
            tasks: TaskTracker::new(),
            handlers: TaskTracker::new(),
        }))
    }
}

/// A name with both kinds of address gets IPv4, which every client can reach.
async fn resolve(address: &str) -> std::io::Result<SocketAddr> {
    let found = lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or(std::io::ErrorKind::AddrNotAvailable.into())
}

fn check_exposure(settings: &Settings, address: SocketAddr) -> Result<(), Error> {
    let is_loopback = address.ip().to_canonical().is_loopback();
    if is_loopback || settings.secret.is_some() || settings.allows_anyone {
        return Ok(());
    }
    let text = format!(
        "will not listen on {address} with no secret: anyone who can reach it could make calls"
    );
    Err(Error::new(ErrorKind::CannotListen, text).advice(
        "give the endpoint a secret with `EndpointBuilder::secret`, or say that anyone may \
         connect with `EndpointBuilder::allow_anyone` (ipc.auth=none)",
    ))
}

/// A running server. Dropping it begins a shutdown without waiting for the end.
#[must_use = "dropping a server stops it"]
pub struct Server {
    local_addr: SocketAddr,
    state: Arc<State>,
}

impl Server {
    /// The address that the server listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// The names of its methods, as in [`ServedCall::method`].
    pub fn methods(&self) -> Vec<&'static str> {
        self.state.routes.names().collect()
    }

    /// A connection to this server through memory, which is made at its first call.
    ///
    /// It needs no socket, device or secret. Calls are encoded, checked and limited as on any other
    /// connection, and their deadlines follow tokio's clock even while a test has paused it.
    pub fn connect_in_memory(&self) -> Connection {
        let server = Arc::downgrade(&self.state);
        let connect = move || {
            let running = server.upgrade().filter(|state| !state.stopping.is_cancelled());
            let stopped = || Error::new(ErrorKind::Unreachable, "the server has stopped");
            running.ok_or_else(stopped)?.accept_in_memory()
        };
        let target = Target::Memory(Arc::new(connect));
        Connection::new(Dialer::new(self.state.endpoint.clone(), target, false))
    }

    /// Stops listening, tells clients to take new calls elsewhere, and waits for the calls and
    /// streams under way. Handlers learn of it from [`Context::draining`].
    ///
    /// After the [grace](ServerBuilder::shutdown_grace), the remaining ones are cancelled and
    /// their connections closed. If this future is dropped, the shutdown goes on regardless.
    pub async fn shutdown(self) {
        let State { stopping, tasks, handlers, grace, .. } = &*self.state;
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
        self.state.stopping.cancel();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").field("local_addr", &self.local_addr).finish_non_exhaustive()
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ServerBuilder")
            .field("services", &self.services.len())
            .finish_non_exhaustive()
    }
}
