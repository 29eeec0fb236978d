//! The datanode: stores replicas, passes writes down their pipelines, and reports to the namenode.
//! This crate promises no stable API.

mod address;
mod block_queue;
mod copier;
mod copies;
mod error;
mod fence;
mod guard;
mod hadoop_door;
mod membership;
mod orders;
mod replicas;
mod rpc_door;
mod scanner;
mod store;
mod write;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rustix::process::{Resource, getrlimit};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;
use verbline_access::Authority;
use verbline_conf::{Config, keys};
use verbline_disk::Disk;
use verbline_hadoop::Gate;
use verbline_protocol::{
    BlocksServer, DatanodeId, ErrorKind, FsError, RunId, VolumeReport, WebAddresses,
};
use verbline_rpc::{Endpoint, Server, ServerBuilder};
use verbline_transfer::{Peers, RunningClock};

use crate::address::Announcer;
pub use crate::address::listening_address;
use crate::copier::Copier;
pub use crate::error::Error;
use crate::guard::Guard;
use crate::membership::{KnownNamenodes, Member};
use crate::replicas::Replicas;
use crate::rpc_door::RpcDoor;
use crate::scanner::{Scanner, Suspects};
use crate::store::{Store, StoreSettings};
use crate::write::Load;

/// Of all volumes together, and no more than an eighth of the limit of open files.
const MOST_CACHED_REPLICAS: usize = 1024;
/// A stop waits this long for reads. Their clients then go on at another datanode.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Whether a volume has replicas, or cannot be read. A folder that is not a datanode's is an error.
pub fn may_hold_replicas(config: &Config) -> Result<bool, Error> {
    Ok(Store::may_hold_replicas(&Disk::local(), &config.get(&keys::DATA_FOLDERS)?)?)
}

/// A running datanode.
pub struct Datanode {
    id: DatanodeId,
    server: Server,
    replicas: Arc<Replicas>,
    member: Arc<Member>,
    /// Each ends only with a reason for the datanode to stop.
    upkeep: JoinSet<FsError>,
}

