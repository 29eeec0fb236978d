//! What the daemons serve over HTTP: WebHDFS, the status page and metrics. It reaches the file
//! system as any client does. This crate promises no stable API.

mod crowd;
mod listener;
mod metrics;
mod socket;
mod status;
mod token;
mod webhdfs;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{any, get};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use verbline_client::{Client, ErrorKind};
use verbline_conf::{Config, keys};
use verbline_protocol::VolumeReport;
use verbline_rpc::{Endpoint, ServerBuilder};

use crate::metrics::CallMetrics;
use crate::status::History;
pub use crate::token::{MAX_USER_LENGTH, Tokens};
use crate::webhdfs::{Announced, OwnSite};

/// The namenode's, unless the settings say otherwise.
pub const NAMENODE_PORT: u16 = 9870;
const DATANODE_PORT: u16 = 9864;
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

/// What all requests share.
struct Site {
    daemon: Daemon,
    config: Config,
    endpoint: Endpoint,
    client: Client,
    /// For the report. It tries once, so that a failure comes with its cause.
    hasty_client: Client,
    volumes: Volumes,
    /// `None` under `ipc.auth=none`.
    tokens: Option<Tokens>,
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

/// A port that is bound but not yet served, so that its daemon can advertise it.
pub struct WebPort {
    daemon: Daemon,
    listener: TcpListener,
    address: SocketAddr,
    calls: CallMetrics,
    volumes: Volumes,
}

/// A running web server.
pub struct Web {
    address: SocketAddr,
    tasks: TaskTracker,
    stop: DropGuard,
}

impl WebPort {
    /// Unless the settings say otherwise, it is on the `host` of the daemon's RPC port.
    pub async fn bind(config: &Config, daemon: Daemon, host: &str) -> Result<Self, Error> {
        let (key, usual_port) = match daemon {
            Daemon::Namenode => (&keys::NAMENODE_HTTP_ADDRESS, NAMENODE_PORT),
            Daemon::Datanode => (&keys::DATANODE_HTTP_ADDRESS, DATANODE_PORT),
        };
        let given = config.get(key)?;
        let bind_host = match daemon {
            Daemon::Namenode => config.get(&keys::NAMENODE_HTTP_BIND_HOST)?,
            Daemon::Datanode => None,
        };
        let given_host = given.as_ref().map(|address| address.host.as_str());
        let host = bind_host.as_deref().or(given_host).unwrap_or(host);
        let ports = given.as_ref().map_or(vec![usual_port, 0], |address| vec![address.port]);
        let addresses: Vec<_> = ports.iter().map(|port| format!("{host}:{port}")).collect();
        let (listener, address) = listener::bind_first(&addresses).await.map_err(|cause| {
            Error::Listen { address: addresses[0].clone(), key: key.name(), cause }
        })?;
        Ok(Self {
            daemon,
            listener,
            address,
            calls: CallMetrics::new()?,
            volumes: Box::new(Vec::new),
        })
    }

    /// The address that it is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Has a server's calls counted.
    pub fn observing(&self, server: ServerBuilder) -> ServerBuilder {
        let calls = self.calls.clone();
        server.observe(move |call| calls.record(call))
    }

    /// Has `/health` and `/metrics` name the volumes that are sick.
    #[must_use]
    pub fn watching(self, volumes: impl Fn() -> Vec<VolumeReport> + Send + Sync + 'static) -> Self {
        Self { volumes: Box::new(volumes), ..self }
    }

    /// Starts serving the file system whose namenode is at `namenode`.
    pub fn serve(
        self,
        config: &Config,
        endpoint: &Endpoint,
        namenode: impl ToString,
    ) -> Result<Web, Error> {
        let (tasks, stopping, mut config) =
            (TaskTracker::new(), CancellationToken::new(), config.clone());
        let own = OwnSite::new(&config, self.address.ip())?;
        config.set(keys::DEFAULT_FS.name(), namenode);
        let site = Arc::new(Site {
            daemon: self.daemon,
            tokens: config.secret()?.as_ref().map(Tokens::new),
            own,
            serves_webhdfs: config.get(&keys::WEBHDFS_ENABLED)?,
            announced: Announced::default(),
            client: Client::unconnected(&config, endpoint.clone())?,
            hasty_client: Client::unconnected(
                config.clone().set(keys::RETRY_TIME.name(), 0),
                endpoint.clone(),
            )?,
            volumes: self.volumes,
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
        tasks.spawn(listener::run(
            self.listener,
            routes.with_state(site),
            tasks.clone(),
            stopping.clone(),
        ));
        tracing::info!("serving HTTP at http://{}", self.address);
        Ok(Web { address: self.address, tasks, stop: stopping.drop_guard() })
    }
}

impl Web {
    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Lets running requests end, for a bounded time, then breaks off the rest; uploads clean up after themselves.
    pub async fn shutdown(self) {
        drop(self.stop);
        self.tasks.close();
        // A clean-up may be waiting for a namenode that has gone, and is then given up.
        let limit = listener::DRAIN_TIME + listener::GRACE;
        let _ = tokio::time::timeout(limit, self.tasks.wait()).await;
    }
}
