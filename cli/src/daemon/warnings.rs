//! Warnings of settings that work, but are unlikely to do what the operator wants.

use std::net::SocketAddr;

use anyhow::Result;
use verbline_conf::{Address, Config};

use super::role::Role;
use crate::host_names::without_brackets;

const VOLATILE_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

pub fn volatile_folder_warning(config: &Config, role: Role) -> Result<Option<String>> {
    let folders = role.folders(config)?;
    let key = role.folders_key();
    let volatile = folders
        .iter()
        .find(|folder| VOLATILE_FOLDERS.iter().any(|volatile| folder.starts_with(volatile)));
    Ok(volatile.map(|folder| {
        format!(
            "{} is volatile: a restart or a clean-up may empty it; set {key} to keep data",
            folder.display()
        )
    }))
}

/// Debian and Ubuntu give a host's own name the address 127.0.1.1.
pub fn loopback_warning(configured: &Address, listening: SocketAddr) -> Option<String> {
    let is_meant = configured.host.starts_with("localhost")
        || without_brackets(&configured.host).parse::<std::net::IpAddr>().is_ok();
    (listening.ip().is_loopback() && !is_meant).then(|| {
        format!(
            "{} resolves to {} on the namenode's host, so no other host can reach it\n  try: \
             correct /etc/hosts there, or set dfs.namenode.rpc-bind-host=0.0.0.0",
            configured.host,
            listening.ip()
        )
    })
}

#[test]
fn a_host_name_that_leads_to_loopback_is_pointed_out() {
    let warns = |host: &str, listening: &str| {
        let configured =
            Config::new().set("fs.defaultFS", host).namenode_address().expect("it is valid");
        loopback_warning(&configured, listening.parse().expect("it is valid")).is_some()
    };
    assert!(warns("node1", "127.0.1.1:1"));
    assert!(
        !warns("node1", "192.0.2.1:1")
            && !warns("localhost", "127.0.0.1:1")
            && !warns("[::1]", "[::1]:1")
    );
}
