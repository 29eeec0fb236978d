//! What a client shares with its clones, readers and writers: its settings, its connections, and
//! the way to call the active namenode.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use uuid::Uuid;
use verbline_access::Identifier;
use verbline_conf::{Config, keys};
use verbline_protocol::{BlocksClient, Change, DatanodeAddress, RequestId, StatedUser};
use verbline_rpc::{CallError, Endpoint};
use verbline_transfer::{Leader, Namenodes, Peers, RunningClock};

use crate::retry::RetryBudget;
use crate::{Error, ErrorKind, Result};

pub(crate) type Reply<T> = std::result::Result<T, CallError<Error>>;

#[derive(Clone)]
pub(crate) struct ClientContext {
    pub endpoint: Endpoint,
    pub namenodes: Arc<Namenodes>,
    pub datanodes: Arc<Peers>,
    pub datanode_timeout: Duration,
    /// How long a read waits for one replica before it asks another too.
    pub hedge_after: Duration,
    /// One for each such second request.
    pub hedges: Arc<Semaphore>,
    pub takes_damaged_bytes: bool,
    /// The user whom it says it acts as.
    pub stated_user: StatedUser,
    pub warned_of_short_pipeline: Arc<AtomicBool>,
    pub retry_time: Duration,
    pub replication: u16,
    pub block_size: u64,
    pub umask: u16,
    /// What others are told of this process, if it is in their way.
    pub writer_name: String,
    /// With the count of changes, it makes a request id by which the namenode knows a repeat.
    pub id: Uuid,
    pub changes: Arc<AtomicU64>,
}

impl ClientContext {
    pub fn new(config: &Config, endpoint: Endpoint) -> Result<Self> {
        check_protection(config, &endpoint)?;
        let datanode_timeout = config.get(&keys::DATANODE_TIMEOUT).map_err(bad_setting)?;
        let clock = RunningClock::start(datanode_timeout / 4);
        let stated_user = StatedUser { user: user_of(&endpoint)?, relayed: None };
        let namenodes = config.file_system_addresses().map_err(bad_setting)?;
        Ok(Self {
            retry_time: config.get(&keys::RETRY_TIME).map_err(bad_setting)?,
            replication: config.get(&keys::REPLICATION).map_err(bad_setting)?,
            block_size: config.get(&keys::BLOCK_SIZE).map_err(bad_setting)?,
            umask: config.get(&keys::UMASK).map_err(bad_setting)?,
            datanode_timeout,
            hedge_after: config.get(&keys::HEDGE_AFTER).map_err(bad_setting)?,
            hedges: Arc::new(Semaphore::new(config.get(&keys::MOST_HEDGES).map_err(bad_setting)?)),
            namenodes: Arc::new(Namenodes::new(endpoint.clone(), namenodes)),
            datanodes: Arc::new(Peers::new(endpoint.clone(), clock)),
            takes_damaged_bytes: false,
            endpoint,
            stated_user,
            writer_name: format!(
                "process {} on {}",
                std::process::id(),
                verbline_conf::host_name()
            ),
            id: Uuid::new_v4(),
            changes: Arc::default(),
            warned_of_short_pipeline: Arc::default(),
        })
    }

    /// The whole retry time, from now.
    pub fn retry_budget(&self) -> RetryBudget {
        RetryBudget::new(self.datanodes.clock(), self.retry_time)
    }

    /// Asks the active namenode, whichever that is, until it answers or the retry time is up.
    pub async fn ask<T, F>(&self, call: impl Fn(Arc<Leader>) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        self.retry_budget().call(&[], || self.namenodes.call(&call)).await
    }

    /// As [`Self::ask`], for a call with a [`Self::new_change`].
    pub async fn ask_to_change<T, F>(&self, call: impl Fn(Arc<Leader>) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        self.retry_budget().for_change().call(&[], || self.namenodes.call(&call)).await
    }

    pub fn datanode(&self, node: &DatanodeAddress) -> BlocksClient {
        self.datanodes.datanode(&node.address).with_timeout(self.datanode_timeout)
    }

    /// Takes a new request id. Every try of one change must carry the same.
    pub fn new_change(&self) -> Change {
        Change {
            stated_user: self.stated_user.clone(),
            request: RequestId {
                client: self.id,
                call: self.changes.fetch_add(1, Ordering::Relaxed),
            },
        }
    }

    /// The name of the lease's holder: it stands for the writer that `change` opens, and no other.
    pub fn lease_holder(&self, change: &Change) -> String {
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
