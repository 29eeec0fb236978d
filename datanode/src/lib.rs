//! The datanode: stores replicas, passes writes down their chains, and reports to the namenode.
//! This crate promises no stable API.

mod copier;
mod member;
mod owner;
mod read;
mod scanner;
mod service;
mod store;
mod turns;
mod worker;
mod write;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use verbline_conf::{Address, Config, keys};
use verbline_disk::Disk;
use verbline_protocol::{
    BlocksServer, DatanodeId, ErrorKind, FsError, FsResult, MembershipClient, Peers,
};
use verbline_rpc::{Endpoint, Server, ServerBuilder};

use crate::copier::Copier;
use crate::member::Member;
use crate::scanner::{Scanner, Suspects};
use crate::service::Service;
use crate::store::{Store, StoreSettings};
use crate::worker::Worker;

const DEFAULT_PORT: u16 = 9866;

/// Why the datanode cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Rpc(#[from] verbline_rpc::Error),
    #[error(transparent)]
    Fs(#[from] FsError),
}

/// Whether a volume has replicas, or cannot be read. A folder that is not a datanode's is an error.
pub fn may_hold_replicas(config: &Config) -> Result<bool, Error> {
    Ok(Store::may_hold_replicas(&Disk::local(), &config.get(&keys::DATA_FOLDERS)?)?)
}

/// Where its RPC port will be.
pub async fn listening_address(config: &Config) -> Result<Address, Error> {
    Ok(match config.get(&keys::DATANODE_ADDRESS)? {
        Some(address) => address,
        None => {
            Address::new(default_host(&config.namenode_address()?.to_string()).await, DEFAULT_PORT)
        }
    })
}

/// A running datanode.
pub struct Datanode {
    id: DatanodeId,
    registered: CancellationToken,
    server: Server,
    service: Arc<Service>,
    member: Option<JoinHandle<Option<FsError>>>,
    leave: DropGuard,
    disk_work: TaskTracker,
}

impl Datanode {
    /// Opens the volumes, adds its service to `server`, and starts that. It registers with the
    /// namenode in the background, and keeps trying for as long as that is away.
    pub async fn start(
        config: &Config,
        endpoint: &Endpoint,
        server: ServerBuilder,
        http: Option<SocketAddr>,
    ) -> Result<Self, Error> {
        let namenode = config.namenode_address()?.to_string();
        let settings = StoreSettings {
            folders: config.get(&keys::DATA_FOLDERS)?,
            reserved_space: config.get(&keys::RESERVED_SPACE)?,
            tolerated_failures: config.get(&keys::TOLERATED_VOLUMES)?,
            sync_on_close: config.get(&keys::SYNC_ON_CLOSE)?,
        };
        let (advertised_host, interval) =
            (config.get(&keys::DATANODE_HOST)?, config.get(&keys::HEARTBEAT_INTERVAL)?);
        let (bytes_per_second, period) =
            (config.get(&keys::SCAN_RATE)?, config.get(&keys::SCAN_PERIOD)?);
        let (streams, timeout) = (
            Semaphore::new(config.get(&keys::COPY_STREAMS)?),
            config.get(&keys::DATANODE_TIMEOUT)?,
        );
        let address = listening_address(config).await?;

        let store = Arc::new(on_disk(move || Store::open(&Disk::local(), settings)).await?);
        let (disk_work, leave) = (TaskTracker::new(), CancellationToken::new());
        let worker = Worker { store, running: disk_work.clone() };
        let (peers, suspects) =
            (Arc::new(Peers::new(endpoint.clone())), Arc::<Suspects>::default());
        let service = Arc::new(Service::new(
            worker.clone(),
            endpoint.clone(),
            Arc::clone(&peers),
            Arc::clone(&suspects),
        ));
        let server = server.add(BlocksServer::from_arc(Arc::clone(&service))).bind(address).await?;
        tracing::info!("datanode {} listens on {}", worker.store.id, server.local_addr());

        let scanner = Scanner {
            worker: worker.clone(),
            endpoint: endpoint.clone(),
            suspects: Arc::clone(&suspects),
            bytes_per_second,
            period,
        };
        let (id, registered) = (worker.store.id, CancellationToken::new());
        let member = Member {
            registered: registered.clone(),
            copier: Arc::new(Copier {
                worker: worker.clone(),
                endpoint: endpoint.clone(),
                peers,
                suspects,
                streams,
                timeout,
            }),
            worker,
            namenode: MembershipClient::new(endpoint.connect_lazy(namenode)),
            endpoint: endpoint.clone(),
            listening: server.local_addr(),
            http,
            advertised_host,
            interval,
            space: Default::default(),
            deleting: Arc::default(),
        };
        disk_work.spawn(leave.clone().run_until_cancelled_owned(scanner.run()));
        let member = tokio::spawn(leave.clone().run_until_cancelled_owned(member.run()));
        Ok(Self {
            id,
            registered,
            server,
            service,
            member: Some(member),
            leave: leave.drop_guard(),
            disk_work,
        })
    }

    /// Its stored UUID.
    pub fn id(&self) -> DatanodeId {
        self.id
    }

    /// Completes once the namenode has first taken its registration.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        self.registered.clone().cancelled_owned()
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    /// Waits until the namenode refuses this datanode for good, or too many volumes have failed.
    /// Cancel-safe.
    pub async fn failed(&mut self) -> Error {
        let Some(member) = &mut self.member else { return std::future::pending().await };
        let cause = member.await.unwrap_or_else(|panic| Some(ErrorKind::Other.because(panic)));
        self.member = None;
        cause
            .unwrap_or_else(|| ErrorKind::Other.because("the datanode has left the cluster"))
            .into()
    }

    /// Finishes the calls in flight, ends unfinished writes, and releases the volumes.
    pub async fn shutdown(self) {
        self.server.shutdown().await;
        self.service.end_writes();
        drop(self.leave);
        if let Some(member) = self.member {
            // Whatever it ended with no longer matters.
            let _ = member.await;
        }
        self.disk_work.close();
        self.disk_work.wait().await;
    }
}

/// A cluster whose namenode is on loopback has no other hosts to serve.
async fn default_host(namenode: &str) -> &'static str {
    match tokio::net::lookup_host(namenode)
        .await
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
    {
        Some(address) if address.ip().is_loopback() => "127.0.0.1",
        Some(address) if address.is_ipv6() => "[::]",
        _ => "0.0.0.0",
    }
}

/// Runs file I/O off the runtime's workers.
async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> FsResult<T> + Send + 'static,
) -> FsResult<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(ErrorKind::Other.because(error)))
}
