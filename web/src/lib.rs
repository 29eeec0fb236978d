//! What the daemons serve over HTTP: WebHDFS, the status page and metrics. It reaches the file
//! system as any client does. This crate promises no stable API.

mod crowd;
mod listener;
mod metrics;
mod ports;
mod socket;
mod status;
mod tls;
mod webhdfs;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{any, get};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use verbline_access::Authority;
use verbline_client::{Client, ErrorKind};
use verbline_conf::{Config, keys};
use verbline_protocol::{GroupView, VolumeReport, WebAddresses};
use verbline_rpc::{Endpoint, ServerBuilder};

use crate::crowd::Crowd;
use crate::metrics::CallMetrics;
use crate::ports::Port;
pub use crate::ports::{PortKeys, Scheme};
use crate::status::History;
use crate::webhdfs::{Announced, OwnSite};

/// Uploads and downloads at once. Each holds up to 7 MiB.
const MAX_TRANSFERS: usize = 128;
/// How long a further one waits for its turn.
const TURN_TIME: Duration = Duration::from_secs(60);

/// Why the web server cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Client(#[from] verbline_client::Error),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    #[error("cannot serve HTTP on {address}: {cause}\n  try: set {key} to a free port")]
    Listen { address: String, key: &'static str, cause: std::io::Error },
    #[error("cannot serve HTTPS: {0}")]
    Https(String),
}

/// Which daemon it is mounted in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    /// It answers for the namespace, and sends data to a datanode.
    Namenode,
    /// It moves the data.
    Datanode,
}

/// Tells how a datanode's volumes are.
type Volumes = Box<dyn Fn() -> Vec<VolumeReport> + Send + Sync>;

/// Tells what a namenode knows of its group.
type View = Box<dyn Fn() -> Option<GroupView> + Send + Sync>;

/// What all requests share.
struct Site {
    daemon: Daemon,
    config: Config,
    endpoint: Endpoint,
    client: Client,
    /// For the report. It tries once, so that a failure comes with its cause.
    hasty_client: Client,
    volumes: Volumes,
    view: View,
    /// `None` under `ipc.auth=none`.
    authority: Option<Arc<Authority>>,
    own: OwnSite,
    serves_webhdfs: bool,
    announced: Announced,
    calls: CallMetrics,
    history: History,
    transfers: Arc<Semaphore>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Site {
    async fn transfer_slot(&self) -> verbline_client::Result<OwnedSemaphorePermit> {
        let slot =
            tokio::time::timeout(TURN_TIME, Arc::clone(&self.transfers).acquire_owned()).await;
        let busy = || {
            ErrorKind::RetryLater.because(format_args!(
                "this datanode has {MAX_TRANSFERS} transfers over HTTP already"
            ))
        };
        slot.ok().and_then(Result::ok).ok_or_else(busy)
    }
}

/// Ports that are bound but not yet served, so that their daemon can advertise them.
pub struct WebPorts {
    daemon: Daemon,
    ports: Vec<Port>,
    calls: CallMetrics,
    volumes: Volumes,
    view: View,
}

/// A running web server.
pub struct Web {
    tasks: TaskTracker,
    stop: DropGuard,
}

impl WebPorts {
    /// Unless the settings say otherwise, they are on the `host` of the daemon's RPC port.
    pub async fn bind(config: &Config, daemon: Daemon, host: &str) -> Result<Self, Error> {
        let ports = Port::bind_all(config, daemon, host).await?;
        Ok(Self {
            daemon,
            ports,
            calls: CallMetrics::new()?,
            volumes: Box::new(Vec::new),
            view: Box::new(|| None),
        })
    }

    /// What they are bound to.
    pub fn addresses(&self) -> WebAddresses<SocketAddr> {
        let address_of = |scheme| {
            self.ports.iter().find(|port| port.scheme() == scheme).map(|port| port.address)
        };
        WebAddresses { http: address_of(Scheme::Http), https: address_of(Scheme::Https) }
    }

