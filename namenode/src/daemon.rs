//! A running namenode: starts its parts in order, watches them, and stops them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use verbline_access::Authority;
use verbline_conf::Config;
use verbline_hadoop::Gate;
use verbline_protocol::{ErrorKind, FsError, FsResult, GroupView};
use verbline_rpc::{Endpoint, Server, ServerBuilder};

use crate::core::Core;
use crate::environment::Host;
use crate::error::Error;
use crate::group::Group;
use crate::settings::Settings;
use crate::{hadoop_door, rpc_door, upkeep};

/// A running namenode.
pub struct Namenode {
    core: Arc<Core>,
    group: Arc<Group>,
    server: Server,
    /// Each ends only with a reason for the namenode to stop.
    upkeep: JoinSet<FsError>,
}

impl Namenode {
    /// Loads the namespace, adds its services to `server`, and starts that. A namenode that is
    /// alone is then active.
    pub fn start<'a>(
        config: &'a Config,
        endpoint: &'a Endpoint,
        server: ServerBuilder,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Self::start_on(&Host::local(), config, endpoint, server)
    }

    /// As [`Self::start`], on `host`.
    pub fn start_on<'a>(
        host: &Host,
        config: &'a Config,
        endpoint: &'a Endpoint,
        server: ServerBuilder,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        let host = host.clone();
        // Boxed, or each crate that calls this would compile the whole namenode again.
        Box::pin(async move { Self::open(&host, config, endpoint, server).await })
    }

    async fn open(
        host: &Host,
        config: &Config,
        endpoint: &Endpoint,
        server: ServerBuilder,
    ) -> Result<Self, Error> {
        let config = &config.for_this_namenode()?;
        config.check_for_namenode()?;
        let settings = Settings::from_config(config)?;
        let address = settings.address.clone();
        let authority = Authority::from_config(config)?;
        let gate = Gate::new(config, endpoint, authority.clone())?;
        let core = Arc::new(Core::open(host, config, settings, authority).await?);
        check_own_name(&core)?;
        let group = Group::open(&core, endpoint).await?;
        let mut upkeep = JoinSet::new();
        upkeep.spawn(for_ever(upkeep::plan_repairs(Arc::clone(&core))));
        upkeep.spawn(for_ever(upkeep::save_images(Arc::clone(&core))));
        upkeep.spawn(for_ever(upkeep::watch_folder(Arc::clone(&core))));
        upkeep.spawn(for_ever(upkeep::clear_debris(Arc::clone(&core))));
        let starting = async {
            group.start(&mut upkeep).await?;
            tokio::select! {
                ready = await_lead_if_alone(&core) => ready?,
                cause = first_failure(&core, &mut upkeep) => return Err(cause.into()),
            }
            let server = hadoop_door::open(&core, endpoint, gate, server);
            Ok(rpc_door::open(&core, &group, endpoint, server).bind(address).await?)
        };
        let server: Server = match starting.await {
            Ok(server) => server,
            Err(error) => {
                stop(&core, &group, upkeep).await;
                return Err(error);
            }
        };
        let address = group.own_address.get_or_init(|| server.local_addr());
        tracing::info!("the namenode of cluster {} listens on {address}", core.cluster_id());
        Ok(Self { core, group, server, upkeep })
    }

    /// Tells, each time that it is called, what this member knows of its group.
    pub fn view(&self) -> impl Fn() -> Option<GroupView> + Send + Sync + use<> {
        let group = Arc::downgrade(&self.group);
        move || Some(group.upgrade()?.view())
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
        self.core.authority.clone()
    }

    /// Waits until it cannot go on, as when its journal cannot be written any more, or a task of
    /// its upkeep has panicked. Cancel-safe.
    pub async fn failed(&mut self) -> Error {
        first_failure(&self.core, &mut self.upkeep).await.into()
    }

    /// If this member leads, it hands over to a healthy standby, if there is one.
    pub async fn step_down(&self) {
        self.group.step_down().await;
    }

    /// Steps down, finishes the calls in flight, and releases the folder. If that has lost files,
    /// the namespace is first saved from memory.
    pub async fn shutdown(self) {
        self.step_down().await;
        self.server.shutdown().await;
        stop(&self.core, &self.group, self.upkeep).await;
        if let Some(log) = self.core.host.audit_log.clone() {
            let _ = tokio::task::spawn_blocking(move || log.flush()).await;
        }
    }
}

/// A member that answered to another's name would be taken for that one, and might be replaced.
fn check_own_name(core: &Core) -> FsResult<()> {
    let roster = core.peek(|state| state.applied.roster.members.clone());
    let own = roster.iter().find(|member| member.id == core.storage.owner.member_id);
    let given = &core.settings.group.own_name;
    match own.filter(|own| roster.len() > 1 && own.name != *given) {
        None => Ok(()),
        Some(own) => Err(ErrorKind::InvalidArgument.because(format_args!(
            "the name folder is that of {}, one of {} namenodes, but the settings do not call this \
             one so\n  try: check dfs.ha.namenodes.NAME and dfs.ha.namenode.id",
            own.name,
            roster.len()
        ))),
    }
}

async fn await_lead_if_alone(core: &Core) -> FsResult<()> {
    core.wait_until(|state| state.is_leading() || !state.is_alone()).await;
    if core.peek(|state| state.is_alone()) { core.confirm_lead().await } else { Ok(()) }
}

async fn first_failure(core: &Core, upkeep: &mut JoinSet<FsError>) -> FsError {
    tokio::select! {
        biased;
        cause = core.storage.journal.failed() => cause,
        Some(ended) = upkeep.join_next() => ended.unwrap_or_else(|panic| {
            ErrorKind::Other.because(format_args!("its upkeep has failed: {panic}"))
        }),
    }
}

async fn stop(core: &Core, group: &Group, mut upkeep: JoinSet<FsError>) {
    upkeep.shutdown().await;
    group.shutdown().await;
    let replaced = core.storage.replace_lost_files(core.take_snapshot()).await;
    core.storage.close().await;
    if (replaced.is_err() || core.storage.is_displaced())
        && let Some(snapshot) = core.take_rescue_snapshot()
    {
        core.storage.rescue(snapshot).await;
    }
}

async fn for_ever(task: impl Future<Output = Infallible>) -> FsError {
    match task.await {}
}
