//! Which datanodes may register, and which are to retire. The lists are read from files, and then
//! journalled with their names resolved, so that every leader follows the same ones.

use std::net::{IpAddr, ToSocketAddrs};
use std::time::Duration;

use prost::Message;
use verbline_conf::{Address, Config, HostList, is_same_host, keys};
use verbline_disk::Queue;
use verbline_protocol::{ErrorKind, FsError, FsResult};

use crate::{Error, Host};

/// For reading the files and resolving their names.
const READ_TIME: Duration = Duration::from_secs(60);
const MOST_ADDRESSES_OF_NAME: usize = 16;
/// Of both lists together, encoded. Some ten thousand hosts fit.
const MOST_BYTES: usize = 512 << 10;

/// From version 2 on.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct HostLists {
    /// If it is empty, any datanode may register.
    #[prost(message, repeated, tag = 1)]
    pub allowed: Vec<ListedHost>,
    #[prost(message, repeated, tag = 2)]
    pub excluded: Vec<ListedHost>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListedHost {
    #[prost(string, tag = 1)]
    name: String,
    /// 0 stands for every port.
    #[prost(uint32, tag = 2)]
    port: u32,
    /// What the name resolved to.
    #[prost(string, repeated, tag = 3)]
    addresses: Vec<String>,
}

/// All that a datanode goes by.
pub(crate) struct Names<'a> {
    /// As `host:port`.
    pub announced: &'a str,
    pub host_name: &'a str,
    /// Where it calls from.
    pub source: IpAddr,
}

impl ListedHost {
    /// It blocks. A name that does not resolve still matches a datanode that goes by it.
    pub fn resolve(host: &Address) -> Self {
        let found = host.to_string().to_socket_addrs().into_iter().flatten();
        let mut addresses: Vec<_> =
            found.map(|found| found.ip().to_canonical().to_string()).collect();
        addresses.sort();
        addresses.dedup();
        addresses.truncate(MOST_ADDRESSES_OF_NAME);
        Self { name: host.host.clone(), port: host.port.into(), addresses }
    }

    pub fn matches(&self, datanode: &Names<'_>) -> bool {
        let (host, port) = datanode.announced.rsplit_once(':').unwrap_or_default();
        if self.port != 0 && port.parse() != Ok(self.port) {
            return false;
        }
        let has_address = |address: &str| self.addresses.iter().any(|own| own == address);
        let is_name = self.name.contains(char::is_alphabetic);
        self.name.eq_ignore_ascii_case(host)
            || has_address(host.trim_matches(['[', ']']))
            || has_address(&datanode.source.to_canonical().to_string())
            || is_name && is_same_host(&self.name, datanode.host_name)
    }
}

impl std::fmt::Display for ListedHost {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            0 => out.write_str(&self.name),
            port => write!(out, "{}:{port}", self.name),
        }
    }
}

impl HostLists {
    pub fn allows(&self, datanode: &Names<'_>) -> bool {
        self.allowed.is_empty() || self.allowed.iter().any(|host| host.matches(datanode))
    }

    pub fn excludes(&self, datanode: &Names<'_>) -> bool {
        self.excluded.iter().any(|host| host.matches(datanode))
    }
}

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

#[test]
fn a_listed_host_matches_by_any_name_or_address_and_by_its_port() {
    let datanode =
        Names { announced: "192.0.2.1:9866", host_name: "n1.site", source: [192, 0, 2, 9].into() };
    let listed = |name: &str, port, address: &str| {
        ListedHost { name: name.into(), port, addresses: vec![address.into()] }.matches(&datanode)
    };
    assert!(
        listed("192.0.2.1", 9866, "") && listed("N1", 0, "") && listed("alias", 0, "192.0.2.9")
    );
    assert!(
        !listed("192.0.2.1", 1, "")
            && !listed("n1.other", 0, "")
            && !listed("n10", 0, "192.0.2.10")
    );
}
