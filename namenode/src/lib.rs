//! The namenode: a journalled namespace, and the map of which datanodes hold its blocks.
//! This crate promises no stable API.

mod api;
mod audit;
mod caller;
mod cluster;
mod core;
mod edit;
mod host;
mod leases;
mod namespace;
mod recovery;
mod refusals;
mod rpc_door;
mod settings;
mod storage;
mod upkeep;
mod users;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::JoinSet;
use verbline_access::Authority;
use verbline_conf::{Config, keys, login_name};
use verbline_disk::{Disk, DiskError};
use verbline_protocol::{ClusterId, ErrorKind, FsError};
use verbline_rpc::{Endpoint, Server, ServerBuilder};
use verbline_transfer::Peers;

use crate::core::Core;
pub use crate::host::Host;
use crate::settings::Settings;
use crate::users::UserSettings;

/// Why the namenode cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Rpc(#[from] verbline_rpc::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    FileSystem(#[from] FsError),
    #[error("{} is not formatted\n  try: verbline namenode -format, or check dfs.namenode.name.dir", .0.display())]
    NotFormatted(PathBuf),
    #[error("{} already holds a file system, and formatting would lose every file in it\n  try: add -force if that is what you want", .0.display())]
    AlreadyFormatted(PathBuf),
}

/// Makes an empty file system in the name folder, all at once. An existing one is replaced
/// only with `force`; a folder with anything else in it, never.
pub fn format(config: &Config, force: bool) -> Result<ClusterId, Error> {
    format_on(&Host::local(), config, force)
}

/// As [`format()`], on `host`.
pub fn format_on(host: &Host, config: &Config, force: bool) -> Result<ClusterId, Error> {
    let folder = config.get(&keys::NAME_FOLDER)?;
    config.check_for_format(storage::is_formatted(&host.disk, &folder)?)?;
    let root = edit::MakeRoot { owner: login_name(), group: config.get(&keys::SUPERGROUP)? };
    storage::format(host, &folder, root, force)
}

/// Whether the name folder holds a file system. A folder that a format would refuse is an error.
pub fn is_formatted(config: &Config) -> Result<bool, Error> {
    Ok(storage::is_formatted(&Disk::local(), &config.get(&keys::NAME_FOLDER)?)?)
}

/// A running namenode.
pub struct Namenode {
    core: Arc<Core>,
    server: Server,
    upkeep: JoinSet<Infallible>,
}

impl Namenode {
    /// Loads the namespace, adds its services to `server`, and starts that.
    pub async fn start(
        config: &Config,
        endpoint: &Endpoint,
        server: ServerBuilder,
    ) -> Result<Self, Error> {
        Self::start_on(&Host::local(), config, endpoint, server).await
    }

    /// As [`Self::start`], on `host`.
    pub async fn start_on(
        host: &Host,
        config: &Config,
        endpoint: &Endpoint,
        server: ServerBuilder,
    ) -> Result<Self, Error> {
        config.check_for_namenode()?;
        let settings = Settings::from_config(config)?;
        let (address, users) = (settings.address.clone(), UserSettings::from_config(config)?);
        let authority = Authority::from_config(config)?;
        let core = Arc::new(Core::open(host, settings, users, authority).await?);
        let server = rpc_door::open(&core, endpoint, server).bind(address).await?;
        tracing::info!(
            "the namenode of cluster {} listens on {}",
            core.storage.cluster_id,
            server.local_addr()
        );
        let mut upkeep = JoinSet::new();
        upkeep.spawn(upkeep::plan_repairs(Arc::clone(&core)));
        upkeep.spawn(upkeep::save_images(Arc::clone(&core)));
        upkeep.spawn(upkeep::watch_folder(Arc::clone(&core)));
        upkeep.spawn(upkeep::clear_debris(Arc::clone(&core)));
        upkeep.spawn(upkeep::expire_replies(Arc::clone(&core)));
        let peers = Peers::new(endpoint.clone(), core.clock.clone());
        upkeep.spawn(recovery::watch_leases(Arc::clone(&core), peers));
        Ok(Self { core, server, upkeep })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    /// What checks tokens here; `None` under `ipc.auth=none`.
    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.core.authority.clone()
    }

    /// Waits until the journal cannot be written any more, after which every call fails, or until a
    /// task of its upkeep has panicked. Cancel-safe.
    pub async fn failed(&mut self) -> Error {
        tokio::select! {
            cause = self.core.storage.journal.failed() => cause.into(),
            Some(Err(panic)) = self.upkeep.join_next() => {
                ErrorKind::Other.because(format_args!("its upkeep has failed: {panic}")).into()
            }
        }
    }

    /// Finishes the calls in flight, and releases the folder. If that has lost files, the
    /// namespace is first saved from memory.
    pub async fn shutdown(mut self) {
        self.server.shutdown().await;
        self.upkeep.shutdown().await;
        self.core.storage.close_and_rescue(|| self.core.snapshot()).await;
        if let Some(log) = self.core.host.audit_log.clone() {
            let _ = tokio::task::spawn_blocking(move || log.flush()).await;
        }
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_panic_in_its_upkeep_is_a_failure_of_the_namenode() {
    use std::sync::atomic::{AtomicBool, Ordering};

    static IS_BROKEN: AtomicBool = AtomicBool::new(false);
    let host = Host::new(verbline_disk::simulation::SimulatedDisk::new().disk(), || {
        assert!(!IS_BROKEN.load(Ordering::Relaxed), "the clock is broken");
        std::time::SystemTime::now()
    });
    let mut config = Config::new();
    config.set("fs.defaultFS", "127.0.0.1:0").set("ipc.auth", "none").set("ipc.transport", "tcp");
    format_on(&host, &config, false).unwrap();
    let endpoint = config.endpoint().unwrap();
    let mut namenode =
        Namenode::start_on(&host, &config, &endpoint, endpoint.server()).await.unwrap();
    IS_BROKEN.store(true, Ordering::Relaxed);
    let failure = tokio::time::timeout(std::time::Duration::from_secs(60), namenode.failed()).await;
    assert!(failure.unwrap().to_string().contains("the clock is broken"));
}
