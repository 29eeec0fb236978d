//! `dfs`: Hadoop's file system shell, with its output, error lines and exit codes.
//!
//! To add a command:
//! 1. Give it a [`Verb`] and a row of `COMMANDS` in `syntax.rs`. Its parsing, help and completion
//!    all come from that row. If it is in `UNSUPPORTED` there, take it out.
//! 2. Write it as a method of [`Shell`], in one of the commands' files below. `Shell::head` in
//!    `content.rs` is a small example.
//! 3. Call it from [`dispatch`].

// What the commands are built on.
mod context;
mod errors;
mod glob;
mod help;
mod invocation;
mod location;
mod mode;
mod paths;
mod syntax;

// The commands.
mod attributes;
mod content;
mod copy;
mod entries;
mod find;
mod list;
mod remove;
mod space;
mod status;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use verbline_conf::Config;

use self::context::Shell;
use self::errors::{Interrupted, UsageError};
use self::invocation::Invocation;
use self::syntax::Verb;
pub use self::syntax::command_names;
use crate::process::exit_code;

const USAGE_ERROR: u8 = 255;
const INTERRUPTED: u8 = 130;

pub async fn run(config: &Config, arguments: &[OsString]) -> Result<ExitCode> {
    let Some((command, rest)) = arguments.split_first() else {
        complain!("{}", help::usage(None));
        return Ok(USAGE_ERROR.into());
    };
    let command = &*command.to_string_lossy();
    match run_command(config, command, rest).await {
        Err(error) if error.is::<Interrupted>() => Ok(INTERRUPTED.into()),
        Err(error) if error.is::<UsageError>() => {
            complain!("{command}: {error}\n{}", help::usage(Some(command)));
            Ok(USAGE_ERROR.into())
        }
        outcome => outcome,
    }
}

async fn run_command(config: &Config, command: &str, arguments: &[OsString]) -> Result<ExitCode> {
    let shell = Shell::new(config, Invocation::parse(command, arguments)?);
    let outcome = dispatch(&shell).await;
    shell.progress.finish_and_clear();
    shell.or_report(outcome)?;
    Ok(exit_code(!shell.has_failed()))
}

async fn dispatch(shell: &Shell<'_>) -> Result<()> {
    match shell.invocation.verb {
        Verb::Append => shell.append().await,
        Verb::Cat => shell.cat().await,
        Verb::Checksum => shell.checksum().await,
        Verb::Chgrp | Verb::Chown => shell.chown().await,
        Verb::Chmod => shell.chmod().await,
        Verb::Concat => shell.concat().await,
        Verb::Count => shell.count().await,
        Verb::Cp => shell.cp().await,
        Verb::Df => shell.df().await,
        Verb::Du => shell.du().await,
        Verb::Expunge => shell.expunge().await,
        Verb::Find => shell.find().await,
        Verb::Getmerge => shell.getmerge().await,
        Verb::Get => shell.get().await,
        Verb::Head => shell.head().await,
        Verb::Help => help::print(shell.invocation.operands),
        Verb::Ls => shell.ls().await,
        Verb::Mkdir => shell.mkdir().await,
        Verb::Mv => shell.mv().await,
        Verb::Put | Verb::MoveFromLocal => shell.put().await,
        Verb::Rm => shell.rm().await,
        Verb::Rmdir => shell.rmdir().await,
        Verb::Setrep => shell.setrep().await,
        Verb::Stat => shell.stat().await,
        Verb::Tail => shell.tail().await,
        Verb::Test => shell.test().await,
        Verb::Text => shell.text().await,
        Verb::Touch | Verb::Touchz => shell.touch().await,
    }
}
