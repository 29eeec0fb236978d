//! Which daemons the settings and the `workers` file put on which hosts.

use anyhow::Result;
use verbline_conf::{Address, Config};

use super::host::Host;
use super::parallel::for_all;
use crate::daemon::Role;

async fn namenodes_hosts(config: &Config) -> Result<Vec<Host>> {
    let members = config.named_namenodes()?;
    if members.is_empty() {
        return Ok(vec![Host::resolve(&config.namenode_address()?.host, Role::Namenode).await]);
    }
    let host_of = |(id, address): (String, Address)| async move {
        Host { member: Some(id), ..Host::resolve(&address.host, Role::Namenode).await }
    };
    Ok(for_all(members, host_of).await)
}

/// The namenodes' hosts, then the others. It prints which files name them.
pub async fn find_hosts(config: &Config) -> Result<Vec<Host>> {
    let mut hosts = namenodes_hosts(config).await?;
    let workers = config.workers()?;
    say!(
        "Config:  {}",
        config.path().map_or("built-in defaults".into(), |path| path.display().to_string())
    )?;
    say!(
        "Workers: {}",
        workers.as_ref().map_or("this host".into(), |(path, _)| path.display().to_string())
    )?;
    let is_assumed = workers.is_none();
    let workers = workers.map_or_else(|| vec!["localhost".into()], |(_, names)| names);
    for worker in for_all(&workers, |name| Host::resolve(name, Role::Datanode)).await {
        let is_same = |host: &&mut Host| {
            host.is_local && worker.is_local || host.name.eq_ignore_ascii_case(&worker.name)
        };
        match hosts.iter_mut().find(is_same) {
            Some(same) if same.roles.contains(&Role::Datanode) => {}
            Some(same) => same.roles.push(Role::Datanode),
            None => hosts.push(worker),
        }
    }
    for host in &mut hosts {
        host.is_assumed_worker = is_assumed && host.is_local;
    }
    Ok(hosts)
}

pub fn daemons(hosts: &[Host]) -> impl Iterator<Item = (&Host, Role)> {
    hosts.iter().flat_map(|host| host.roles.iter().map(move |&role| (host, role)))
}
