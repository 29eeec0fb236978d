//! What `start-dfs`, `stop-dfs` and `status` run on each host. The request comes on standard input,
//! so no setting, path or secret is ever part of a command line that a shell reads.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::ToSocketAddrs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, host_name, keys};

use crate::daemon::{self, Phase, Role, Running, log_path, loopback_warning};
use crate::settings::Origin;

/// Starts the answer's line, since a login script may print too.
pub const MARK: &str = "verbline-agent: ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A namenode may have a long journal to replay.
pub const START_TIME: Duration = Duration::from_secs(600);
pub const STOP_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
const LOG_LINES: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub origin: Origin,
    pub log_filter: Option<String>,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Action {
    /// Answered by [`Facts`].
    Check(Vec<Role>),
    /// Answered by [`Started`].
    Start { role: Role, secret: Option<Vec<u8>>, format: bool },
    /// Answered by a line on what was done.
    Stop(Role),
    /// Answered by [`State`].
    Examine(Role),
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub host_name: String,
    pub namenode: String,
    pub secret: Option<Vec<u8>>,
    pub needs_format: bool,
    pub holds_replicas: bool,
    /// Why no other host could reach the namenode.
    pub isolation: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Started {
    pub running: Running,
    pub was_running: bool,
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    pub running: Option<Running>,
    pub log: String,
}

pub fn run() -> Result<()> {
    let request: serde_json::Value = serde_json::from_reader(std::io::stdin().take(1 << 20))
        .context("this command is for start-dfs to use")?;
    let answer = answer(request).map_err(|error| format!("{error:#}"));
    Ok(say!("\n{MARK}{}", serde_json::to_string(&answer)?)?)
}

fn answer(request: serde_json::Value) -> Result<serde_json::Value> {
    ensure!(
        request["version"] == VERSION,
        "its verbline is version {VERSION}, but this one is {}",
        request["version"].as_str().unwrap_or("unknown")
    );
    let request: Request = serde_json::from_value(request)?;
    let config = request.origin.load().context("its config must be at the same path as here")?;
    Ok(match &request.action {
        Action::Check(roles) => serde_json::to_value(check(&config, roles)?),
        Action::Start { role, secret, format } => {
            secret.as_ref().map(|secret| config.copy_secret_if_absent(secret)).transpose()?;
            let note = format.then(|| daemon::format(&config, false)).transpose()?;
            serde_json::to_value(Started { note, ..start(&request, &config, *role)? })
        }
        Action::Stop(role) => serde_json::to_value(stop(&config, *role)?),
        Action::Examine(role) => serde_json::to_value(State {
            running: Running::find(&config, *role)?,
            log: end_of(&log_path(&config, *role)?, 0),
        }),
    }?)
}

pub fn read_secret(config: &Config) -> Result<Option<Vec<u8>>> {
    if !config.get(&keys::AUTHENTICATE)? || !config.get(&keys::SECRET_FILE)?.exists() {
        return Ok(None);
    }
    config.endpoint()?;
    Ok(Some(std::fs::read(config.get(&keys::SECRET_FILE)?)?.trim_ascii().into()))
}

fn check(config: &Config, roles: &[Role]) -> Result<Facts> {
    let unused =
        [(Role::Namenode, keys::NAME_FOLDER.name()), (Role::Datanode, keys::DATA_FOLDERS.name())]
            .map(|(role, key)| (!roles.contains(&role)).then_some(key));
    let matters = |problem: &verbline_conf::Error| !matches!(problem, verbline_conf::Error::BadValue { key, .. } if unused.contains(&Some(key)));
    let problems: Vec<_> =
        config.problems().into_iter().filter(matters).map(|problem| problem.to_string()).collect();
    ensure!(problems.is_empty(), problems.join("\n"));
    let address = config.namenode_address()?;
    let mut facts = Facts {
        host_name: host_name(),
        namenode: address.to_string(),
        secret: read_secret(config)?,
        needs_format: false,
        holds_replicas: false,
        isolation: None,
        warnings: Vec::new(),
    };
    let mut refusals = Vec::new();
    for &role in roles {
        let (folders, key) = role.folders(config)?;
        let others = [&keys::LOG_FOLDER, &keys::PID_FOLDER, &keys::SECRET_FILE]
            .into_iter()
            .map(|key| Ok((config.get(key)?, key.name())));
        for folder in folders.into_iter().map(|folder| anyhow::Ok((folder, key))).chain(others) {
            let (folder, key) = folder?;
            ensure!(
                folder.is_absolute(),
                "{key} is the relative path {}, which would depend on where start-dfs is run",
                folder.display()
            );
        }
        facts.warnings.extend(role.volatile_folder_warning(config)?);
        let inspected = match role {
            Role::Namenode if settled(config, role)?.is_some() => Ok(()),
            Role::Namenode => verbline_namenode::is_formatted(config)
                .map(|is_formatted| facts.needs_format = !is_formatted)
                .map_err(|error| error.to_string()),
            Role::Datanode => {
                let held = if settled(config, role)?.is_some() {
                    Ok(true)
                } else {
                    verbline_datanode::may_hold_replicas(config)
                };
                held.map(|held| facts.holds_replicas = held).map_err(|error| error.to_string())
            }
        };
        refusals.extend(inspected.err());
    }
    ensure!(refusals.is_empty(), refusals.join("\n"));
    if roles.contains(&Role::Namenode) {
        let host = config.namenode_listening_address()?.host;
        let listening = format!("{host}:0")
            .to_socket_addrs()
            .with_context(|| format!("cannot resolve {host} (fs.defaultFS)"))?
            .next();
        facts.isolation = listening.filter(|listening| listening.ip().is_loopback()).map(|listening| {
            loopback_warning(&address, listening).unwrap_or_else(|| format!("the namenode listens on {host}, which no other host can reach\n  try: name its host in fs.defaultFS"))
        });
    }
    Ok(facts)
}

/// Polls until `check` gives a value; `None` if the time runs out.
fn wait<T>(limit: Duration, mut check: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        match check()? {
            None if start.elapsed() < limit => std::thread::sleep(POLL),
            found => return Ok(found),
        }
    }
}

