//! With no tokens, any web page that a user of the cluster opens could act on it. This tells such
//! requests from those of programs.

use std::net::IpAddr;

use axum::http::HeaderMap;
use verbline_conf::{Config, host_name, keys};

use crate::{Daemon, Scheme};

pub(crate) struct OwnSite {
    /// Names for this daemon that no stranger's DNS controls.
    names: Vec<String>,
    is_on_loopback: bool,
}

impl OwnSite {
    pub fn new(config: &Config, is_on_loopback: bool) -> Result<Self, verbline_conf::Error> {
        let own = host_name();
        let mut names =
            vec!["localhost".into(), own.split('.').next().unwrap_or_default().into(), own];
        names.push(config.file_system_address()?.host);
        names.extend(config.namenode_addresses()?.into_iter().map(|address| address.host));
        names.extend(config.get(&keys::DATANODE_HOST)?);
        for daemon in [Daemon::Namenode, Daemon::Datanode] {
            for keys in [Scheme::Http, Scheme::Https].map(|scheme| scheme.keys(daemon)) {
                names.extend(config.get(keys.address)?.map(|address| address.host));
                names.extend(keys.bind_host.map(|key| config.get(key)).transpose()?.flatten());
            }
        }
        Ok(Self { names, is_on_loopback })
    }

    pub fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // A page whose own name has been pointed here is of the same origin, but has the wrong host.
        // Programs may use any alias, except where they could only be on this host.
        let needs_own_name = self.is_on_loopback
            || header("user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
        // No page of this site calls WebHDFS.
        header("origin").is_some()
            || header("sec-fetch-site").is_some_and(|site| site != "none")
            || needs_own_name && header("host").is_some_and(|host| !self.is_own_name(host))
    }

    fn is_own_name(&self, authority: &str) -> bool {
        let host = authority.split(':').next().unwrap_or_default();
        host.starts_with('[')
            || host.parse::<IpAddr>().is_ok()
            || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

#[test]
fn only_a_browser_needs_a_known_name_for_a_host_that_others_can_reach() {
    let site = OwnSite::new(Config::new().set("fs.defaultFS", "node1"), false).unwrap();
    let is_foreign = |agent: &str, host: &str| {
        let headers = [("user-agent", agent), ("host", host)]
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        site.is_foreign(&headers.into_iter().collect())
    };
    assert!(is_foreign("Mozilla/5.0", "alias:9870") && !is_foreign("curl/8", "alias:9870"));
    assert!(
        ["NODE1:9870", "192.0.2.1", "[::1]:1"].iter().all(|host| !is_foreign("Mozilla/5.0", host))
    );
}
