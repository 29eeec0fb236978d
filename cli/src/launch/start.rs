//! `start-dfs`: checks every host, starts the daemons, and waits until the datanodes have registered.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use verbline_conf::Config;

use super::agent::read_secret;
use super::host::Host;
use super::messages::{Action, Facts, Preparation, Started};
use super::row::Row;
use super::table;
use super::wait::{wait_for_cluster, wait_until_serving};
use super::{complain_of, daemons, exit_code, find_hosts, for_all, listed_namenodes};
use crate::daemon::Role;
use crate::settings::Origin;

/// What the checks have settled.
struct Plan {
    hosts: Vec<Host>,
    secret: Option<Vec<u8>>,
    /// For each of the hosts.
    preparations: Vec<Option<Preparation>>,
    is_whole: bool,
}

/// With `partial`, workers that fail their checks are left out.
pub async fn start(config: &Config, origin: &Origin, partial: bool) -> Result<ExitCode> {
    ensure!(
        config.namenode_address()?.port != 0,
        "start-dfs needs a fixed port in fs.defaultFS; for port 0, use namenode --contact FILE"
    );
    let Plan { hosts, secret, preparations, is_whole } = check(config, origin, partial).await?;
    let launch = |host, role, preparation| {
        launch(host, role, origin, Action::Start { role, secret: secret.clone(), preparation })
    };
    let namenodes = hosts.iter().zip(preparations);
    let (joining, founded): (Vec<_>, Vec<_>) = namenodes
        .filter(|(host, _)| host.roles.contains(&Role::Namenode))
        .partition(|(_, preparation)| *preparation == Some(Preparation::Join));
    let launch_namenode = |(host, preparation)| launch(host, Role::Namenode, preparation);
    let mut rows = for_all(founded, launch_namenode).await;
    ensure!(
        rows.iter().any(|row| row.running.is_some()),
        "the namenode has not started, so no datanode was started"
    );
    if !joining.is_empty() {
        for_all(&mut rows, |row| wait_until_serving(row, origin)).await;
        rows.extend(for_all(joining, launch_namenode).await);
    }
    // Even if the namenodes are still starting: they keep trying to reach them.
    let datanodes = daemons(&hosts).filter(|(_, role)| *role == Role::Datanode);
    rows.extend(for_all(datanodes, |(host, role)| launch(host, role, None)).await);
    for_all(&mut rows, |row| wait_until_serving(row, origin)).await;
    let client = wait_for_cluster(&mut rows, config, origin).await;
    let verdict = table::print(&rows, client.as_ref()).await?;
    if verdict.are_listed_well && config.key_that_asks_for_sealing()?.is_none() {
        let name = config.for_own_cluster()?.file_system_name()?;
        say!("Spark and Hadoop's other clients can use hdfs://{name}/")?;
    }
    Ok(exit_code(verdict.are_listed_well && is_whole))
}

pub(super) async fn launch<'a>(
    host: &'a Host,
    role: Role,
    origin: &Origin,
    action: Action,
) -> Row<'a> {
    match host.ask(origin, action).await {
        Ok(Started { running, was_running, note }) => {
            note.inspect(|note| drop(say!("{note}")));
            let state = if was_running { "already running" } else { "started" };
            Row::new(host, role, state, Some(running))
        }
        Err(error) => {
            complain_of(host, error);
            Row::new(host, role, "FAILED", None)
        }
    }
}

async fn check(config: &Config, origin: &Origin, partial: bool) -> Result<Plan> {
    let hosts = find_hosts(config).await?;
    let namenode = listed_namenodes(config)?;
    let answers =
        for_all(&hosts, |host| host.ask::<Facts>(origin, Action::Check(host.roles.clone()))).await;
    let own_secret = read_secret(config)?;
    let secret =
        own_secret.or_else(|| answers.iter().flatten().find_map(|facts| facts.secret.clone()));
    let (mut checked, mut failures, mut warnings) = (Vec::new(), 0, BTreeSet::new());
    for (host, answer) in hosts.into_iter().zip(answers) {
        let agreed = answer.and_then(|facts| {
            ensure!(
                facts.namenode == namenode,
                "its config has the namenode at {}, but this host's at {namenode}",
                facts.namenode
            );
            ensure!(
                facts.secret.is_none() || facts.secret == secret,
                "it has another secret than the other hosts, and that is never overwritten\n  \
                 try: remove its ipc.secret.file"
            );
            Ok(facts)
        });
        match agreed {
            Ok(mut facts) => {
                warnings.extend(facts.warnings.drain(..));
                checked.push((host, facts));
            }
            Err(error) => {
                complain_of(&host, error);
                failures += 1;
            }
        }
    }
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let Some((_, master)) =
        checked.first().filter(|(host, _)| host.roles.contains(&Role::Namenode))
    else {
        bail!("the namenode's host has failed its checks; nothing was started")
    };
    ensure!(
        failures == 0 || partial,
        "{failures} of the hosts failed their checks; nothing was started\n  try: --partial, to \
         start without them"
    );
    if let Some(isolation) = master
        .isolation
        .as_ref()
        .filter(|_| checked.iter().any(|(_, facts)| facts.host_name != master.host_name))
    {
        bail!("{isolation}");
    }
    let preparations = plan_preparations(&checked, failures)?;
    match &secret {
        Some(secret) => config.copy_secret_if_absent(secret)?,
        None => config.create_secret_if_absent()?,
    }
    Ok(Plan {
        hosts: checked.into_iter().map(|(host, _)| host).collect(),
        secret: read_secret(config)?,
        preparations,
        is_whole: failures == 0,
    })
}

/// A new cluster is formatted on its first namenode. Any other empty name folder joins the group, as a
/// new member, which cannot harm it.
fn plan_preparations(
    checked: &[(Host, Facts)],
    failures: usize,
) -> Result<Vec<Option<Preparation>>> {
    let mut namenodes = checked.iter().filter(|(host, _)| host.roles.contains(&Role::Namenode));
    let is_new = namenodes.all(|(_, facts)| facts.needs_format);
    if is_new {
        check_new(checked, failures)?;
    }
    let preparation = |(place, (_, facts)): (usize, &(Host, Facts))| {
        let way = if is_new && place == 0 { Preparation::Format } else { Preparation::Join };
        facts.needs_format.then_some(way)
    };
    Ok(checked.iter().enumerate().map(preparation).collect())
}

/// An empty name folder beside full datanodes is a disk that is not mounted, or a wrong setting.
fn check_new(checked: &[(Host, Facts)], failures: usize) -> Result<()> {
    // Not for a member that joins: in a shared home, the folder beside its own is another member's.
    if let Some(doubt) = checked.iter().find_map(|(_, facts)| facts.doubt_of_renaming.as_ref()) {
        bail!("nothing was started: {doubt}");
    }
    let holder = checked
        .iter()
        .find(|(_, facts)| facts.holds_replicas)
        .map(|(host, _)| format!("the datanode on {} is running or holds blocks", host.name));
    match holder
        .or_else(|| (failures > 0).then(|| "a host that failed its checks may hold blocks".into()))
    {
        Some(doubt) => bail!(
            "the name folder is not formatted, but {doubt}; nothing was started\n  try: check \
             dfs.namenode.name.dir, or run verbline namenode -format if this is a new cluster"
        ),
        None => Ok(()),
    }
}
