//! `dfs`: Hadoop's file system shell, with its output, error lines and exit codes.

mod attributes;
mod content;
mod copy;
mod entries;
mod find;
mod glob;
mod list;
mod location;
mod mode;
mod paths;
mod remove;
mod space;
mod status;
mod syntax;
mod text;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use verbline_client::Client;
use verbline_conf::Config;

pub use self::syntax::command_names;
use self::syntax::{Invocation, Verb};
use crate::output::{is_closed_pipe, printable};

const USAGE_ERROR: u8 = 255;
const INTERRUPTED: u8 = 130;

const NOT_FOUND: &str = "No such file or directory";
const EXISTS: &str = "File exists";
const IS_DIRECTORY: &str = "Is a directory";
const NOT_DIRECTORY: &str = "Is not a directory";
const NOT_UTF8: &str = "its name is not UTF-8, which names in the cluster must be";

/// A signal has ended a copy, which has cleaned up after itself.
#[derive(Debug)]
struct Interrupted;

/// The command line is wrong.
#[derive(Debug)]
struct Usage(String);

impl Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

struct Shell<'a> {
    config: &'a Config,
    invocation: Invocation<'a>,
    /// By the namenode's address. Each is made when a path first needs it.
    clients: RefCell<HashMap<String, verbline_client::Result<Client>>>,
    /// Hidden, except during a copy.
    progress: ProgressBar,
    failed: Cell<bool>,
}

pub async fn run(config: &Config, arguments: &[OsString]) -> Result<ExitCode> {
    let Some((command, rest)) = arguments.split_first() else {
        complain!("{}", syntax::usage(None));
        return Ok(USAGE_ERROR.into());
    };
    let command = &*command.to_string_lossy();
    let outcome = async {
        let shell = Shell {
            config,
            invocation: Invocation::parse(command, rest)?,
            clients: RefCell::default(),
            progress: ProgressBar::hidden(),
            failed: Cell::new(false),
        };
        let outcome = shell.dispatch().await;
        shell.progress.finish_and_clear();
        shell
            .note(outcome)
            .map(|_| if shell.failed.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    };
    match outcome.await {
        Err(error) if error.is::<Interrupted>() => Ok(INTERRUPTED.into()),
        Err(error) if error.is::<Usage>() => {
            complain!("{command}: {error}\n{}", syntax::usage(Some(command)));
            Ok(USAGE_ERROR.into())
        }
        outcome => outcome,
    }
}

/// Hadoop's form of an error about a path.
fn about(path: impl Display, reason: impl Display) -> anyhow::Error {
    anyhow!("`{path}': {reason}")
}

impl Shell<'_> {
    async fn dispatch(&self) -> Result<()> {
        match self.invocation.verb {
            Verb::Append => self.append().await,
            Verb::Cat => self.cat().await,
            Verb::Checksum => self.checksum().await,
            Verb::Chgrp | Verb::Chown => self.chown().await,
            Verb::Chmod => self.chmod().await,
            Verb::Concat => self.concat().await,
            Verb::Count => self.count().await,
            Verb::Cp => self.cp().await,
            Verb::Df => self.df().await,
            Verb::Du => self.du().await,
            Verb::Expunge => self.expunge().await,
            Verb::Find => self.find().await,
            Verb::Getmerge => self.getmerge().await,
            Verb::Get => self.get().await,
            Verb::Head => self.head().await,
            Verb::Help => syntax::help(self.invocation.operands),
            Verb::Ls => self.ls().await,
            Verb::Mkdir => self.mkdir().await,
            Verb::Mv => self.mv().await,
            Verb::Put | Verb::MoveFromLocal => self.put().await,
            Verb::Rm => self.rm().await,
            Verb::Rmdir => self.rmdir().await,
            Verb::Setrep => self.setrep().await,
            Verb::Stat => self.stat().await,
            Verb::Tail => self.tail().await,
            Verb::Test => self.test().await,
            Verb::Text => self.text().await,
            Verb::Touch | Verb::Touchz => self.touch().await,
        }
    }

    /// Reports a failure with one path, after which the others are still processed. Only a
    /// signal, a closed pipe or a usage error ends the command.
    fn note<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error)
                if error.is::<Interrupted>() || error.is::<Usage>() || is_closed_pipe(&error) =>
            {
                Err(error)
            }
            Err(error) => {
                let message = printable(&format!("{error:#}"));
                self.progress.suspend(|| complain!("{}: {message}", self.invocation.name));
                self.failed.set(true);
                Ok(None)
            }
        }
    }

    /// With `-h`, abbreviated.
    fn size(&self, bytes: u64) -> String {
        if self.invocation.has("-h") { crate::output::short_size(bytes) } else { bytes.to_string() }
    }
}