    /// Has a server's calls counted.
    pub fn observing(&self, server: ServerBuilder) -> ServerBuilder {
        let calls = self.calls.clone();
        server.observe(move |call| calls.record(call))
    }

    /// Has `/metrics` show these methods before their first call.
    #[must_use]
    pub fn counting(self, methods: &[&'static str]) -> Self {
        self.calls.start_at_zero(methods);
        self
    }

    /// Has `/health` and `/metrics` name the volumes that are sick.
    #[must_use]
    pub fn watching(self, volumes: impl Fn() -> Vec<VolumeReport> + Send + Sync + 'static) -> Self {
        Self { volumes: Box::new(volumes), ..self }
    }

    /// Has `/metrics` tell of a namenode's group, even while that has no leader.
    #[must_use]
    pub fn viewing(self, view: impl Fn() -> Option<GroupView> + Send + Sync + 'static) -> Self {
        Self { view: Box::new(view), ..self }
    }

    /// Starts serving the file system that has a namenode at `namenode`. The `authority` is the
    /// daemon's own.
    pub fn serve(
        self,
        config: &Config,
        endpoint: &Endpoint,
        namenode: impl ToString,
        authority: Option<Arc<Authority>>,
    ) -> Result<Web, Error> {
        let (tasks, stopping, mut config) =
            (TaskTracker::new(), CancellationToken::new(), config.clone());
        let is_on_loopback = self.ports.iter().all(|port| port.address.ip().is_loopback());
        let own = OwnSite::new(&config, is_on_loopback)?;
        config.set(keys::DEFAULT_FS.name(), namenode);
        let site = Arc::new(Site {
            daemon: self.daemon,
            authority,
            own,
            serves_webhdfs: config.get(&keys::WEBHDFS_ENABLED)?,
            announced: Announced::default(),
            client: Client::unconnected(&config, endpoint.clone())?,
            hasty_client: Client::unconnected(
                config.clone().set(keys::RETRY_TIME.name(), 0),
                endpoint.clone(),
            )?,
            volumes: self.volumes,
            view: self.view,
            config,
            endpoint: endpoint.clone(),
            calls: self.calls,
            history: History::default(),
            transfers: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            tasks: tasks.clone(),
            stopping: stopping.clone(),
        });
        let mut routes = Router::new()
            .route("/metrics", get(metrics::page))
            .route("/health", get(status::health));
        for path in ["/webhdfs/v1", "/webhdfs/v1/", "/webhdfs/v1/{*path}"] {
            routes = routes.route(path, any(webhdfs::handle));
        }
        if self.daemon == Daemon::Namenode {
            routes = routes.merge(status::routes());
            tasks.spawn(
                stopping.clone().run_until_cancelled_owned(status::keep_history(Arc::clone(&site))),
            );
        }
        let routes = routes.with_state(site);
        let crowd = Crowd::within_descriptor_limit();
        for port in self.ports {
            let scheme = port.scheme().name();
            tracing::info!("serving {} at {scheme}://{}", scheme.to_uppercase(), port.address);
            if let Some(tls) = port.tls.clone() {
                tasks.spawn(stopping.clone().run_until_cancelled_owned(tls.keep_reloading()));
            }
            let crowd = Arc::clone(&crowd);
            tasks.spawn(listener::run(
                port,
                crowd,
                routes.clone(),
                tasks.clone(),
                stopping.clone(),
            ));
        }
        Ok(Web { tasks, stop: stopping.drop_guard() })
    }
}

impl Web {
    /// Lets running requests end, for a bounded time, then breaks off the rest; uploads clean up after themselves.
    pub async fn shutdown(self) {
        drop(self.stop);
        self.tasks.close();
        // A clean-up may be waiting for a namenode that has gone, and is then given up.
        let limit = listener::DRAIN_TIME + listener::GRACE;
        let _ = tokio::time::timeout(limit, self.tasks.wait()).await;
    }
}
