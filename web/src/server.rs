//! A web server's life: its ports are bound, then served, and at last shut down.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use verbline_access::Authority;
use verbline_client::Client;
use verbline_conf::{Config, keys};
use verbline_protocol::{GroupView, VolumeReport, WebAddresses};
use verbline_rpc::{Endpoint, ServerBuilder};

use crate::call_history::CallHistory;
use crate::call_metrics::CallMetrics;
use crate::connections::Connections;
use crate::cross_site::CrossSiteGuard;
use crate::ports::Port;
use crate::redirected_uploads::RedirectedUploads;
use crate::site::{GroupViewSource, MAX_TRANSFERS, Site, VolumeSource};
use crate::timeouts::SHUTDOWN_TIME;
use crate::{Daemon, Error, Scheme, listener, metrics, status, webhdfs};

/// Ports that are bound but not yet served, so that their daemon can advertise them.
pub struct WebPorts {
    daemon: Daemon,
    ports: Vec<Port>,
    calls: CallMetrics,
    volumes: VolumeSource,
    group_view: GroupViewSource,
}

/// A running web server.
pub struct Web {
    tasks: TaskTracker,
    stop: DropGuard,
}

impl WebPorts {
    /// Binds the daemon's ports: on the `host` of its RPC port, unless the settings name another.
    pub async fn bind(config: &Config, daemon: Daemon, host: &str) -> Result<Self, Error> {
        let ports = Port::bind_all(config, daemon, host).await?;
        Ok(Self {
            daemon,
            ports,
            calls: CallMetrics::new()?,
            volumes: Box::new(Vec::new),
            group_view: Box::new(|| None),
        })
    }

    /// The addresses that the ports are bound to.
    pub fn addresses(&self) -> WebAddresses<SocketAddr> {
        let address_of = |scheme| {
            self.ports.iter().find(|port| port.scheme() == scheme).map(|port| port.address)
        };
        WebAddresses { http: address_of(Scheme::Http), https: address_of(Scheme::Https) }
    }

    /// Has `/metrics` count and time the calls that an RPC `server` answers.
    pub fn observing(&self, server: ServerBuilder) -> ServerBuilder {
        let calls = self.calls.clone();
        server.observe(move |call| calls.record(call))
    }

    /// Has `/metrics` show these methods before their first call.
    #[must_use]
    pub fn with_methods(self, methods: &[&'static str]) -> Self {
        self.calls.start_at_zero(methods);
        self
    }

    /// Has `/health` and `/metrics` name the volumes that hang or have failed.
    #[must_use]
    pub fn with_volumes(
        self,
        volumes: impl Fn() -> Vec<VolumeReport> + Send + Sync + 'static,
    ) -> Self {
        Self { volumes: Box::new(volumes), ..self }
    }

    /// Has `/metrics` tell of a namenode's group, even while that has no leader.
    #[must_use]
    pub fn with_group_view(
        self,
        view: impl Fn() -> Option<GroupView> + Send + Sync + 'static,
    ) -> Self {
        Self { group_view: Box::new(view), ..self }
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
        let is_on_loopback = self.ports.iter().all(|port| port.address.ip().is_loopback());
        let cross_site = CrossSiteGuard::new(config, is_on_loopback)?;
        let mut config = config.clone();
        config.set(keys::DEFAULT_FS.name(), namenode);
        let site = Arc::new(Site {
            daemon: self.daemon,
            authority,
            cross_site,
            serves_webhdfs: config.get(&keys::WEBHDFS_ENABLED)?,
            redirected_uploads: RedirectedUploads::default(),
            client: Client::unconnected(&config, endpoint.clone())?,
            client_without_retries: Client::unconnected(
                config.clone().set(keys::RETRY_TIME.name(), 0),
                endpoint.clone(),
            )?,
            volumes: self.volumes,
            group_view: self.group_view,
            config,
            endpoint: endpoint.clone(),
            calls: self.calls,
            call_history: CallHistory::default(),
            transfer_slots: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        Ok(Web::start(&site, self.ports))
    }
}

fn routes(daemon: Daemon) -> Router<Arc<Site>> {
    let mut routes =
        Router::new().route("/metrics", get(metrics::page)).route("/health", get(status::health));
    for path in ["/webhdfs/v1", "/webhdfs/v1/", "/webhdfs/v1/{*path}"] {
        routes = routes.route(path, any(webhdfs::handle));
    }
    match daemon {
        Daemon::Namenode => routes.merge(status::routes()),
        Daemon::Datanode => routes,
    }
}

impl Web {
    fn start(site: &Arc<Site>, ports: Vec<Port>) -> Self {
        let Site { tasks, stopping, .. } = &**site;
        if site.daemon == Daemon::Namenode {
            let sampling = site.call_history.clone().keep_sampling(site.calls.clone());
            tasks.spawn(stopping.clone().run_until_cancelled_owned(sampling));
        }
        let routes = routes(site.daemon).with_state(Arc::clone(site));
        let connections = Connections::within_descriptor_limit();
        for port in ports {
            let scheme = port.scheme().name();
            tracing::info!("serving {} at {scheme}://{}", scheme.to_uppercase(), port.address);
            if let Some(tls) = port.tls.clone() {
                tasks.spawn(stopping.clone().run_until_cancelled_owned(tls.keep_reloading()));
            }
            tasks.spawn(listener::keep_accepting(
                port,
                Arc::clone(&connections),
                routes.clone(),
                tasks.clone(),
                stopping.clone(),
            ));
        }
        Self { tasks: tasks.clone(), stop: stopping.clone().drop_guard() }
    }

    /// Lets running requests end, for a bounded time, then breaks off the rest. Uploads clean up
    /// after themselves.
    pub async fn shutdown(self) {
        drop(self.stop);
        self.tasks.close();
        // A clean-up may be waiting for a namenode that has gone, and is then given up.
        let _ = tokio::time::timeout(SHUTDOWN_TIME, self.tasks.wait()).await;
    }
}
