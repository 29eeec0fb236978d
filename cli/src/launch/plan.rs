//! The first half of `start-dfs`: checks every host, and decides what to format and which secret
//! to hand out.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use verbline_conf::Config;

use super::agent::read_secret;
use super::host::Host;
use super::layout::find_hosts;
use super::messages::{HostFacts, Preparation, listed_namenodes};
use super::parallel::for_all;
use crate::daemon::Role;
use crate::settings::Origin;

/// What the checks have settled.
pub struct Plan {
    /// Those that have passed.
    pub hosts: Vec<Host>,
    pub secret: Option<Vec<u8>>,
    /// One for each of `hosts`.
    pub preparations: Vec<Option<Preparation>>,
    pub has_all_hosts: bool,
}

/// Fails if a host has other namenodes or another secret than the cluster.
fn check_agrees(facts: HostFacts, namenodes: &str, secret: Option<&[u8]>) -> Result<HostFacts> {
    ensure!(
        facts.namenodes == namenodes,
        "its config has the namenode at {}, but this host's at {namenodes}",
        facts.namenodes
    );
    ensure!(
        facts.secret.is_none() || facts.secret.as_deref() == secret,
        "it has another secret than the other hosts, and that is never overwritten\n  \
         try: remove its ipc.secret.file"
    );
    Ok(facts)
}

/// Its only change comes last: this host gets a secret, if it has none.
pub async fn check_and_plan(config: &Config, origin: &Origin, partial: bool) -> Result<Plan> {
    let hosts = find_hosts(config).await?;
    let namenodes = listed_namenodes(config)?;
    let answers = for_all(&hosts, |host| host.check(origin)).await;
    let own_secret = read_secret(config)?;
    let secret =
        own_secret.or_else(|| answers.iter().flatten().find_map(|facts| facts.secret.clone()));
    let mut checked = Vec::new();
    let mut failures = 0;
    let mut warnings = BTreeSet::new();
    for (host, answer) in hosts.into_iter().zip(answers) {
        match answer.and_then(|facts| check_agrees(facts, &namenodes, secret.as_deref())) {
            Ok(mut facts) => {
                warnings.extend(facts.warnings.drain(..));
                checked.push((host, facts));
            }
            Err(error) => {
                host.complain(error);
                failures += 1;
            }
        }
    }
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    let Some((_, namenode)) =
        checked.first().filter(|(host, _)| host.roles.contains(&Role::Namenode))
    else {
        bail!("the namenode's host has failed its checks; nothing was started")
    };
    ensure!(
        failures == 0 || partial,
        "{failures} of the hosts failed their checks; nothing was started\n  try: --partial, to \
         start without them"
    );
    let has_other_hosts = checked.iter().any(|(_, facts)| facts.host_name != namenode.host_name);
    if has_other_hosts && let Some(isolation) = &namenode.isolation {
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
        has_all_hosts: failures == 0,
    })
}

/// A new cluster is formatted on its first namenode. Any other empty name folder joins the group,
/// as a new member, which cannot harm it.
fn plan_preparations(
    checked: &[(Host, HostFacts)],
    failures: usize,
) -> Result<Vec<Option<Preparation>>> {
    debug_assert!(
        checked.first().is_some_and(|(host, _)| host.roles.contains(&Role::Namenode)),
        "the first host, which is the one to format, has a namenode"
    );
    let mut namenodes = checked.iter().filter(|(host, _)| host.roles.contains(&Role::Namenode));
    let is_new = namenodes.all(|(_, facts)| facts.needs_format);
    if is_new {
        check_may_format(checked, failures)?;
    }
    let preparation = |(index, (_, facts)): (usize, &(Host, HostFacts))| {
        let way = if is_new && index == 0 { Preparation::Format } else { Preparation::Join };
        facts.needs_format.then_some(way)
    };
    Ok(checked.iter().enumerate().map(preparation).collect())
}

/// An empty name folder beside full datanodes is a disk that is not mounted, or a wrong setting.
fn check_may_format(checked: &[(Host, HostFacts)], failures: usize) -> Result<()> {
    // Not for a member that joins: in a shared home, the folder beside its own is another member's.
    if let Some(doubt) = checked.iter().find_map(|(_, facts)| facts.doubt_of_renaming.as_ref()) {
        bail!("nothing was started: {doubt}");
    }
    let doubt = match checked.iter().find(|(_, facts)| facts.holds_replicas) {
        Some((host, _)) => format!("the datanode on {} is running or holds blocks", host.name),
        None if failures > 0 => "a host that failed its checks may hold blocks".into(),
        None => return Ok(()),
    };
    bail!(
        "the name folder is not formatted, but {doubt}; nothing was started\n  try: check \
         dfs.namenode.name.dir, or run verbline namenode -format if this is a new cluster"
    )
}
