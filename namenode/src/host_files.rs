//! Reads the files that `dfs.hosts` and `dfs.hosts.exclude` name, and resolves the hosts in them.

use std::time::Duration;

use prost::Message;
use verbline_conf::{Config, HostList, keys};
use verbline_disk::Queue;
use verbline_protocol::{ErrorKind, FsError, FsResult};

use crate::environment::Host;
use crate::error::Error;
use crate::host_lists::{HostLists, ListedHost};

/// For reading the files and resolving their names.
const READ_TIME: Duration = Duration::from_secs(60);
/// Of both lists together, encoded. Some ten thousand hosts fit.
const MOST_BYTES: usize = 512 << 10;

/// The lists as the files have them.
#[derive(Default)]
pub(crate) struct ReadLists {
    pub lists: HostLists,
    /// A line for each file, for the operator.
    pub origins: Vec<String>,
}

pub(crate) struct HostFiles {
    config: Config,
    queue: Queue,
    pub at_start: HostLists,
}

fn invalid(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::InvalidArgument.because(problem)
}

fn read_lists(config: &Config) -> FsResult<ReadLists> {
    let mut origins = Vec::new();
    let mut read = |key| {
        let Some(HostList { path, hosts, .. }) = config.host_list(key).map_err(invalid)? else {
            return Ok(Vec::new());
        };
        origins.push(format!("{} is {}; hosts in it: {}", key.name(), path.display(), hosts.len()));
        FsResult::Ok(hosts.iter().map(ListedHost::resolve).collect())
    };
    let allowed = read(&keys::ALLOWED_HOSTS)?;
    let excluded = read(&keys::EXCLUDED_HOSTS)?;
    let lists = HostLists { allowed, excluded };
    if lists.encoded_len() > MOST_BYTES {
        return Err(invalid("dfs.hosts and dfs.hosts.exclude name too many hosts"));
    }
    Ok(ReadLists { lists, origins })
}

impl HostFiles {
    pub async fn open(host: &Host, config: &Config) -> Result<Self, Error> {
        let queue = host.disk.queue("the lists of hosts".as_ref(), 1, Some(READ_TIME))?;
        let copy = config.clone();
        let at_start = queue.run(move || read_lists(&copy)).await??.lists;
        Ok(Self { config: config.clone(), queue, at_start })
    }

    /// As in HDFS, the settings are read again too, since they may name other files by now.
    pub async fn read_again(&self) -> FsResult<ReadLists> {
        let config = self.config.clone();
        let reading = self.queue.run(move || read_lists(&config.reloaded().map_err(invalid)?));
        reading.await.map_err(|error| ErrorKind::Other.because(error))?
    }
}
