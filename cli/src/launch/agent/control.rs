//! Starts and stops a host's daemons.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use verbline_conf::Config;

use super::logs::{Logs, output_path};
use crate::daemon::{Phase, Process, Role, START_TIME, private};
use crate::launch::messages::{Request, STOP_TIME, Started};

const POLL: Duration = Duration::from_millis(20);
/// After this long, a daemon is reported as still starting, so that the operator hears of it.
const USUAL_START_TIME: Duration = Duration::from_secs(5);

/// Polls until `check` gives a value; `None` if the time runs out.
fn poll<T>(limit: Duration, mut check: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        match check()? {
            None if start.elapsed() < limit => std::thread::sleep(POLL),
            found => return Ok(found),
        }
    }
}

/// The daemon's process. If that is stopping, this waits for its end.
pub fn find_unless_stopping(config: &Config, role: Role) -> Result<Option<Process>> {
    let is_stopping = |found: &Option<Process>| {
        found.as_ref().is_some_and(|process| process.phase == Phase::Stopping)
    };
    let found = poll(STOP_TIME, || {
        Ok(Some(Process::find(config, role)?).filter(|found| !is_stopping(found)))
    })?;
    found.with_context(|| {
        format!(
            "the old {role} is still stopping after {STOP_TIME:?}\n  try: stop-dfs, which ends it"
        )
    })
}

fn spawn(request: &Request, config: &Config, role: Role) -> Result<Child> {
    let output = output_path(config, role)?;
    let errors = private::open_for_appending(&output)
        .with_context(|| format!("cannot open {} (hadoop.log.dir)", output.display()))?;
    Command::new(std::env::current_exe()?)
        .args(request.origin.arguments())
        .args(["detached", &role.to_string()])
        .envs(request.log_filter.iter().map(|filter| ("VERBLINE_LOG", filter)))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(errors)
        .spawn()
        .with_context(|| format!("cannot run the {role}"))
}

/// Returns once the daemon serves, or has its pid file and is slow to go on.
pub fn start(request: &Request, config: &Config, role: Role) -> Result<Started> {
    let was_running = find_unless_stopping(config, role)?.is_some();
    let logs = Logs::from_now_on(config, role)?;
    let mut child = (!was_running).then(|| spawn(request, config, role)).transpose()?;
    let spawned = Instant::now();
    let process = poll(START_TIME, || {
        let status = child.as_mut().map(Child::try_wait).transpose()?.flatten();
        match (Process::find(config, role)?, status) {
            (None, Some(status)) => {
                bail!("the {role} ended just after its start ({status}); {}", logs.read_tails())
            }
            (None, None) if was_running => {
                bail!("the {role} has just ended; {}", logs.read_tails())
            }
            (found, _) => Ok(found.filter(|process| match process.phase {
                Phase::Starting => spawned.elapsed() >= USUAL_START_TIME,
                Phase::Serving { .. } => true,
                Phase::Stopping => false,
            })),
        }
    })?;
    let process = process.with_context(|| {
        format!("the {role} has not come up within {START_TIME:?}; {}", logs.read_tails())
    })?;
    Ok(Started { process, was_running, note: None })
}

pub fn stop(config: &Config, role: Role) -> Result<String> {
    for (signal, outcome) in
        [(Signal::TERM, "stopped"), (Signal::KILL, "killed, since it did not stop")]
    {
        let Some(process) = Process::find(config, role)? else { return Ok("not running".into()) };
        process.signal(signal)?;
        let ended = poll(STOP_TIME, || {
            let has_ended =
                Process::find(config, role)?.is_none_or(|found| found.pid != process.pid);
            Ok(has_ended.then_some(()))
        })?;
        if ended.is_some() {
            return Ok(outcome.into());
        }
    }
    bail!("the {role} does not end, even when killed; a disk may hang")
}
