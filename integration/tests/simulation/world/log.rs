//! What all processes log, with the simulated time. With `SIMULATION_LOG` set to a level, each line
//! is printed; otherwise a failure prints the last few.

use std::io::{self, Write};
use std::sync::LazyLock;

use parking_lot::Mutex;
use tracing::Level;

use super::time;

const LINES_AT_FAILURE: usize = 40;

static LEVEL: LazyLock<Option<Level>> =
    LazyLock::new(|| std::env::var("SIMULATION_LOG").ok().map(|level| level.parse().unwrap()));
static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// `None` while a process that has been killed is cleared away.
static SPEAKER: Mutex<Option<&str>> = Mutex::new(Some(super::DIRECTOR));

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(speaker) = *SPEAKER.lock() {
            let seconds = time::now().as_secs_f64();
            let line = format!("{seconds:9.3} {speaker:10} {}", String::from_utf8_lossy(line));
            if LEVEL.is_some() {
                eprint!("{line}");
            }
            LINES.lock().push(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() {
    let format = tracing_subscriber::fmt().without_time().with_ansi(false).with_target(false);
    let filter = format!("{},openraft=off", LEVEL.unwrap_or(Level::INFO));
    format.with_env_filter(filter).with_writer(|| Log).init();
}

/// Runs `work` in the name of `speaker`.
pub(super) fn speaking_as<T>(speaker: Option<&'static str>, work: impl FnOnce() -> T) -> T {
    let before = std::mem::replace(&mut *SPEAKER.lock(), speaker);
    let outcome = work();
    *SPEAKER.lock() = before;
    outcome
}

/// How many lines have all of `words`.
pub fn count(words: &[&str]) -> usize {
    LINES.lock().iter().filter(|line| words.iter().all(|word| line.contains(word))).count()
}

/// Who has last logged `words`.
pub fn last_speaker(words: &str) -> Option<String> {
    let lines = LINES.lock();
    let line = lines.iter().rfind(|line| line.contains(words))?;
    line.split_whitespace().nth(1).map(String::from)
}

pub fn print_end() {
    if LEVEL.is_none() {
        let lines = LINES.lock();
        eprint!("{}", lines[lines.len().saturating_sub(LINES_AT_FAILURE)..].concat());
    }
    eprintln!("at {:?}, in {}:", time::now(), SPEAKER.lock().unwrap_or("a killed process"));
}
