//! `getconf`: prints settings.

use std::process::ExitCode;

use anyhow::{Result, bail};
use verbline_conf::{Config, keys};

use crate::output::say_table;
use crate::process::exit_code;

pub const COMMAND_NAMES: [&str; 5] =
    ["-confKey", "-all", "-namenodes", "-nnRpcAddresses", "-workers"];
/// Hadoop's exit code for a key that has no value.
const MISSING_KEY: u8 = 255;

pub fn run(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [option, key] if option.eq_ignore_ascii_case("-confKey") => match config.text(key) {
            Some(value) => say!("{value}")?,
            None => {
                complain!("Configuration {key} is missing.");
                return Ok(MISSING_KEY.into());
            }
        },
        ["-all"] => return print_all(config),
        ["-namenodes"] => {
            let hosts = config.namenode_addresses()?.into_iter().map(|address| address.host);
            say!("{}", hosts.collect::<Vec<_>>().join(" "))?
        }
        ["-nnRpcAddresses"] => {
            for address in config.namenode_addresses()? {
                say!("{address}")?;
            }
        }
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
    let folder = config.folder().map_or(String::new(), |folder| format!("{}/", folder.display()));
    let shorten = |source: String| source.strip_prefix(&folder).unwrap_or(&source).to_owned();
    let mut problems = config.problems();
    // A secret that is absent is made by the format, or handed out by `start-dfs`.
    if problems.is_empty() && config.get(&keys::SECRET_FILE)?.exists() {
        problems.extend(config.secret().err());
    }
    let workers = config.workers().unwrap_or_else(|problem| {
        problems.push(problem);
        None
    });
    let rows = config.settings().into_iter().map(|setting| {
        let mark = if setting.is_ignored { " (ignored)" } else { "" };
        [
            setting.key,
            shorten(setting.source.to_string()) + mark,
            setting.value.replace('\n', "\\n"),
        ]
    });
    let workers_row = workers.map(|(path, hosts)| {
        ["workers".into(), shorten(path.display().to_string()), hosts.join(" ")]
    });
    say_table(["KEY", "SOURCE", "VALUE"], rows.chain(workers_row))?;
    for warning in config.daemon_warnings() {
        tracing::warn!("{warning}");
    }
    for problem in &problems {
        complain!("error: {problem}");
    }
    Ok(exit_code(problems.is_empty()))
}
