//! The commands of `dfsadmin`, for its help and its errors.

use anyhow::{Result, bail};

/// Name, arguments and summary.
#[rustfmt::skip]
const COMMANDS: &[(&str, &str, &str)] = &[
    ("-report", "[-live] [-dead] [-decommissioning] | --json", "Describe the cluster and its datanodes."),
    ("-wait", "DATANODES", "Wait until so many datanodes are live."),
    ("-safemode", "get|enter|leave|wait|forceExit", "Show or change safe mode, in which nothing is changed or deleted."),
    ("-refreshNodes", "", "Have the active namenode read dfs.hosts and dfs.hosts.exclude again."),
    ("-setBalancerBandwidth", "BYTES", "Limit the balancer to so much per second, until another namenode leads."),
    ("-listOpenFiles", "[-blockingDecommission] [-path PATH]", "List the files that are being written."),
    ("-recoverLease", "PATH [-force]", "Take a file from its writer, and close it. -force does not wait for absent datanodes."),
    ("-saveNamespace", "", "Write an image, and trim the journal."),
    ("-fetchImage", "FOLDER", "Write a backup of the namespace."),
    ("-revokeToken", "TOKEN|FILE|-", "Have one token refused."),
    ("-revokeUser", "USER", "Have all of a user's tokens so far refused."),
    ("-help", "[COMMAND]", "Describe commands."),
];

/// Hadoop's other commands and options.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "-allowSnapshot", "-clrQuota", "-clrSpaceQuota", "-deleteBlockPool", "-disallowSnapshot",
    "-evictWriters", "-finalizeUpgrade", "-getBalancerBandwidth", "-getDatanodeInfo",
    "-getVolumeReport", "-metasave", "-printTopology", "-provisionSnapshotTrash", "-reconfig",
    "-refresh", "-refreshCallQueue", "-refreshNamenodes", "-refreshServiceAcl",
    "-refreshSuperUserGroupsConfiguration", "-refreshUserToGroupsMappings", "-restoreFailedStorage",
    "-rollEdits", "-rollingUpgrade", "-setQuota", "-setSpaceQuota", "-shutdownDatanode",
    "-triggerBlockReport", "-upgrade",
    // Options of -report and -saveNamespace.
    "-beforeShutdown", "-enteringmaintenance", "-inmaintenance", "-slownodes",
];

pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|(name, ..)| *name)
}

fn named(name: &str) -> impl Iterator<Item = &'static (&'static str, &'static str, &'static str)> {
    COMMANDS.iter().filter(move |(own, ..)| own[1..] == *name.trim_start_matches('-'))
}

pub fn help(name: Option<&str>) -> Result<()> {
    let commands: Vec<_> =
        name.map_or_else(|| COMMANDS.iter().collect(), |name| named(name).collect());
    if commands.is_empty() {
        return refuse(name.unwrap_or_default());
    }
    for (name, arguments, summary) in commands {
        say!("{}\n    {summary}", format!("{name} {arguments}").trim_end())?;
    }
    Ok(())
}

pub fn check_supported(words: &[&str]) -> Result<()> {
    match words.iter().find(|word| UNSUPPORTED.contains(word)) {
        Some(word) => bail!("dfsadmin {word} is not supported"),
        None => Ok(()),
    }
}

/// For a command line that starts with `word`, and is none of the commands.
pub fn refuse(word: &str) -> Result<()> {
    match named(word).next() {
        Some((name, arguments, _)) => bail!("usage: verbline dfsadmin {name} {arguments}"),
        None => bail!("dfsadmin has no command {word:?}\n  try: verbline dfsadmin -help"),
    }
}
