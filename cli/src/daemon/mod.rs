//! `namenode` and `datanode`: each runs until a signal or a fatal error.

mod contact;
mod emptier;
mod log;
pub mod name_folder;
mod pid;
pub mod private;
pub mod renamed;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use verbline_client::Client;
use verbline_conf::{Address, Config, host_name, keys, login_name};
use verbline_datanode::Datanode;
use verbline_namenode::{Host, Namenode};
use verbline_protocol::WebAddresses;
use verbline_web::{Daemon, WebPorts};

use self::contact::Contact;
use self::log::audit_path;
pub use self::log::{RotatingLog, log_path};
pub use self::pid::{Phase, PidFile, Running};
use crate::process::StopSignals;

/// How long others wait for a daemon to start. A namenode may have a long journal to replay.
pub const START_TIME: Duration = Duration::from_secs(600);
const VOLATILE_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Role {
    Namenode,
    Datanode,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Namenode => "namenode",
            Self::Datanode => "datanode",
        })
    }
}

impl Role {
    /// In a group, a namenode's are those of its member.
    pub fn settings(self, config: &Config) -> Result<Config> {
        Ok(if self == Self::Namenode { config.for_this_namenode()? } else { config.clone() })
    }

    /// Its id in its group, since several members may share a host.
    fn member(self, config: &Config) -> Result<Option<String>> {
        Ok(if self == Self::Namenode { config.own_namenode_name()? } else { None })
    }

    /// What tells its files from those of other daemons and hosts.
    fn file_label(self, config: &Config) -> Result<String> {
        let member = self.member(config)?.map(|member| member + "-");
        Ok(member.unwrap_or_default() + &host_name())
    }

    /// The folders that it keeps data in, and their key.
    pub fn folders(self, config: &Config) -> Result<(Vec<PathBuf>, &'static str)> {
        Ok(match self {
            Self::Namenode => (vec![config.get(&keys::NAME_FOLDER)?], keys::NAME_FOLDER.name()),
            Self::Datanode => (config.get(&keys::DATA_FOLDERS)?, keys::DATA_FOLDERS.name()),
        })
    }

    pub fn volatile_folder_warning(self, config: &Config) -> Result<Option<String>> {
        let (folders, key) = self.folders(config)?;
        let volatile = folders
            .iter()
            .find(|folder| VOLATILE_FOLDERS.iter().any(|volatile| folder.starts_with(volatile)));
        Ok(volatile.map(|folder| {
            format!(
                "{} is volatile: a restart or a clean-up may empty it; set {key} to keep data",
                folder.display()
            )
        }))
    }
}

pub async fn namenode(config: &Config, arguments: &[String]) -> Result<()> {
    let config = &Role::Namenode.settings(config)?;
    let force = arguments.iter().any(|word| word == "-force");
    // It never asks a question.
    let is_flag = |word: &&str| ["-force", "-nonInteractive"].contains(word);
    let words: Vec<_> =
        arguments.iter().map(String::as_str).filter(|word| !is_flag(word)).collect();
    let is_plain = words.len() == arguments.len();
    let done = match words[..] {
        [] if is_plain => return run_namenode(config, None, None).await,
        ["--contact", file] if is_plain => {
            return run_namenode(config, Some(file.as_ref()), None).await;
        }
        [word] if is_plain && word.starts_with("--contact=") => {
            let file = word.split_once('=').map(|(_, file)| file.as_ref());
            return run_namenode(config, file, None).await;
        }
        ["-format"] => name_folder::format(config, force).await?,
        ["-bootstrapStandby"] => name_folder::bootstrap_standby(config, force).await?,
        ["-importCheckpoint", path] => {
            name_folder::import_checkpoint(config, path.as_ref(), force).await?
        }
        _ => bail!(
            "usage: verbline namenode [-format [-force] | -bootstrapStandby [-force] | \
             -importCheckpoint PATH [-force] | --contact FILE]"
        ),
    };
    Ok(say!("{done}")?)
}

/// Runs a daemon for `start-dfs`: apart from its terminal, and with a pid file.
pub async fn detached(config: &Config, role: Role) -> Result<()> {
    rustix::process::setsid()?;
    let pid_file = PidFile::lock(config, role)?;
    match role {
        Role::Namenode => run_namenode(config, None, Some(&pid_file)).await,
        Role::Datanode => datanode(config, Some(&pid_file)).await,
    }
    .inspect_err(|error| tracing::error!("{error:#}"))
}

/// Debian and Ubuntu give a host's own name the address 127.0.1.1.
pub fn loopback_warning(configured: &Address, listening: SocketAddr) -> Option<String> {
    let is_meant = configured.host.starts_with("localhost")
        || configured.host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
    (listening.ip().is_loopback() && !is_meant).then(|| {
        format!(
            "{} resolves to {} on the namenode's host, so no other host can reach it\n  try: \
             correct /etc/hosts there, or set dfs.namenode.rpc-bind-host=0.0.0.0",
            configured.host,
            listening.ip()
        )
    })
}

