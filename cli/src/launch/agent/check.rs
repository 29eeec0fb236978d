//! Looks at a host's settings and folders before anything is started.

use std::net::ToSocketAddrs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use verbline_conf::{Address, Config, host_name, keys};

use super::control::find_unless_stopping;
use crate::daemon::warnings::{loopback_warning, volatile_folder_warning};
use crate::daemon::{Role, renamed};
use crate::launch::messages::{HostFacts, listed_namenodes};

pub fn read_secret(config: &Config) -> Result<Option<Vec<u8>>> {
    if !config.get(&keys::AUTHENTICATE)? || !config.get(&keys::SECRET_FILE)?.exists() {
        return Ok(None);
    }
    // This refuses a file that is no usable secret.
    config.endpoint()?;
    Ok(Some(std::fs::read(config.get(&keys::SECRET_FILE)?)?.trim_ascii().into()))
}

/// Fails with every bad value, except for the folders of a daemon that this host does not run.
fn check_values(config: &Config, roles: &[Role]) -> Result<()> {
    let is_unused = |key: &str| {
        let mut all = [Role::Namenode, Role::Datanode].into_iter();
        all.any(|role| role.folders_key() == key && !roles.contains(&role))
    };
    let matters = |problem: &verbline_conf::Error| match problem {
        verbline_conf::Error::BadValue { key, .. } => !is_unused(key),
        _ => true,
    };
    let problems: Vec<_> =
        config.problems().into_iter().filter(matters).map(|problem| problem.to_string()).collect();
    ensure!(problems.is_empty(), problems.join("\n"));
    Ok(())
}

fn check_paths_are_absolute(config: &Config, role: Role) -> Result<()> {
    let check = |key: &str, path: PathBuf| {
        ensure!(
            path.is_absolute(),
            "{key} is the relative path {}, which would depend on where start-dfs is run",
            path.display()
        );
        Ok(())
    };
    for folder in role.folders(config)? {
        check(role.folders_key(), folder)?;
    }
    for key in [&keys::LOG_FOLDER, &keys::PID_FOLDER, &keys::SECRET_FILE] {
        check(key.name(), config.get(key)?)?;
    }
    Ok(())
}

/// Why no other host could reach this host's namenode, whose address is `configured`.
fn find_isolation(config: &Config, configured: &Address) -> Result<Option<String>> {
    let host = config.namenode_listening_address()?.host;
    let mut resolved = format!("{host}:0")
        .to_socket_addrs()
        .with_context(|| format!("cannot resolve {host} (fs.defaultFS)"))?;
    let Some(listening) = resolved.next().filter(|first| first.ip().is_loopback()) else {
        return Ok(None);
    };
    let reason = loopback_warning(configured, listening).unwrap_or_else(|| {
        format!(
            "the namenode listens on {host}, which no other host can reach\n  try: name its host \
             in fs.defaultFS"
        )
    });
    Ok(Some(reason))
}

pub fn check(config: &Config, roles: &[Role]) -> Result<HostFacts> {
    check_values(config, roles)?;
    let address = config.namenode_address()?;
    let mut facts = HostFacts {
        host_name: host_name(),
        namenodes: listed_namenodes(config)?,
        secret: read_secret(config)?,
        needs_format: false,
        doubt_of_renaming: None,
        holds_replicas: false,
        isolation: None,
        warnings: config.daemon_warnings(),
    };
    let mut refusals = Vec::new();
    for &role in roles {
        check_paths_are_absolute(config, role)?;
        facts.warnings.extend(volatile_folder_warning(config, role)?);
        let process = find_unless_stopping(config, role)?;
        ensure!(
            !process.as_ref().is_some_and(|process| process.is_of_other_release),
            "the {role} that runs is of another release\n  try: stop it first, with stop-dfs or --daemon stop"
        );
        // The folders of a daemon that runs are in use, and are not looked into.
        let is_running = process.is_some();
        match role {
            Role::Namenode if is_running => {}
            Role::Namenode => match verbline_namenode::is_formatted(config) {
                Ok(is_formatted) => facts.needs_format = !is_formatted,
                Err(refusal) => refusals.push(refusal.to_string()),
            },
            Role::Datanode if is_running => facts.holds_replicas = true,
            Role::Datanode => match verbline_datanode::may_hold_replicas(config) {
                Ok(holds_replicas) => facts.holds_replicas = holds_replicas,
                Err(refusal) => refusals.push(refusal.to_string()),
            },
        }
    }
    ensure!(refusals.is_empty(), refusals.join("\n"));
    if facts.needs_format {
        let checked = renamed::check_no_earlier_file_system(config);
        facts.doubt_of_renaming = checked.err().map(|doubt| format!("{doubt:#}"));
    }
    if roles.contains(&Role::Datanode) && !facts.holds_replicas {
        facts.warnings.extend(renamed::earlier_volume_warning(config)?);
    }
    if roles.contains(&Role::Namenode) {
        facts.isolation = find_isolation(config, &address)?;
    }
    Ok(facts)
}
