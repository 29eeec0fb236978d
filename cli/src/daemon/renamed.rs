//! Finds the state that this host may have kept under another name.
//!
//! The default folders have the host's name in them, since hosts may share a home. A host that
//! is renamed, as a new container is, then finds its own folders empty.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use verbline_conf::{Config, host_name};

use super::role::Role;

const HOST_NAME: &str = "host.name";
/// Stands for the host's name in a path.
const ANY_HOST: &str = "<any host>";

/// The same settings with a mark in the place of `${host.name}`, unless they fix its value.
pub fn on_any_host(config: &Config) -> Config {
    let mut config = config.clone();
    if config.text(HOST_NAME).is_none() {
        config.set(HOST_NAME, ANY_HOST);
    }
    config
}

/// A folder with something in it, which these settings give to a host of another name.
struct EarlierFolder {
    host: String,
    folder: PathBuf,
    /// What this host uses in its place.
    own: PathBuf,
}

fn is_in_use(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name() != "lost+found")
}

/// The names that stand on the disk where `pattern` first has [`ANY_HOST`].
fn hosts_in(pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once(ANY_HOST) else { return Vec::new() };
    let (parent, prefix) = before.split_at(before.rfind('/').map_or(0, |slash| slash + 1));
    let suffix = after.split('/').next().unwrap_or_default();
    let entries = Path::new(".").join(parent).read_dir().into_iter().flatten().flatten();
    let host_of = |name: &str| Some(name.strip_prefix(prefix)?.strip_suffix(suffix)?.to_owned());
    let mut hosts: Vec<_> =
        entries.filter_map(|entry| host_of(entry.file_name().to_str()?)).collect();
    hosts.sort();
    hosts
}

/// Empty once any of the role's own folders is in use.
fn earlier_folders(config: &Config, role: Role) -> Result<Vec<EarlierFolder>> {
    let mut found = Vec::new();
    if role.folders(config)?.iter().any(|folder| is_in_use(folder)) {
        return Ok(found);
    }
    for pattern in role.folders(&on_any_host(config))? {
        let pattern = pattern.to_string_lossy();
        let folder_of = |host: &str| PathBuf::from(pattern.replace(ANY_HOST, host));
        for host in hosts_in(&pattern) {
            let folder = folder_of(&host);
            if is_in_use(&folder) {
                found.push(EarlierFolder { host, folder, own: folder_of(&host_name()) });
            }
        }
    }
    Ok(found)
}

/// Fails if this host has no file system, but one is kept under another host's name.
pub fn check_no_earlier_file_system(config: &Config) -> Result<()> {
    let earlier = earlier_folders(config, Role::Namenode)?;
    let Some(EarlierFolder { own, .. }) = earlier.first() else { return Ok(()) };
    let places: Vec<_> = earlier
        .iter()
        .map(|EarlierFolder { host, folder, .. }| format!("as {host} in {}", folder.display()))
        .collect();
    bail!(
        "this host, {}, has no file system in {}, but one was kept {}\n  try: if the host has \
         been renamed, give that folder and its datanode's the new name, or set hadoop.tmp.dir \
         to a fixed path that leads to them; for a second, empty file system, run verbline \
         namenode -format -force",
        host_name(),
        own.display(),
        places.join(", and ")
    )
}

/// For a datanode that starts empty. It may well be a new worker on a shared home, so it starts;
/// if it is not, the namenode reports the blocks that are missing.
pub fn earlier_volume_warning(config: &Config) -> Result<Option<String>> {
    let earlier = earlier_folders(config, Role::Datanode)?;
    Ok(earlier.first().map(|EarlierFolder { host, folder, own }| {
        format!(
            "the datanode starts empty in {}, beside {}, the volume of {host}\n  try: if this \
             host has been renamed, stop the datanode and put its old volume in that place",
            own.display(),
            folder.display()
        )
    }))
}

#[test]
fn a_file_system_is_found_wherever_its_path_has_the_hosts_name() -> Result<()> {
    let top = tempfile::tempdir()?;
    let check = |pattern: &str| {
        let mut config = Config::new();
        config.set("dfs.namenode.name.dir", top.path().join(pattern).display());
        check_no_earlier_file_system(&config).map_err(|error| error.to_string())
    };
    for used in ["a/earlier/name", "b/nn-earlier.d", "c/earlier/earlier"] {
        std::fs::create_dir_all(top.path().join(used).join("journal"))?;
    }
    std::fs::create_dir_all(top.path().join("d/earlier/name/lost+found"))?;
    for pattern in ["a/${host.name}/name", "b/nn-${host.name}.d", "c/${host.name}/${host.name}"] {
        assert!(check(pattern).is_err_and(|error| error.contains("as earlier in")), "{pattern}");
    }
    for pattern in ["a/${host.name}/other", "a/fixed/name", "d/${host.name}/name"] {
        assert_eq!(check(pattern), Ok(()));
    }
    std::fs::create_dir_all(top.path().join("a").join(host_name()).join("name/journal"))?;
    assert_eq!(check("a/${host.name}/name"), Ok(()));
    Ok(())
}
