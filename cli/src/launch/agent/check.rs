//! Looks at a host's settings and folders before anything is started.

use std::net::ToSocketAddrs;

use anyhow::{Context, Result, ensure};
use verbline_conf::{Config, host_name, keys};

use super::control::settled;
use crate::daemon::{Role, loopback_warning, renamed};
use crate::launch::listed_namenodes;
use crate::launch::messages::Facts;

pub fn read_secret(config: &Config) -> Result<Option<Vec<u8>>> {
    if !config.get(&keys::AUTHENTICATE)? || !config.get(&keys::SECRET_FILE)?.exists() {
        return Ok(None);
    }
    config.endpoint()?;
    Ok(Some(std::fs::read(config.get(&keys::SECRET_FILE)?)?.trim_ascii().into()))
}

pub fn check(config: &Config, roles: &[Role]) -> Result<Facts> {
    let unused =
        [(Role::Namenode, keys::NAME_FOLDER.name()), (Role::Datanode, keys::DATA_FOLDERS.name())]
            .map(|(role, key)| (!roles.contains(&role)).then_some(key));
    let matters = |problem: &verbline_conf::Error| match problem {
        verbline_conf::Error::BadValue { key, .. } => !unused.contains(&Some(key)),
        _ => true,
    };
    let problems: Vec<_> =
        config.problems().into_iter().filter(matters).map(|problem| problem.to_string()).collect();
    ensure!(problems.is_empty(), problems.join("\n"));
    let address = config.namenode_address()?;
    let mut facts = Facts {
        host_name: host_name(),
        namenode: listed_namenodes(config)?,
        secret: read_secret(config)?,
        needs_format: false,
        doubt_of_renaming: None,
        holds_replicas: false,
        isolation: None,
        warnings: config.daemon_warnings(),
    };
    let mut refusals = Vec::new();
    for &role in roles {
        let (folders, key) = role.folders(config)?;
        let others = [&keys::LOG_FOLDER, &keys::PID_FOLDER, &keys::SECRET_FILE]
            .into_iter()
            .map(|key| Ok((config.get(key)?, key.name())));
        for folder in folders.into_iter().map(|folder| anyhow::Ok((folder, key))).chain(others) {
            let (folder, key) = folder?;
            ensure!(
                folder.is_absolute(),
                "{key} is the relative path {}, which would depend on where start-dfs is run",
                folder.display()
            );
        }
        facts.warnings.extend(role.volatile_folder_warning(config)?);
        let inspected = match role {
            Role::Namenode if settled(config, role)?.is_some() => Ok(()),
            Role::Namenode => verbline_namenode::is_formatted(config)
                .map(|is_formatted| facts.needs_format = !is_formatted)
                .map_err(|error| error.to_string()),
            Role::Datanode => {
                let held = if settled(config, role)?.is_some() {
                    Ok(true)
                } else {
                    verbline_datanode::may_hold_replicas(config)
                };
                held.map(|held| facts.holds_replicas = held).map_err(|error| error.to_string())
            }
        };
        refusals.extend(inspected.err());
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
        let host = config.namenode_listening_address()?.host;
        let listening = format!("{host}:0")
            .to_socket_addrs()
            .with_context(|| format!("cannot resolve {host} (fs.defaultFS)"))?
            .next();
        facts.isolation =
            listening.filter(|listening| listening.ip().is_loopback()).map(|listening| {
                loopback_warning(&address, listening).unwrap_or_else(|| {
                    format!(
                        "the namenode listens on {host}, which no other host can reach\n  try: \
                         name its host in fs.defaultFS"
                    )
                })
            });
    }
    Ok(facts)
}
