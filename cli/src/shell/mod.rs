//! `dfs`: Hadoop's file system shell, with its output, error lines and exit codes.

mod entries;
mod get;
mod list;
mod location;
mod put;
mod syntax;

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use verbline_client::{Client, ErrorKind, FileStatus};
use verbline_conf::{Address, Config};

pub use self::put::upload;

use self::location::Location;
use self::syntax::{Invocation, Verb};
use crate::output::is_closed_pipe;

const USAGE_ERROR: u8 = 255;
const INTERRUPTED: u8 = 130;

/// A signal has ended a copy, which has cleaned up after itself.
#[derive(Debug)]
struct Interrupted;

impl Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

struct Shell<'a> {
    client: Client,
    namenode: Address,
    invocation: Invocation<'a>,
    failed: bool,
}

pub async fn run(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    if matches!(arguments.first().map(String::as_str), Some("-help" | "--help" | "-h")) {
        say!("{}", syntax::usage())?;
        return Ok(ExitCode::SUCCESS);
    }
    let invocation = match Invocation::parse(arguments) {
        Ok(invocation) => invocation,
        Err(problem) => {
            complain!("{problem}\n{}", syntax::usage());
            return Ok(USAGE_ERROR.into());
        }
    };
    let mut shell = Shell {
        client: Client::from_config(config).await?,
        namenode: config.namenode_address()?,
        invocation,
        failed: false,
    };
    let result = match shell.invocation.verb {
        Verb::Cat => shell.cat().await,
        Verb::Get => shell.get().await,
        Verb::Ls => shell.ls().await,
        Verb::Mkdir => shell.mkdir().await,
        Verb::Mv => shell.mv().await,
        Verb::Put => shell.put().await,
        Verb::Rm => shell.rm().await,
    };
    match shell.note(result) {
        Err(error) if error.is::<Interrupted>() => Ok(INTERRUPTED.into()),
        result => result.map(|_| if shell.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
    }
}

/// Hadoop's form of an error about a path.
fn about(path: impl Display, reason: impl Display) -> anyhow::Error {
    anyhow!("`{path}': {reason}")
}

const NOT_FOUND: &str = "No such file or directory";
const EXISTS: &str = "File exists";
const IS_DIRECTORY: &str = "Is a directory";
const NOT_DIRECTORY: &str = "Is not a directory";

impl Location {
    /// An error of the file system about this path, in Hadoop's words where it has some.
    fn error(&self, error: verbline_client::Error) -> anyhow::Error {
        match error.kind() {
            ErrorKind::NotFound => about(self, NOT_FOUND),
            ErrorKind::AlreadyExists => about(self, EXISTS),
            ErrorKind::IsDirectory => about(self, IS_DIRECTORY),
            _ => about(self, error),
        }
    }
}

impl Shell<'_> {
    /// Reports a failure with one path, after which the others are still processed. Only a
    /// signal or a closed pipe ends the command.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is::<Interrupted>() || is_closed_pipe(&error) => Err(error),
            Err(error) => {
                complain!("{}: {error:#}", self.invocation.name);
                self.failed = true;
                Ok(None)
            }
        }
    }

    fn locate(&self, typed: &str) -> Result<Location> {
        Location::parse(typed, self.client.user(), &self.namenode)
    }

    /// `None` if there is no such path.
    async fn look_up(&self, location: &Location) -> Result<Option<FileStatus>> {
        match self.client.status(&location.path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            status => status.map(Some).map_err(|error| location.error(error)),
        }
    }

    async fn find(&self, typed: &str) -> Result<(Location, FileStatus)> {
        let location = self.locate(typed)?;
        let status = self.look_up(&location).await?.ok_or_else(|| about(&location, NOT_FOUND))?;
        Ok((location, status))
    }

    async fn entries(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        async { self.client.list(&directory.path)?.collect().await }
            .await
            .map_err(|error| directory.error(error))
    }

    /// The target of a copy or a move, and whether the sources go inside it.
    async fn destination(&self, typed: &str, sources: usize) -> Result<(Location, bool)> {
        let location = self.locate(typed)?;
        let is_directory = self.look_up(&location).await?.map(|status| status.is_directory);
        goes_inside(typed, is_directory, sources).map(|inside| (location, inside))
    }
}

/// Whether sources go inside a target; `is_directory` is `None` if that does not exist.
fn goes_inside(typed: &str, is_directory: Option<bool>, sources: usize) -> Result<bool> {
    match (is_directory, sources > 1 || typed.ends_with('/')) {
        (Some(true), _) => Ok(true),
        (Some(false), true) => Err(about(typed, NOT_DIRECTORY)),
        (None, true) => Err(about(typed, NOT_FOUND)),
        (_, false) => Ok(false),
    }
}
