//! Where a command's settings come from, and `getconf`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use verbline_conf::{Config, keys};

use crate::output::say_table;

const POLL: Duration = Duration::from_millis(50);
/// As in Hadoop.
const MISSING_KEY: u8 = 255;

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

    pub fn arguments(&self) -> impl Iterator<Item = OsString> {
        let path = self.path.iter().flat_map(|path| ["--config".into(), path.into()]);
        path.chain(self.settings.iter().map(|(key, value)| format!("-D{key}={value}").into()))
    }

    /// The path may be a contact file that its namenode has yet to write.
    pub fn wait_for_path(&self) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|path| !path.exists()) else { return Ok(()) };
        let (limit, start) =
            (Self { path: None, ..self.clone() }.load()?.get(&keys::RETRY_TIME)?, Instant::now());
        tracing::warn!(
            "{} does not exist; waiting up to {limit:?} for a namenode to write it",
            path.display()
        );
        // Listing the folder makes NFS forget that the name was absent.
        while path
            .parent()
            .map(|folder| folder.read_dir().map(|mut entries| entries.next()))
            .is_some()
            && !path.exists()
        {
            ensure!(
                start.elapsed() < limit,
                "{} has not appeared within {limit:?} (dfs.client.retry.time)",
                path.display()
            );
            std::thread::sleep(POLL + start.elapsed() / 50);
        }
        Ok(())
    }
}

pub fn getconf(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [option, key] if option.eq_ignore_ascii_case("-confKey") => match config.text(key) {
            Some(value) => say!("{value}")?,
            None => {
                complain!("Configuration {key} is missing.");
                return Ok(MISSING_KEY.into());
            }
        },
        ["-all"] => return print_all(config),
        ["-namenodes"] => say!("{}", config.namenode_address()?.host)?,
        ["-nnRpcAddresses"] => say!("{}", config.namenode_address()?)?,
        ["-workers"] => {
            say!("{}", config.workers()?.map_or("localhost".into(), |(_, hosts)| hosts.join("\n")))?
        }
        _ => bail!(
            "usage: verbline getconf -confKey KEY | -all | -namenodes | -nnRpcAddresses | -workers"
        ),
    }
    Ok(ExitCode::SUCCESS)
}

/// Fails if any value cannot be used.
fn print_all(config: &Config) -> Result<ExitCode> {
    let folder =
        config.path().map(|path| if path.is_dir() { path } else { path.parent().unwrap_or(path) });
    let shorten = |source: String| {
        folder
            .and_then(|folder| {
                source.strip_prefix(&format!("{}/", folder.display())).map(String::from)
            })
            .unwrap_or(source)
    };
    let (workers, mut problems) = (config.workers(), config.problems());
    let listed = workers.map_err(|problem| problems.push(problem)).ok().flatten();
    let rows = config.settings().into_iter().map(|setting| {
        let mark = if setting.is_ignored { " (ignored)" } else { "" };
        [
            setting.key,
            shorten(setting.source.to_string()) + mark,
            setting.value.replace('\n', "\\n"),
        ]
    });
    say_table(
        ["KEY", "SOURCE", "VALUE"],
        rows.chain(listed.map(|(path, hosts)| {
            ["workers".into(), shorten(path.display().to_string()), hosts.join(" ")]
        })),
    )?;
    problems.iter().for_each(|problem| complain!("error: {problem}"));
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
