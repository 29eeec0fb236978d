//! With no tokens, any web page that a user of the cluster opens could act on it through WebHDFS,
//! by a cross-site request or by DNS rebinding. This tells such requests from those of programs.

use std::net::IpAddr;

use axum::http::HeaderMap;
use verbline_conf::{Config, host_name, keys};

use crate::{Daemon, Scheme};

pub(crate) struct CrossSiteGuard {
    /// Names for this daemon that no stranger's DNS controls.
    names: Vec<String>,
    is_on_loopback: bool,
}

impl CrossSiteGuard {
    pub fn new(config: &Config, is_on_loopback: bool) -> Result<Self, verbline_conf::Error> {
        let full_name = host_name();
        let short_name = full_name.split('.').next().unwrap_or_default().to_owned();
        let mut names = vec!["localhost".into(), short_name, full_name];
        names.push(config.file_system_address()?.host);
        names.extend(config.namenode_addresses()?.into_iter().map(|address| address.host));
        names.extend(config.get(&keys::DATANODE_HOST)?);
        for daemon in [Daemon::Namenode, Daemon::Datanode] {
            for keys in [Scheme::Http, Scheme::Https].map(|scheme| scheme.keys(daemon)) {
                names.extend(config.get(keys.address)?.map(|address| address.host));
                names.extend(keys.bind_host_in(config)?);
            }
        }
        Ok(Self { names, is_on_loopback })
    }

    pub fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // No page of this site calls WebHDFS, so a request that any page has made is foreign.
        let is_from_page = header("origin").is_some()
            || header("sec-fetch-site").is_some_and(|site| site != "none");
        // After DNS rebinding a page is of the same origin, but its `Host` gives it away. Programs
        // may use any alias, except on loopback, where they have no need of one.
        let is_browser = header("user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
        let needs_own_name = is_browser || self.is_on_loopback;
        let has_other_name = header("host").is_some_and(|host| !self.is_own_name(host));
        is_from_page || (needs_own_name && has_other_name)
    }

    /// An IP address counts too, since it involves no DNS.
    fn is_own_name(&self, authority: &str) -> bool {
        let host = authority.split(':').next().unwrap_or_default();
        host.starts_with('[')
            || host.parse::<IpAddr>().is_ok()
            || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

#[test]
fn only_a_browser_needs_a_known_name_for_a_host_that_others_can_reach() {
    let guard = CrossSiteGuard::new(Config::new().set("fs.defaultFS", "node1"), false).unwrap();
    let is_foreign = |agent: &str, host: &str| {
        let headers = [("user-agent", agent), ("host", host)]
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        guard.is_foreign(&headers.into_iter().collect())
    };
    assert!(is_foreign("Mozilla/5.0", "alias:9870") && !is_foreign("curl/8", "alias:9870"));
    assert!(
        ["NODE1:9870", "192.0.2.1", "[::1]:1"].iter().all(|host| !is_foreign("Mozilla/5.0", host))
    );
}
