//! A log that moves on to a new file at a set size.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use verbline_conf::{Config, keys};

use super::private;
use super::role::Role;

/// With the host's name, since hosts may share the folder.
pub fn log_path(config: &Config, role: Role) -> Result<PathBuf> {
    let label = role.file_label(config)?;
    Ok(config.get(&keys::LOG_FOLDER)?.join(format!("verbline-{role}-{label}.log")))
}

pub fn audit_path(config: &Config) -> Result<PathBuf> {
    let label = Role::Namenode.file_label(config)?;
    Ok(config.get(&keys::LOG_FOLDER)?.join(format!("verbline-audit-{label}.log")))
}

pub struct RotatingLog {
    path: PathBuf,
    file: File,
    size: u64,
    limit: u64,
    backups: u16,
}

impl RotatingLog {
    pub fn open(config: &Config, path: PathBuf) -> Result<Self> {
        let file = private::open_for_appending(&path)
            .with_context(|| format!("cannot open {} (hadoop.log.dir)", path.display()))?;
        let log = Self {
            size: file.metadata()?.len(),
            limit: config.get(&keys::LOG_SIZE)?,
            backups: config.get(&keys::LOG_BACKUPS)?,
            path,
            file,
        };
        for backup in (1..=u16::MAX).map_while(|number| File::open(log.numbered(number)).ok()) {
            // A backup that belongs to another user is no reason not to start.
            let _ = private::close_to_others(&backup);
        }
        Ok(log)
    }

    /// The file in use is number 0.
    fn numbered(&self, number: u16) -> PathBuf {
        if number == 0 {
            self.path.clone()
        } else {
            self.path.with_extension(format!("log.{number}"))
        }
    }

    fn rotate(&mut self) -> io::Result<()> {
        for number in (0..self.backups).rev().filter(|&number| self.numbered(number).exists()) {
            std::fs::rename(self.numbered(number), self.numbered(number + 1))?;
        }
        self.file = private::open_for_appending(&self.path)?;
        Ok(())
    }
}

impl Write for RotatingLog {
    /// It must be given whole lines, and splits none between files.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let bytes_left = self.limit.saturating_sub(self.size) as usize;
        let is_line_end = |&byte: &u8| byte == b'\n';
        let length = if lines.len() <= bytes_left {
            lines.len()
        } else if let Some(last) = lines[..bytes_left].iter().rposition(is_line_end) {
            last + 1
        } else {
            if std::mem::take(&mut self.size) > 0 {
                // If that fails, the old file serves for one more round.
                let _ = self.rotate();
            }
            lines.iter().position(is_line_end).map_or(lines.len(), |first| first + 1)
        };
        self.size += length as u64;
        self.file.write_all(&lines[..length]).map(|()| length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn only_the_newest_lines_are_kept() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut config = Config::new();
    config
        .set("hadoop.log.dir", folder.path().display())
        .set("hadoop.log.maxfilesize", 4)
        .set("hadoop.log.maxbackupindex", 2);
    let path = log_path(&config, Role::Datanode)?;
    for lines in ["1\n", "2\n3\n4\n5\n", "6\n", "7\n"] {
        RotatingLog::open(&config, path.clone())?.write_all(lines.as_bytes())?;
    }
    let kept = ["log", "log.1", "log.2", "log.3"]
        .map(|ending| std::fs::read_to_string(path.with_extension(ending)).unwrap_or_default());
    assert_eq!(kept, ["7\n", "5\n6\n", "3\n4\n", ""]);
    Ok(())
}
