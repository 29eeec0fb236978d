//! A detached daemon's pid file. What counts is the lock on it, and the kernel says who holds
//! that: a file that a crash left behind means nothing, and never gets another process signalled.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, host_name, keys};

use super::Role;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Starting,
    /// The last two are a datanode's.
    Serving {
        address: SocketAddr,
        http: SocketAddr,
        id: Option<String>,
        is_registered: bool,
    },
    Stopping,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Running {
    pub pid: i32,
    pub phase: Phase,
}

/// It holds the process id, and on a second line the phase and the cluster.
pub struct PidFile(File, Cluster);

/// Two configs may share a pid folder. One that has been edited keeps at least one of these.
#[derive(Serialize, Deserialize)]
struct Cluster {
    namenode: String,
    folders: Vec<PathBuf>,
}

impl Cluster {
    fn of(config: &Config, role: Role) -> Result<Self> {
        Ok(Self {
            namenode: config.namenode_address()?.to_string(),
            folders: role.folders(config)?.0,
        })
    }
}

fn path(config: &Config, role: Role) -> Result<PathBuf> {
    Ok(config.get(&keys::PID_FOLDER)?.join(format!("verbline-{role}-{}.pid", host_name())))
}

impl PidFile {
    pub fn lock(config: &Config, role: Role) -> Result<Self> {
        let (folder, path) = (config.get(&keys::PID_FOLDER)?, path(config, role)?);
        let file = std::fs::create_dir_all(folder)
            .and_then(|()| File::options().create(true).write(true).truncate(false).open(&path));
        let file =
            file.with_context(|| format!("cannot open {} (hadoop.pid.dir)", path.display()))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).with_context(|| {
            format!("cannot lock {}; another {role} may have it", path.display())
        })?;
        let locked = Self(file, Cluster::of(config, role)?);
        locked.announce(&Phase::Starting).map(|()| locked)
    }

    pub fn announce(&self, phase: &Phase) -> Result<()> {
        let text =
            format!("{}\n{}\n", std::process::id(), serde_json::to_string(&(phase, &self.1))?);
        self.0
            .write_all_at(text.as_bytes(), 0)
            .and_then(|()| self.0.set_len(text.len() as u64))
            .context("cannot write the pid file")
    }
}

impl Running {
    pub fn find(config: &Config, role: Role) -> Result<Option<Self>> {
        let path = path(config, role)?;
        let file = match File::open(&path) {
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
        // Whatever is not the holder's own is from before it.
        let written = file
            .take(1 << 16)
            .read_to_string(&mut text)
            .ok()
            .and_then(|_| text.strip_prefix(&format!("{pid}\n")));
        let (phase, cluster) = written
            .and_then(|rest| serde_json::from_str::<(Phase, Cluster)>(rest.lines().next()?).ok())
            .unzip();
        if let Some((other, own)) = cluster.zip(Cluster::of(config, role).ok())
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
        Ok(Some(Self { pid, phase: phase.unwrap_or(Phase::Starting) }))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        match Pid::from_raw(self.pid).map(|pid| kill_process(pid, signal)) {
            Some(Err(error)) if error != rustix::io::Errno::SRCH => {
                Err(error).with_context(|| format!("cannot signal process {}", self.pid))
            }
            _ => Ok(()),
        }
    }
}
