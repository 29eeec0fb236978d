//! The commands that prepare a name folder: for a new cluster, for a member that joins a group, and
//! for a new group from a backup.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use verbline_conf::{Config, keys, login_name};
use verbline_disk::Disk;
use verbline_protocol::{ClusterId, ErrorKind, FsResult, GroupClient, Role};
use verbline_rpc::Endpoint;
use verbline_transfer::Namenodes;

use crate::edit::{Action, Edit, MakeRoot};
use crate::environment::Host;
use crate::error::Error;
use crate::log_entry::Member;
use crate::settings::GroupSettings;
use crate::storage::{self, JournalOwner, NewFolder};

/// How long another member gets to say that it runs.
const PROBE_TIME: Duration = Duration::from_secs(5);
const JOIN_PAUSE: Duration = Duration::from_millis(200);

fn name_folder(config: &Config) -> Result<PathBuf, Error> {
    Ok(config.for_this_namenode()?.get(&keys::NAME_FOLDER)?)
}

fn open_new(host: &Host, config: &Config, force: bool) -> Result<NewFolder, Error> {
    let folder = name_folder(config)?;
    config.check_for_format(storage::is_formatted(&host.disk, &folder)?)?;
    NewFolder::open(&host.disk, &folder, force)
}

/// Makes an empty file system in the name folder, all at once. An existing one is replaced
/// only with `force`; a folder with anything else in it, never.
pub fn format(config: &Config, force: bool) -> Result<ClusterId, Error> {
    format_on(&Host::local(), config, force)
}

/// As [`format()`], on `host`.
pub fn format_on(host: &Host, config: &Config, force: bool) -> Result<ClusterId, Error> {
    let founder = GroupSettings::from_config(config)?.new_member();
    let root = MakeRoot { owner: login_name(), group: config.get(&keys::SUPERGROUP)? };
    let make_root = Edit::new(host.now_ms(), None, Action::MakeRoot(root));
    Ok(open_new(host, config, force)?.format(founder, make_root)?)
}

/// Whether the name folder holds a file system. A folder that a format would refuse is an error.
pub fn is_formatted(config: &Config) -> Result<bool, Error> {
    Ok(storage::is_formatted(&Disk::local(), &name_folder(config)?)?)
}

/// Fails if another namenode of the group runs, since a new group must not begin beside it.
pub async fn check_no_other_runs(config: &Config, endpoint: &Endpoint) -> Result<(), Error> {
    let settings = GroupSettings::from_config(config)?;
    let others = settings.addresses.iter().filter(|(name, _)| **name != settings.own_name);
    let probes = others.map(|(name, address)| async move {
        let group = GroupClient::new(endpoint.connect_lazy(address)).with_timeout(PROBE_TIME);
        let view = group.view().await.ok()?;
        let role = if view.role == Role::Active { "is active" } else { "runs" };
        Some(format!("namenode {name} {role} at {address}"))
    });
    match join_all(probes).await.into_iter().flatten().next() {
        Some(other) => Err(Error::GroupExists(other)),
        None => Ok(()),
    }
}

/// Has the group's leader admit this namenode, and makes a folder for it to start with. That gets
/// everything else from the leader. It waits for one for up to `dfs.client.retry.time`.
pub async fn bootstrap_standby(
    host: &Host,
    config: &Config,
    endpoint: &Endpoint,
    force: bool,
) -> Result<ClusterId, Error> {
    let settings = GroupSettings::from_config(config)?;
    let member = settings.new_member();
    let mut others = settings.addresses;
    if others.remove(&member.name).is_none() || others.is_empty() {
        let problem = "the settings name no other namenode\n  try: set dfs.nameservices, \
                       dfs.ha.namenodes.NAME and dfs.namenode.rpc-address.NAME.ID";
        return Err(ErrorKind::InvalidArgument.because(problem).into());
    }
    let queue = host.disk.queue(&name_folder(config)?, 1, None)?;
    let open = {
        let host = host.clone();
        let config = config.clone();
        move || open_new(&host, &config, force)
    };
    let folder = queue.run(open).await??;
    let namenodes = Namenodes::new(endpoint.clone(), others.into_values());
    let cluster_id = join(&namenodes, &member, config.get(&keys::RETRY_TIME)?).await?;
    let owner = JournalOwner { cluster_id, member_id: member.id };
    queue.run(move || folder.prepare_to_join(owner)).await??;
    Ok(cluster_id)
}

async fn join(namenodes: &Namenodes, member: &Member, patience: Duration) -> FsResult<ClusterId> {
    let deadline = Instant::now() + patience;
    loop {
        let joining = namenodes.call(|leader| async move {
            let Member { id, name, address } = member.clone();
            GroupClient::new(leader.connection()).join(id, name, address).await
        });
        match joining.await {
            Err(failure) if failure.verdict.is_transient() && Instant::now() < deadline => {}
            outcome => return outcome.map_err(|failure| failure.cause),
        }
        sleep(JOIN_PAUSE).await;
    }
}

/// Makes this namenode a new group of one, with the namespace of `backup`: an image, or a name
/// folder that is not in use. Returns the number of its files and directories.
pub fn import_checkpoint(
    host: &Host,
    config: &Config,
    backup: &Path,
    force: bool,
) -> Result<usize, Error> {
    let founder = GroupSettings::from_config(config)?.new_member();
    // First, since the backup may be this very folder.
    let (cluster_id, namespace) = storage::read_backup(&host.disk, backup)?;
    let snapshot = namespace.snapshot().expect("a namespace that was loaded has no debris");
    open_new(host, config, force)?.found(cluster_id, founder, &snapshot)?;
    Ok(namespace.inode_count())
}

/// Checks every checksum of an image.
pub fn check_image(path: &Path) -> Result<(), Error> {
    Ok(storage::check_image(&Disk::local().open_to_read(path)?)?)
}