/// The daemon, after waiting for the end of one that is stopping.
fn settled(config: &Config, role: Role) -> Result<Option<Running>> {
    let is_stopping = |found: &Option<Running>| {
        found.as_ref().is_some_and(|running| running.phase == Phase::Stopping)
    };
    let found = wait(STOP_TIME, || {
        Ok(Some(Running::find(config, role)?).filter(|found| !is_stopping(found)))
    })?;
    found.with_context(|| {
        format!(
            "the old {role} is still stopping after {STOP_TIME:?}\n  try: stop-dfs, which ends it"
        )
    })
}

fn start(request: &Request, config: &Config, role: Role) -> Result<Started> {
    let (log, was_running) = (log_path(config, role)?, settled(config, role)?.is_some());
    let (logged, output) =
        (log.metadata().map_or(0, |found| found.len()), log.with_extension("out"));
    let spawn = || {
        std::fs::create_dir_all(config.get(&keys::LOG_FOLDER)?).with_context(|| {
            format!("cannot make the folder of {} (hadoop.log.dir)", log.display())
        })?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(request.origin.arguments())
            .args(["detached", &role.to_string()])
            .envs(request.log_filter.iter().map(|filter| ("VERBLINE_LOG", filter)));
        // Whatever bypasses the log, such as a panic.
        let errors = File::options()
            .create(true)
            .append(true)
            .open(&output)
            .with_context(|| format!("cannot open {}", output.display()))?;
        anyhow::Ok((
            errors.metadata()?.len(),
            command
                .current_dir("/")
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(errors)
                .spawn()?,
        ))
    };
    let mut child = (!was_running).then(spawn).transpose()?;
    let serving = wait(START_TIME, || {
        let has_ended = child
            .as_mut()
            .map_or(Ok(true), |(_, child)| child.try_wait().map(|status| status.is_some()))?;
        match Running::find(config, role)? {
            None if has_ended => {
                let has_logged = log.metadata().is_ok_and(|found| found.len() != logged);
                bail!(
                    "the {role} ended just after its start; {}",
                    if has_logged {
                        end_of(&log, logged)
                    } else {
                        end_of(&output, child.as_ref().map_or(0, |(from, _)| *from))
                    }
                )
            }
            found => Ok(found.filter(|running| matches!(running.phase, Phase::Serving { .. }))),
        }
    })?;
    let running = serving.with_context(|| {
        format!("the {role} is still starting after {START_TIME:?}; {}", end_of(&log, logged))
    })?;
    Ok(Started { running, was_running, note: None })
}

fn stop(config: &Config, role: Role) -> Result<String> {
    for (signal, outcome) in
        [(Signal::TERM, "stopped"), (Signal::KILL, "killed, since it did not stop")]
    {
        let Some(running) = Running::find(config, role)? else { return Ok("not running".into()) };
        running.signal(signal)?;
        if wait(STOP_TIME, || {
            Ok(Running::find(config, role)?
                .is_none_or(|found| found.pid != running.pid)
                .then_some(()))
        })?
        .is_some()
        {
            return Ok(outcome.into());
        }
    }
    bail!("the {role} does not end, even when killed; a disk may hang")
}

/// The last lines of a log, of those after the offset `from` if it is still as long.
fn end_of(path: &Path, from: u64) -> String {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(4096).max(if from <= length {
            from
        } else {
            0
        })))?;
        file.take(4096)
            .read_to_end(&mut bytes)
            .map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    let text = read().unwrap_or_else(|error| error.to_string());
    let lines: Vec<_> = text.lines().collect();
    format!(
        "{} ends with:\n{}",
        path.display(),
        lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
    )
}
