//! Where a command's settings come from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, keys};

const POLL: Duration = Duration::from_millis(50);

/// Enough for another process to arrive at the same settings, whatever its environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// `None` for the built-in defaults.
    pub path: Option<PathBuf>,
    pub settings: Vec<(String, String)>,
}

impl Origin {
    pub fn load(&self) -> Result<Config> {
        let mut config = self.path.as_ref().map_or_else(|| Ok(Config::new()), Config::load)?;
        for (key, value) in &self.settings {
            config.set(key, value);
        }
        Ok(config)
    }

    /// The options that give another `verbline` these settings.
    pub fn arguments(&self) -> impl Iterator<Item = OsString> {
        let path = self.path.iter().flat_map(|path| ["--config".into(), path.into()]);
        path.chain(self.settings.iter().map(|(key, value)| format!("-D{key}={value}").into()))
    }

    pub fn gives_retry_time(&self) -> bool {
        self.settings.iter().any(|(key, _)| key.trim() == keys::RETRY_TIME.name())
    }

    /// A path with a file's extension may be a contact file that its namenode has yet to write.
    /// The wait is `dfs.client.retry.time` if `-D` gives that, and otherwise at least `at_least`.
    pub fn wait_for_contact(&self, at_least: Duration) -> Result<()> {
        let is_awaited = |path: &&PathBuf| {
            let is_file_name = path.extension().is_some_and(|kind| kind == "toml" || kind == "xml");
            (is_file_name || self.gives_retry_time()) && !path.exists()
        };
        let Some(path) = self.path.as_ref().filter(is_awaited) else { return Ok(()) };
        let mut limit = Self { path: None, ..self.clone() }.load()?.get(&keys::RETRY_TIME)?;
        if !self.gives_retry_time() {
            limit = limit.max(at_least);
        }
        let start = Instant::now();
        tracing::warn!(
            "{} does not exist; waiting up to {limit:?} for a namenode to write it",
            path.display()
        );
        while !exists_now(path) {
            ensure!(
                start.elapsed() < limit,
                "{} has not appeared within {limit:?} (dfs.client.retry.time)",
                path.display()
            );
            std::thread::sleep(POLL + start.elapsed().min(Duration::from_secs(60)) / 50);
        }
        Ok(())
    }
}

/// Lists the folder first, which makes NFS forget that the name was absent.
fn exists_now(path: &Path) -> bool {
    if let Some(Ok(mut entries)) = path.parent().map(Path::read_dir) {
        entries.next();
    }
    path.exists()
}