async fn run_namenode(
    config: &Config,
    contact: Option<&Path>,
    pid_file: Option<&PidFile>,
) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    Role::Namenode.volatile_folder_warning(config)?.inspect(|warning| tracing::warn!("{warning}"));
    renamed::check_no_earlier_file_system(config)?;
    let endpoint = config.endpoint()?;
    let ports =
        WebPorts::bind(config, Daemon::Namenode, &config.namenode_listening_address()?.host)
            .await?;
    let web_addresses = ports.addresses();
    let host = Host::local().auditing_to(RotatingLog::open(config, audit_path(config)?)?)?;
    let starting = Namenode::start_on(&host, config, &endpoint, ports.observing(endpoint.server()));
    let Some(mut namenode) = unless_stopped(&mut signals, starting).await? else { return Ok(()) };
    // By a member's address in the settings, a client knows the others there too.
    let own_address = match config.nameservice()? {
        Some(_) => config.namenode_address()?.to_string(),
        None => namenode.local_addr().to_string(),
    };
    let own_client = Client::unconnected(
        config.clone().set(keys::DEFAULT_FS.name(), &own_address),
        endpoint.clone(),
    )?;
    let emptier = emptier::Emptier::new(config, own_client.as_user(&login_name()))?;
    let emptying = tokio::spawn(emptier.run(namenode.view()));
    let web = ports.counting(&namenode.methods()).viewing(namenode.view()).serve(
        config,
        &endpoint,
        own_address,
        namenode.authority(),
    )?;
    if config.get(&keys::NAMENODE_BIND_HOST)?.is_none() {
        loopback_warning(&config.namenode_address()?, namenode.local_addr())
            .inspect(|warning| tracing::warn!("{warning}"));
    }
    let contact = contact
        .map(|path| Contact::write(path, config, namenode.local_addr(), web_addresses))
        .transpose()?;
    let failure = serve(
        pid_file,
        namenode.local_addr(),
        web_addresses,
        None::<(_, std::future::Ready<()>)>,
        signals.unless_received(namenode.failed()),
    )
    .await;
    emptying.abort();
    drop(contact);
    namenode.step_down().await;
    web.shutdown().await;
    namenode.shutdown().await;
    failure?.map_or(Ok(()), |cause| Err(cause.into()))
}

pub async fn datanode(config: &Config, pid_file: Option<&PidFile>) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    Role::Datanode.volatile_folder_warning(config)?.inspect(|warning| tracing::warn!("{warning}"));
    renamed::earlier_volume_warning(config)?.inspect(|warning| tracing::warn!("{warning}"));
    let endpoint = config.endpoint()?;
    let ports = WebPorts::bind(
        config,
        Daemon::Datanode,
        &verbline_datanode::listening_address(config).await?.host,
    )
    .await?;
    let web_addresses = ports.addresses();
    let starting =
        Datanode::start(config, &endpoint, ports.observing(endpoint.server()), web_addresses);
    let Some(mut datanode) = unless_stopped(&mut signals, starting).await? else { return Ok(()) };
    let web = ports.counting(&datanode.methods()).watching(datanode.volumes()).serve(
        config,
        &endpoint,
        config.namenode_address()?,
        datanode.authority(),
    )?;
    let failure = serve(
        pid_file,
        datanode.local_addr(),
        web_addresses,
        Some((datanode.id().to_string(), datanode.registered())),
        signals.unless_received(datanode.failed()),
    )
    .await;
    datanode.announce_stop().await;
    web.shutdown().await;
    datanode.shutdown().await;
    failure?.map_or(Ok(()), |cause| Err(cause.into()))
}

/// A start may wait long for disks and devices, and a signal ends that wait.
async fn unless_stopped<T, E>(
    signals: &mut StopSignals,
    starting: impl Future<Output = Result<T, E>>,
) -> Result<Option<T>, E> {
    let started = signals.unless_received(starting).await;
    if started.is_none() {
        tracing::info!("stopping, before the start is complete");
    }
    started.transpose()
}

/// `datanode` is its id, and a wait for its registration.
async fn serve<T>(
    pid_file: Option<&PidFile>,
    address: SocketAddr,
    WebAddresses { http, https }: WebAddresses<SocketAddr>,
    datanode: Option<(String, impl Future<Output = ()>)>,
    until: impl Future<Output = T>,
) -> Result<T> {
    let announce = |phase| pid_file.map_or(Ok(()), |file| file.announce(&phase));
    let (id, registered) = datanode.unzip();
    let keep_announcing = async {
        announce(Phase::Serving { address, http, https, id: id.clone(), is_registered: false })?;
        if let Some(registered) = registered {
            registered.await;
            announce(Phase::Serving { address, http, https, id, is_registered: true })?;
        }
        std::future::pending().await
    };
    let outcome =
        tokio::select! { outcome = until => Ok(outcome), failure = keep_announcing => failure };
    tracing::info!("stopping");
    // On a full disk, it stops all the same.
    let _ = announce(Phase::Stopping);
    outcome
}

#[test]
fn a_host_name_that_leads_to_loopback_is_pointed_out() {
    let warns = |host: &str, listening: &str| {
        let configured =
            Config::new().set("fs.defaultFS", host).namenode_address().expect("it is valid");
        loopback_warning(&configured, listening.parse().expect("it is valid")).is_some()
    };
    assert!(warns("node1", "127.0.1.1:1"));
    assert!(
        !warns("node1", "192.0.2.1:1")
            && !warns("localhost", "127.0.0.1:1")
            && !warns("[::1]", "[::1]:1")
    );
}
