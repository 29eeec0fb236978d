//! `stop-dfs`.

use std::process::ExitCode;

use anyhow::Result;
use verbline_conf::Config;

use super::layout::find_hosts;
use super::parallel::for_all;
use crate::daemon::Role;
use crate::output::say_table;
use crate::process::exit_code;
use crate::settings::Origin;

/// The namenodes go first, so that they do not take the datanodes for lost.
pub async fn stop(config: &Config, origin: &Origin) -> Result<ExitCode> {
    let hosts = find_hosts(config).await?;
    let mut rows = Vec::new();
    let mut are_all_stopped = true;
    for role in [Role::Namenode, Role::Datanode] {
        let with_role = hosts.iter().filter(|host| host.roles.contains(&role));
        let stops = for_all(with_role, |host| async move { (host, host.stop(origin, role).await) });
        for (host, outcome) in stops.await {
            let state = outcome.unwrap_or_else(|error| {
                host.complain(error);
                are_all_stopped = false;
                "unknown".into()
            });
            rows.push([host.name.clone(), host.daemon_name(role), state]);
        }
    }
    say_table(["HOST", "DAEMON", "STATE"], rows)?;
    Ok(exit_code(are_all_stopped))
}
