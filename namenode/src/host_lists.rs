//! Which datanodes may register, and which are to retire. The lists are journalled with their names
//! resolved, so that every leader follows the same ones.

use std::net::{IpAddr, ToSocketAddrs};

use prost::Message;
use verbline_conf::{Address, is_same_host};

const MOST_ADDRESSES_OF_NAME: usize = 16;

/// `dfs.hosts` and `dfs.hosts.exclude`, as they are stored from version 2 on.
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

/// The names and addresses by which a list can name a datanode.
pub(crate) struct DatanodeNames<'a> {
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

    pub fn matches(&self, datanode: &DatanodeNames<'_>) -> bool {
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
    pub fn allows(&self, datanode: &DatanodeNames<'_>) -> bool {
        self.allowed.is_empty() || self.allowed.iter().any(|host| host.matches(datanode))
    }

    pub fn excludes(&self, datanode: &DatanodeNames<'_>) -> bool {
        self.excluded.iter().any(|host| host.matches(datanode))
    }
}

#[test]
fn a_listed_host_matches_by_any_name_or_address_and_by_its_port() {
    let datanode = DatanodeNames {
        announced: "192.0.2.1:9866",
        host_name: "n1.site",
        source: [192, 0, 2, 9].into(),
    };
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
