//! The handle to a cluster, and the operations that need only the namenode.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use uuid::Uuid;
use verbline_access::{Identifier, client_endpoint};
use verbline_conf::{Config, keys};
use verbline_protocol::{
    BlocksClient, Change, Claim, DatanodeAddress, Failure, FsPath, Lease, NewFile, Origin,
    RequestId,
};
use verbline_rpc::{CallError, ConnectionInfo, Endpoint};
use verbline_transfer::{Leader, Namenodes, Peers, RunningClock};

use crate::entries::Directory;
use crate::read::Source;
use crate::retry::Patience;
use crate::write::Target;
use crate::{
    BlockLocation, CreateOptions, Entries, Error, ErrorKind, FileReader, FileStatus, FileWriter,
    Result, ServerDefaults, Summary,
};

/// A connection to a cluster. Clones share it.
///
/// Paths are absolute. A change is on the disks of most namenodes when its method returns. While
/// none is active, methods keep trying for `dfs.client.retry.time`, and a change still takes
/// effect only once. If a method's future is dropped, its change may or may not have been made.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) type Reply<T> = std::result::Result<T, CallError<Error>>;

#[derive(Clone)]
pub(crate) struct Shared {
    pub endpoint: Endpoint,
    pub namenodes: Arc<Namenodes>,
    pub datanodes: Arc<Peers>,
    pub datanode_timeout: Duration,
    /// How long a read waits for one replica before it asks another too.
    pub hedge_after: Duration,
    /// One for each such second request.
    pub hedges: Arc<Semaphore>,
    pub claim: Claim,
    pub warned_of_short_chain: Arc<AtomicBool>,
    retry_time: Duration,
    replication: u16,
    block_size: u64,
    umask: u16,
    /// What others are told of this process, if it is in their way.
    writer_name: String,
    id: Uuid,
    changes: Arc<AtomicU64>,
}

impl Shared {
    pub fn patience(&self) -> Patience {
        Patience::new(self.datanodes.clock(), self.retry_time)
    }

    /// Asks the active namenode, whichever that is, until it answers or the retry time is up.
    pub async fn ask<T, F>(&self, call: impl Fn(Arc<Leader>) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        self.patience().call(&[], || self.namenodes.call(&call)).await
    }

    /// As [`Self::ask`], for a call with a [`Self::change`].
    pub async fn ask_to_change<T, F>(&self, call: impl Fn(Arc<Leader>) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        self.patience().for_change().call(&[], || self.namenodes.call(&call)).await
    }

    pub fn datanode(&self, node: &DatanodeAddress) -> BlocksClient {
        self.datanodes.datanode(&node.address).with_timeout(self.datanode_timeout)
    }

    pub fn change(&self) -> Change {
        Change {
            claim: self.claim.clone(),
            request: RequestId {
                client: self.id,
                call: self.changes.fetch_add(1, Ordering::Relaxed),
            },
        }
    }

    /// Stands for the writer that `change` opens, and no other.
    fn holder(&self, change: &Change) -> String {
        format!("{} #{}-{}", self.writer_name, self.id.simple(), change.request.call)
    }
}

fn bad_setting(error: impl std::fmt::Display) -> Error {
    ErrorKind::InvalidArgument.because(error)
}

/// A token decides. Whoever holds the secret states a name.
fn user_of(endpoint: &Endpoint) -> Result<String> {
    if let Some(identity) = endpoint.client_identity() {
        return Ok(Identifier::decode(identity).map_err(bad_setting)?.user);
    }
    let stated = std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty());
    Ok(stated.unwrap_or_else(verbline_conf::login_name))
}

impl Client {
    /// Connects to the namenode that `config` names.
    ///
    /// A token in `HADOOP_TOKEN`, `HADOOP_TOKEN_FILE_LOCATION` or `ipc.token.file` decides the user.
    /// With none, it needs the secret, and acts as `HADOOP_USER_NAME` or else as the login name.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] for a bad setting, [`ErrorKind::PermissionDenied`] for a
    /// wrong secret or token, or [`ErrorKind::Unavailable`] if the namenode stays out of reach for
    /// `dfs.client.retry.time`.
    pub async fn from_config(config: &Config) -> Result<Self> {
        Self::with_endpoint(config, client_endpoint(config)?).await
    }

