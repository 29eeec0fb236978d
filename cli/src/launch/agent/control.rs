//! Starts and stops a host's daemons.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use verbline_conf::{Config, keys};

use crate::daemon::{Phase, Role, Running, log_path};
use crate::launch::messages::{Request, START_TIME, STOP_TIME, Started};

const POLL: Duration = Duration::from_millis(20);
const LOG_LINES: usize = 8;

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
pub fn settled(config: &Config, role: Role) -> Result<Option<Running>> {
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

pub fn start(request: &Request, config: &Config, role: Role) -> Result<Started> {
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

pub fn stop(config: &Config, role: Role) -> Result<String> {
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
pub fn end_of(path: &Path, from: u64) -> String {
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
