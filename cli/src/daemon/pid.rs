//! A detached daemon's pid file. What counts is the lock on it, and the kernel says who holds
//! that: a file that a crash left behind means nothing, and never gets another process signalled.
//! A file that has lost its name is still found, among the daemon's descriptors.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, keys};

use super::private;
use super::renamed::on_any_host;
use super::role::Role;

const MAX_LENGTH: u64 = 1 << 16;

/// A daemon goes through these in order, though it may stop before it serves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Starting,
    Serving {
        address: SocketAddr,
        http: Option<SocketAddr>,
        https: Option<SocketAddr>,
        /// A datanode's id.
        id: Option<String>,
        /// Whether a datanode has registered with the namenode since its start.
        is_registered: bool,
    },
    Stopping,
}

/// A detached daemon that runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub phase: Phase,
    /// Whether its pid file has another release's layout. It can then only be stopped.
    pub is_of_other_release: bool,
}

/// The file has the process id, and on a second line the phase and the identity, in JSON.
pub struct PidFile {
    file: File,
    identity: Identity,
}

/// Tells a cluster's daemon from another cluster's, since two configs may share a pid folder. A
/// config that has been edited is taken to keep at least its namenode or its folders.
#[derive(Serialize, Deserialize)]
struct Identity {
    namenode: String,
    /// A namenode's id in its group.
    member: Option<String>,
    folders: Vec<PathBuf>,
    /// With a mark for the host's name, which may change while the daemon runs.
    pid_folder: PathBuf,
}

impl Identity {
    fn of(config: &Config, role: Role) -> Result<Self> {
        Ok(Self {
            namenode: config.namenode_address()?.to_string(),
            member: role.member(config)?,
            folders: role.folders(config)?,
            pid_folder: on_any_host(config).get(&keys::PID_FOLDER)?,
        })
    }
}

fn path(config: &Config, role: Role) -> Result<PathBuf> {
    Ok(config
        .get(&keys::PID_FOLDER)?
        .join(format!("verbline-{role}-{}.pid", role.file_label(config)?)))
}

impl PidFile {
    pub fn lock(config: &Config, role: Role) -> Result<Self> {
        let path = path(config, role)?;
        let file = private::open(&path, File::options().write(true).truncate(false))
            .with_context(|| format!("cannot open {} (hadoop.pid.dir)", path.display()))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).with_context(|| {
            format!("cannot lock {}; another {role} may have it", path.display())
        })?;
        let locked = Self { file, identity: Identity::of(config, role)? };
        locked.announce(&Phase::Starting)?;
        Ok(locked)
    }

    pub fn announce(&self, phase: &Phase) -> Result<()> {
        let state = serde_json::to_string(&(phase, &self.identity))?;
        let text = format!("{}\n{state}\n", std::process::id());
        self.file
            .write_all_at(text.as_bytes(), 0)
            .and_then(|()| self.file.set_len(text.len() as u64))
            .context("cannot write the pid file")
    }
}

/// The process that has locked a pid file.
struct LockHolder {
    pid: i32,
    /// `None` until it has written the file.
    announced: Option<(Phase, Identity)>,
    is_of_other_release: bool,
}

impl LockHolder {
    fn of(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let Some(lock) = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))? else {
            return Ok(None);
        };
        let Some(pid) = lock.pid.map(Pid::as_raw_pid).filter(|&pid| pid > 0) else {
            bail!("{} is locked by a process in another container", path.display())
        };
        let mut text = String::new();
        let read = file.take(MAX_LENGTH).read_to_string(&mut text);
        // Text that starts with another pid was left by an earlier daemon.
        let written = read.ok().and_then(|_| text.strip_prefix(&format!("{pid}\n")));
        let line = written.and_then(|rest| rest.lines().next()).unwrap_or_default();
        let announced = serde_json::from_str(line);
        // A line that is still being written is no JSON. Another release's is, with other fields.
        let is_of_other_release = announced.as_ref().is_err_and(serde_json::Error::is_data);
        Ok(Some(Self { pid, announced: announced.ok(), is_of_other_release }))
    }

    /// The daemon whose pid file was in this config's folder, before a clean-up removed it or the
    /// host was renamed.
    fn of_lost_file(config: &Config, role: Role) -> Result<Option<Self>> {
        let pid_folder = on_any_host(config).get(&keys::PID_FOLDER)?;
        let member = role.member(config)?;
        // One that was started before the settings named a group is known by its folder.
        let folders = role.folders(config).ok();
        let is_ours = |holder: &Self| {
            holder.announced.as_ref().is_some_and(|(_, identity)| {
                identity.pid_folder == pid_folder
                    && (identity.member == member || Some(&identity.folders) == folders.as_ref())
            })
        };
        // A process may end at any step of this, and is then passed over.
        Ok(entries_of(Path::new("/proc"))
            .filter(|process| is_detached_here(process, role))
            .flat_map(|process| entries_of(&process.join("fd")))
            .filter(|descriptor| leads_to_pid_file(descriptor))
            .filter_map(|descriptor| Self::of(&descriptor).ok().flatten())
            .find(is_ours))
    }
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether a folder of `/proc` is that of a daemon that this user started with `start-dfs`. One in
/// a container does not count, since the same path means another folder there.
fn is_detached_here(process: &Path, role: Role) -> bool {
    let identity = |path: PathBuf| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let shares =
        |part| identity(process.join(part)) == identity(Path::new("/proc/self").join(part));
    let ending = format!("\0detached\0{role}\0");
    process.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
        && std::fs::read(process.join("cmdline"))
            .is_ok_and(|arguments| arguments.ends_with(ending.as_bytes()))
        && shares("ns/uts")
        && shares("root")
}

/// NFS renames a file that is deleted while it is open.
fn leads_to_pid_file(descriptor: &Path) -> bool {
    let target = descriptor.read_link().unwrap_or_default();
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    (name.starts_with("verbline-") && name.contains(".pid")) || name.starts_with(".nfs")
}

impl Process {
    pub fn find(config: &Config, role: Role) -> Result<Option<Self>> {
        let path = path(config, role)?;
        let holder = match LockHolder::of(&path)? {
            None => LockHolder::of_lost_file(config, role)?,
            holder => holder,
        };
        let Some(LockHolder { pid, announced, is_of_other_release }) = holder else {
            return Ok(None);
        };
        let (phase, identity) = announced.unzip();
        if let Some((other, own)) = identity.zip(Identity::of(config, role).ok())
            && other.namenode != own.namenode
            && other.folders != own.folders
        {
            bail!(
                "process {pid} in {} is the {role} of another cluster, at {}\n  try: give each \
                 cluster its own hadoop.tmp.dir",
                path.display(),
                other.namenode
            );
        }
        Ok(Some(Self { pid, phase: phase.unwrap_or(Phase::Starting), is_of_other_release }))
    }

    /// A process that has ended meanwhile is no error.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        match Pid::from_raw(self.pid).map(|pid| kill_process(pid, signal)) {
            Some(Err(error)) if error != rustix::io::Errno::SRCH => {
                Err(error).with_context(|| format!("cannot signal process {}", self.pid))
            }
            _ => Ok(()),
        }
    }
}