    /// As [`Self::from_config`], but on an endpoint that the program has already, and so with
    /// the secret or the token of that.
    ///
    /// # Errors
    /// As [`Self::from_config`].
    pub async fn with_endpoint(config: &Config, endpoint: Endpoint) -> Result<Self> {
        let client = Self::unconnected(config, endpoint)?;
        client.await_namenode().await?;
        Ok(client)
    }

    async fn await_namenode(&self) -> Result<()> {
        let mut patience = self.0.patience();
        let mut has_warned = self.0.retry_time.is_zero();
        while let Err(Failure { verdict, cause }) = self.0.namenodes.leader().await {
            if !verdict.may_pass() {
                return Err(cause);
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    "waiting for the namenode, for up to {:?} (dfs.client.retry.time): {cause}",
                    self.0.retry_time
                );
            }
            patience.pause_or(cause).await?;
        }
        Ok(())
    }

    /// A client that connects at its first call. It must be made within a runtime.
    #[doc(hidden)]
    pub fn unconnected(config: &Config, endpoint: Endpoint) -> Result<Self> {
        check_protection(config, &endpoint)?;
        let datanode_timeout = config.get(&keys::DATANODE_TIMEOUT).map_err(bad_setting)?;
        let clock = RunningClock::start(datanode_timeout / 4);
        let claim = Claim { user: user_of(&endpoint)?, relayed: None };
        let namenodes = config.file_system_addresses().map_err(bad_setting)?;
        Ok(Self(Arc::new(Shared {
            retry_time: config.get(&keys::RETRY_TIME).map_err(bad_setting)?,
            replication: config.get(&keys::REPLICATION).map_err(bad_setting)?,
            block_size: config.get(&keys::BLOCK_SIZE).map_err(bad_setting)?,
            umask: config.get(&keys::UMASK).map_err(bad_setting)?,
            datanode_timeout,
            hedge_after: config.get(&keys::HEDGE_AFTER).map_err(bad_setting)?,
            hedges: Arc::new(Semaphore::new(config.get(&keys::MOST_HEDGES).map_err(bad_setting)?)),
            namenodes: Arc::new(Namenodes::new(endpoint.clone(), namenodes)),
            datanodes: Arc::new(Peers::new(endpoint.clone(), clock)),
            endpoint,
            claim,
            writer_name: format!(
                "process {} on {}",
                std::process::id(),
                verbline_conf::host_name()
            ),
            id: Uuid::new_v4(),
            changes: Arc::default(),
            warned_of_short_chain: Arc::default(),
        })))
    }

    /// The same connections, acting as another user. The cluster takes any name from a holder of
    /// the secret, and refuses the calls of a token's holder who gives another than the token's.
    #[must_use]
    pub fn as_user(&self, user: &str) -> Self {
        self.with_claim(Claim { user: user.to_owned(), ..self.0.claim })
    }

    /// For a door that has authenticated `user` itself.
    #[doc(hidden)]
    #[must_use]
    pub fn relaying(&self, user: &str, origin: Origin) -> Self {
        self.with_claim(Claim { user: user.to_owned(), relayed: Some(origin) })
    }

    fn with_claim(&self, claim: Claim) -> Self {
        Self(Arc::new(Shared { claim, ..Shared::clone(&self.0) }))
    }

    /// The same connections, with this in the place of the process's id and host.
    #[doc(hidden)]
    #[must_use]
    pub fn with_writer_name(&self, name: &str) -> Self {
        Self(Arc::new(Shared { writer_name: name.to_owned(), ..Shared::clone(&self.0) }))
    }

    /// The user who owns what this client makes.
    pub fn user(&self) -> &str {
        &self.0.claim.user
    }

    /// The connection to the active namenode, with its transport.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn connection_info(&self) -> Result<ConnectionInfo> {
        let leader = self.0.namenodes.leader().await.map_err(|failure| failure.cause)?;
        Ok(leader.connection().info().await?)
    }

    /// The namenode's own settings, which may differ from this client's.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn server_defaults(&self) -> Result<ServerDefaults> {
        self.0.ask(|leader| async move { leader.files.server_defaults().await }).await
    }

    /// Describes a file or directory.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], among others.
    pub async fn status(&self, path: &str) -> Result<FileStatus> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        let mut status =
            shared
                .ask(|leader| async move {
                    leader.files.status(shared.claim.clone(), path.clone()).await
                })
                .await?;
        // The name that was asked for is safe in a local path, whatever the namenode says.
        status.name = path.names().next_back().unwrap_or_default().to_owned();
        Ok(status)
    }

    /// A directory's entries by name, fetched a page at a time.
    ///
    /// # Errors
    /// [`ErrorKind::BadName`]; other errors come from [`Entries::next`].
    pub fn list(&self, path: &str) -> Result<Entries> {
        Ok(Entries::new(self.clone(), Directory::At(FsPath::new(path)?)))
    }

    /// Makes a directory whose parent exists.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::NotFound`] or [`ErrorKind::NotDirectory`], among others.
    pub async fn create_dir(&self, path: &str) -> Result<()> {
        self.make_directory(path, 0o777 & !self.0.umask, false).await
    }

    /// As [`Self::create_dir`], but with these permission bits instead of 777 less
    /// `fs.permissions.umask-mode`.
    ///
    /// # Errors
    /// As that.
    pub async fn create_dir_with_mode(&self, path: &str, mode: u16) -> Result<()> {
        self.make_directory(path, mode, false).await
    }

    /// Makes a directory and its parents, unless it exists.
    ///
    /// # Errors
    /// If a file is in the way, among others.
    pub async fn create_dir_all(&self, path: &str) -> Result<()> {
        self.make_directory(path, 0o777 & !self.0.umask, true).await
    }

    /// As [`Self::create_dir_all`], but with these permission bits instead of 777 less
    /// `fs.permissions.umask-mode`.
    ///
    /// # Errors
    /// As that.
    pub async fn create_dir_all_with_mode(&self, path: &str, mode: u16) -> Result<()> {
        self.make_directory(path, mode, true).await
    }

    async fn make_directory(&self, path: &str, mode: u16, parents: bool) -> Result<()> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.change();
        shared
            .ask_to_change(|leader| async move {
                leader.files.make_directory(change.clone(), path.clone(), mode, parents).await
            })
            .await
    }

    /// Moves a file or directory, atomically, to a name that is free.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::NotFound`] or [`ErrorKind::OwnSubtree`], among others.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.move_to(from, to, false).await
    }

    /// As [`Self::rename`], but a file may replace a file, and a directory an empty one. Whoever
    /// was writing the replaced file gets [`ErrorKind::LeaseLost`].
    ///
    /// # Errors
    /// If `to` is of the other kind or is not empty, among others.
    pub async fn replace(&self, from: &str, to: &str) -> Result<()> {
        self.move_to(from, to, true).await
    }

    async fn move_to(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        let shared = &self.0;
        let from = &FsPath::new(from)?;
        let to = &FsPath::new(to)?;
        let change = &self.0.change();
        shared
            .ask_to_change(|leader| async move {
                leader.files.rename(change.clone(), from.clone(), to.clone(), overwrite).await
            })
            .await
    }

    /// Deletes a file or an empty directory.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::NotEmpty`], among others.
    pub async fn remove(&self, path: &str) -> Result<()> {
        self.delete(path, false).await
    }

    /// Deletes a file, or a directory with all that is in it, atomically.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], among others.
    pub async fn remove_all(&self, path: &str) -> Result<()> {
        self.delete(path, true).await
    }

    async fn delete(&self, path: &str, recursive: bool) -> Result<()> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.change();
        shared
            .ask_to_change(|leader| async move {
                leader.files.delete(change.clone(), path.clone(), recursive).await
            })
            .await
    }

    /// Makes a file and opens it for writing. If this future is dropped, the file may be left open
    /// with no writer, for a minute or until [`Self::recover_lease`].
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`], [`ErrorKind::AnotherWriter`] or [`ErrorKind::IsDirectory`], among others.
    pub async fn create(&self, path: &str, options: CreateOptions) -> Result<FileWriter> {
        let (writer, _inode) = self.create_inode(path, options).await?;
        Ok(writer)
    }

    /// As [`Self::create`], and also gives the new file's inode.
    #[doc(hidden)]
    pub async fn create_inode(
        &self,
        path: &str,
        options: CreateOptions,
    ) -> Result<(FileWriter, u64)> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.change();
        let new = &NewFile {
            holder: shared.holder(change),
            mode: options.mode.unwrap_or(0o666 & !shared.umask),
            replication: options.replication.unwrap_or(shared.replication),
            block_size: options.block_size.unwrap_or(shared.block_size),
            overwrite: options.overwrite,
            parents: options.parents,
        };
        let opened = shared
            .ask_to_change(|leader| async move {
                leader.files.create(change.clone(), path.clone(), new.clone()).await
            })
            .await?;
        let lease = Lease { file: opened.file, holder: new.holder.clone() };
        let target = Target::new(shared, lease, new.block_size, new.replication);
        Ok((FileWriter::start(target, None, opened.lease_time), opened.file.0))
    }

    /// Opens a file for writing at its end. If its last writer has been silent for a minute, this
    /// first has the file recovered. Dropping this future is as in [`Self::create`].
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], [`ErrorKind::AnotherWriter`] or [`ErrorKind::IsDirectory`], among others.
    pub async fn append(&self, path: &str) -> Result<FileWriter> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.change();
        let holder = &shared.holder(change);
        let (opened, status, last) = shared
            .ask_to_change(|leader| async move {
                leader.files.append(change.clone(), path.clone(), holder.clone()).await
            })
            .await?;
        let lease = Lease { file: opened.file, holder: holder.clone() };
        let target = Target::new(shared, lease, status.block_size, status.replication);
        Ok(FileWriter::start(target, last, opened.lease_time))
    }

    /// Takes a file from its writer, alive or not, and closes it with every byte that was flushed. A
    /// closed file is left as it is.
    ///
    /// # Errors
    /// [`ErrorKind::RetryLater`] if its datanodes stay out of reach; the namenode keeps trying.
    pub async fn recover_lease(&self, path: &str) -> Result<()> {
        self.take_lease(path, false).await
    }

    /// As [`Self::recover_lease`], but without waiting for datanodes that do not answer. Bytes that
    /// were flushed only to those are lost, unless they were synced.
    ///
    /// # Errors
    /// Unless the user is a superuser, among others.
    pub async fn force_close(&self, path: &str) -> Result<()> {
        self.take_lease(path, true).await
    }

    async fn take_lease(&self, path: &str, force: bool) -> Result<()> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        shared
            .ask(|leader| async move {
                leader.files.recover_lease(shared.claim.clone(), path.clone(), force).await
            })
            .await
    }

    /// Opens a file for reading. Of a file that is being written, all that had been flushed is read.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::IsDirectory`], among others.
    pub async fn open(&self, path: &str) -> Result<FileReader> {
        Source::open(Arc::clone(&self.0), FsPath::new(path)?).await.map(FileReader::new)
    }

    /// A file's blocks, and which datanodes have them. This leaves its access time as it is.
    ///
    /// # Errors
    /// As [`Self::open`].
    pub async fn blocks(&self, path: &str) -> Result<Vec<BlockLocation>> {
        self.blocks_in(path, 0..u64::MAX).await
    }

    /// Those of [`Self::blocks`] that have any of these bytes. A block that is being written counts
    /// as endless.
    ///
    /// # Errors
    /// As [`Self::open`].
    pub async fn blocks_in(&self, path: &str, bytes: Range<u64>) -> Result<Vec<BlockLocation>> {
        let status = self.status(path).await?;
        if status.is_directory {
            return Err(ErrorKind::IsDirectory.because(format_args!("{path} is a directory")));
        }
        self.blocks_of(&status, bytes).await
    }

    /// Adds up a file, or a directory and all below it.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] or [`ErrorKind::PermissionDenied`], among others.
    pub async fn summarize(&self, path: &str) -> Result<Summary> {
        let shared = &self.0;
        let path = &FsPath::new(path)?;
        shared
            .ask(|leader| async move {
                leader.files.summarize(shared.claim.clone(), path.clone()).await
            })
            .await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client")
            .field("namenodes", &self.0.namenodes.addresses())
            .finish_non_exhaustive()
    }
}

/// Whoever has made the endpoint, it must give the protection that the settings ask for.
fn check_protection(config: &Config, endpoint: &Endpoint) -> Result<()> {
    // This refuses Kerberos and the like.
    drop(config.endpoint_builder().map_err(bad_setting)?);
    match config.sealing().map_err(bad_setting)? {
        Some(asked) if asked > endpoint.sealing() => Err(bad_setting(format_args!(
            "the settings ask for ipc.seal={asked}, but the endpoint has {}",
            endpoint.sealing()
        ))),
        _ => Ok(()),
    }
}
