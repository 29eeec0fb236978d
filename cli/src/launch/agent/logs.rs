//! The end of what a daemon has written, to show why it has not started.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::Result;
use verbline_conf::Config;

use crate::daemon::{Role, log_path};

const MAX_LINES: usize = 8;
const MAX_BYTES: u64 = 4096;

/// A daemon's log and its standard error, each from some offset on.
pub struct Logs([(PathBuf, u64); 2]);

/// For whatever bypasses the log, such as a panic.
pub fn output_path(config: &Config, role: Role) -> Result<PathBuf> {
    Ok(log_path(config, role)?.with_extension("out"))
}

impl Logs {
    pub fn whole(config: &Config, role: Role) -> Result<Self> {
        Ok(Self([(log_path(config, role)?, 0), (output_path(config, role)?, 0)]))
    }

    /// Leaves out what earlier runs wrote.
    pub fn from_now_on(config: &Config, role: Role) -> Result<Self> {
        let mut logs = Self::whole(config, role)?;
        for (path, offset) in &mut logs.0 {
            *offset = path.metadata().map_or(0, |found| found.len());
        }
        Ok(logs)
    }

    /// The last lines of each file, as part of a sentence.
    pub fn read_tails(&self) -> String {
        let mut ends = Vec::new();
        for (path, offset) in &self.0 {
            match last_lines(path, *offset) {
                Ok(lines) if lines.is_empty() => {}
                Ok(lines) => ends.push(format!("{} ends with:\n{lines}", path.display())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => ends.push(format!("cannot read {}: {error}", path.display())),
            }
        }
        if ends.is_empty() {
            let [(log, _), _] = &self.0;
            return format!("it has written nothing to {}", log.display());
        }
        ends.join("\n")
    }
}

fn last_lines(path: &Path, offset: u64) -> io::Result<String> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    // A shorter file is a new one, after a rotation.
    let offset = if offset <= length { offset } else { 0 };
    file.seek(SeekFrom::Start(offset.max(length.saturating_sub(MAX_BYTES))))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(MAX_LINES)..].join("\n"))
}