impl Datanode {
    /// Opens the volumes, adds its service to `server`, and starts that. It registers with the
    /// namenode in the background, and keeps trying for as long as that is away.
    pub fn start<'a>(
        config: &'a Config,
        endpoint: &'a Endpoint,
        server: ServerBuilder,
        web: WebAddresses<SocketAddr>,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Self::start_on(&Disk::local(), config, endpoint, server, web)
    }

    /// As [`Self::start`], with its volumes on `disk`.
    pub fn start_on<'a>(
        disk: &Disk,
        config: &'a Config,
        endpoint: &'a Endpoint,
        server: ServerBuilder,
        web: WebAddresses<SocketAddr>,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        let disk = disk.clone();
        // Boxed, or each crate that calls this would compile the whole datanode again.
        Box::pin(async move { Self::open(&disk, config, endpoint, server, web).await })
    }

    async fn open(
        disk: &Disk,
        config: &Config,
        endpoint: &Endpoint,
        server: ServerBuilder,
        web: WebAddresses<SocketAddr>,
    ) -> Result<Self, Error> {
        config.check_for_datanode()?;
        let namenodes = config.namenode_addresses()?.iter().map(ToString::to_string).collect();
        let interval = config.get(&keys::HEARTBEAT_INTERVAL)?;
        let timeout = config.get(&keys::DATANODE_TIMEOUT)?;
        let open_files =
            getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize);
        let most_writes = config.get(&keys::MOST_WRITES)?.min(open_files / 2);
        let settings = StoreSettings {
            cached_replicas: MOST_CACHED_REPLICAS.min(open_files / 8),
            folders: config.get(&keys::DATA_FOLDERS)?,
            reserved_space: config.get(&keys::RESERVED_SPACE)?,
            tolerated_failures: config.get(&keys::TOLERATED_VOLUMES)?,
            sync_on_close: config.get(&keys::SYNC_ON_CLOSE)?,
            check_interval: interval / 2,
            // So the datanode names its disk before its caller gives up on it.
            hung_after: timeout / 2,
            failed_after: config.get(&keys::VOLUME_TIMEOUT)?,
        };
        let scan_rate = config.get(&keys::SCAN_RATE)?;
        let scan_period = config.scan_period()?.filter(|_| scan_rate > 0);
        let copy_streams = config.get(&keys::COPY_STREAMS)?;
        let address = listening_address(config).await?;
        let authority = Authority::from_config(config)?;
        let server = match &authority {
            Some(authority) => authority.admit_to(server),
            None => server,
        };

        let store = Arc::new(Store::open(disk, settings).await?);
        let id = store.id;
        let run = RunId(Uuid::new_v4());
        let peers = Arc::new(Peers::new(endpoint.clone(), RunningClock::start(timeout / 4)));
        let suspects = Arc::<Suspects>::default();
        let replicas = Arc::new(Replicas {
            store: Arc::clone(&store),
            guard: Guard { store: Arc::clone(&store), authority: authority.clone() },
            endpoint: endpoint.clone(),
            peers: Arc::clone(&peers),
            suspects: Arc::clone(&suspects),
            load: Arc::new(Load::new(most_writes, endpoint.limits().buffered_bytes)),
            fences: Arc::default(),
            writes: TaskTracker::new(),
        });
        let door = BlocksServer::new(RpcDoor { run, replicas: Arc::clone(&replicas) });
        let gate = Gate::new(config, endpoint, authority.clone())?;
        let server = hadoop_door::open(&replicas, gate, timeout, server);
        let server = server.add(door).shutdown_grace(SHUTDOWN_GRACE).bind(address).await?;
        let announcer = Announcer::new(config, server.local_addr(), web).await?;
        announcer.check_interface()?;
        tracing::info!("datanode {id} listens on {}", server.local_addr());

        let scanner = Scanner {
            store: Arc::clone(&store),
            endpoint: endpoint.clone(),
            suspects: Arc::clone(&suspects),
        };
        let copier = Copier::new(&store, endpoint, peers, suspects, copy_streams, timeout);
        let member = Arc::new(Member {
            run,
            registered: CancellationToken::new(),
            store: Arc::clone(&store),
            copier: Arc::new(copier),
            scanner: scanner.clone(),
            namenodes: KnownNamenodes::new(namenodes),
            endpoint: endpoint.clone(),
            announcer,
            authority,
            interval,
        });
        let mut upkeep = JoinSet::new();
        for volume in 0..store.volume_count() {
            upkeep.spawn(for_ever(Arc::clone(&store).keep_volume(volume)));
            if let Some(period) = scan_period {
                upkeep.spawn(for_ever(scanner.clone().scan_for_ever(volume, scan_rate, period)));
            }
        }
        upkeep.spawn(for_ever(scanner.check_suspects()));
        upkeep.spawn(Arc::clone(&member).run());
        Ok(Self { id, server, replicas, member, upkeep })
    }

    /// Its stored UUID.
    pub fn id(&self) -> DatanodeId {
        self.id
    }

    /// Completes once the namenode has first taken its registration.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        self.member.registered.clone().cancelled_owned()
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    /// The names of the methods that it serves.
    pub fn methods(&self) -> Vec<&'static str> {
        self.server.methods()
    }

    /// What checks tokens here; `None` under `ipc.auth=none`.
    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.member.authority.clone()
    }

    /// Tells, each time that it is called, how the volumes are.
    pub fn volumes(&self) -> impl Fn() -> Vec<VolumeReport> + Send + Sync + use<> {
        let store = Arc::downgrade(&self.member.store);
        move || store.upgrade().map(|store| store.volume_reports()).unwrap_or_default()
    }

    /// Waits until the namenode refuses this datanode for good, too many volumes have failed, or a
    /// task of its upkeep has panicked. Cancel-safe.
    pub async fn failed(&mut self) -> Error {
        let Some(ended) = self.upkeep.join_next().await else {
            return std::future::pending().await;
        };
        let panicked =
            |panic| ErrorKind::Other.because(format_args!("its upkeep has failed: {panic}"));
        ended.unwrap_or_else(panicked).into()
    }

    /// Has the namenode send clients elsewhere, if it answers in a moment. Service goes on.
    pub async fn announce_stop(&self) {
        self.member.announce_stop().await;
    }

    /// Finishes the calls in flight, ends unfinished writes, and releases the volumes.
    pub async fn shutdown(mut self) {
        self.announce_stop().await;
        tokio::join!(self.server.shutdown(), self.replicas.end_writes());
        self.upkeep.shutdown().await;
        self.member.store.await_disk_calls().await;
    }
}

/// Gives a task that never ends the type of those that end with a reason to stop.
async fn for_ever(task: impl Future<Output = Infallible>) -> FsError {
    match task.await {}
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_panic_in_its_upkeep_is_a_failure_of_the_datanode() {
    use std::sync::atomic::{AtomicBool, Ordering};

    use verbline_disk::simulation::{CallKind, Scheduler, SimulatedDisk, Work};

    struct Breakable(AtomicBool);

    impl Scheduler for Breakable {
        fn spawn(&self, work: Work) {
            work();
        }

        fn before_call(&self, _: &std::path::Path, _: CallKind) {
            assert!(!self.0.load(Ordering::Relaxed), "the disk is broken");
        }
    }

    let scheduler = Arc::new(Breakable(false.into()));
    let disk = SimulatedDisk::new().scheduled_by(scheduler.clone());
    let mut config = Config::new();
    config.set("fs.defaultFS", "127.0.0.1:0").set("dfs.datanode.address", "127.0.0.1:0");
    let endpoint = config.set("ipc.auth", "none").set("ipc.transport", "tcp").endpoint().unwrap();
    let starting =
        Datanode::start_on(&disk, &config, &endpoint, endpoint.server(), WebAddresses::default());
    let mut datanode = starting.await.unwrap();
    scheduler.0.store(true, Ordering::Relaxed);
    let failure = tokio::time::timeout(Duration::from_secs(60), datanode.failed()).await;
    assert!(failure.unwrap().to_string().contains("the disk is broken"));
}
