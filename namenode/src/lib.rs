//! The namenode: a journalled namespace, and the map of which datanodes hold its blocks.
//! This crate promises no stable API.

mod cluster;
mod core;
mod edit;
mod journal;
mod namespace;
mod services;
mod settings;
mod storage;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use verbline_conf::Config;
use verbline_disk::DiskError;
use verbline_protocol::{AdminServer, FilesServer, FsError, MembershipServer};
use verbline_rpc::{Endpoint, Server};

pub use storage::format;

use crate::core::Core;
use crate::settings::Settings;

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
    Journal(#[from] FsError),
    #[error("{} is not formatted\n  try: verbline namenode -format, or check dfs.namenode.name.dir", .0.display())]
    NotFormatted(PathBuf),
    #[error("{} already holds a file system, and formatting would lose every file in it\n  try: add -force if that is what you want", .0.display())]
    AlreadyFormatted(PathBuf),
}

/// A running namenode.
pub struct Namenode {
    core: Arc<Core>,
    server: Server,
    _repairs: AbortOnDropHandle<Infallible>,
}

impl Namenode {
    /// Replays the journal and starts serving.
    pub async fn start(config: &Config, endpoint: &Endpoint) -> Result<Self, Error> {
        let settings = Settings::from_config(config)?;
        let (address, heartbeat) = (settings.address.clone(), settings.heartbeat);
        let core = match tokio::task::spawn_blocking(|| Core::open(settings)).await {
            Ok(core) => Arc::new(core?),
            Err(failure) => std::panic::resume_unwind(failure.into_panic()),
        };
        let server = (endpoint.server())
            .add(FilesServer::from_arc(Arc::clone(&core)))
            .add(MembershipServer::from_arc(Arc::clone(&core)))
            .add(AdminServer::from_arc(Arc::clone(&core)))
            .bind(address)
            .await?;
        tracing::info!(
            "the namenode of cluster {} listens on {}",
            core.cluster_id,
            server.local_addr()
        );
        let planner = Arc::clone(&core);
        let repairs = tokio::spawn(async move { planner.repair_every(heartbeat).await });
        Ok(Self { core, server, _repairs: AbortOnDropHandle::new(repairs) })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    /// Waits until the journal cannot be written any more, after which every call fails.
    pub async fn failed(&self) -> Error {
        self.core.journal.failed().await.into()
    }

    /// Finishes the calls in flight, and releases the folder.
    pub async fn shutdown(self) {
        self.server.shutdown().await;
        self.core.journal.close().await;
    }
}
