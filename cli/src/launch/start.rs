//! `start-dfs`: checks every host, starts the daemons, and waits until the datanodes register.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use verbline_conf::Config;

use super::layout::daemons;
use super::messages::Preparation;
use super::parallel::for_all;
use super::plan::{Plan, check_and_plan};
use super::table;
use super::view::DaemonView;
use super::wait::{wait_for_cluster, wait_until_serving};
use crate::daemon::Role;
use crate::process::exit_code;
use crate::settings::Origin;

/// Nothing starts before all hosts are checked. Then come the namenodes that have a file system or
/// are to format one, then those that join them, and then the datanodes.
///
/// With `partial`, workers that fail their checks are left out.
pub async fn start(config: &Config, origin: &Origin, partial: bool) -> Result<ExitCode> {
    ensure!(
        config.namenode_address()?.port != 0,
        "start-dfs needs a fixed port in fs.defaultFS; for port 0, use namenode --contact FILE"
    );
    let Plan { hosts, secret, preparations, has_all_hosts } =
        check_and_plan(config, origin, partial).await?;
    let launch = |host, role, preparation| {
        DaemonView::launch(host, role, origin, secret.clone(), preparation)
    };
    debug_assert_eq!(hosts.len(), preparations.len(), "each host has its own preparation");
    let namenodes = hosts.iter().zip(preparations);
    let (joining, formatted): (Vec<_>, Vec<_>) = namenodes
        .filter(|(host, _)| host.roles.contains(&Role::Namenode))
        .partition(|(_, preparation)| *preparation == Some(Preparation::Join));
    let launch_namenode = |(host, preparation)| launch(host, Role::Namenode, preparation);
    let mut views = for_all(formatted, launch_namenode).await;
    ensure!(
        views.iter().any(|view| view.process.is_some()),
        "the namenode has not started, so no datanode was started"
    );
    if !joining.is_empty() {
        // A new member needs a group that serves.
        for_all(&mut views, |view| wait_until_serving(view, origin)).await;
        views.extend(for_all(joining, launch_namenode).await);
    }
    // The namenodes may still be starting, but a datanode keeps trying to reach them.
    let datanodes = daemons(&hosts).filter(|(_, role)| *role == Role::Datanode);
    views.extend(for_all(datanodes, |(host, role)| launch(host, role, None)).await);
    for_all(&mut views, |view| wait_until_serving(view, origin)).await;
    let client = wait_for_cluster(&mut views, config, origin).await;
    let verdict = table::print(&views, client.as_ref()).await?;
    if verdict.are_listed_well && config.key_that_asks_for_sealing()?.is_none() {
        let name = config.for_own_cluster()?.file_system_name()?;
        say!("Spark and Hadoop's other clients can use hdfs://{name}/")?;
    }
    Ok(exit_code(verdict.are_listed_well && has_all_hosts))
}
