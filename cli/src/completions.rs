//! `completions`: a script for a shell, which also knows the commands that clap does not parse.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Command, CommandFactory};

use crate::arguments::Arguments;
use crate::{dfsadmin, getconf, haadmin, shell};

fn with_words(command: Command, words: impl IntoIterator<Item = &'static str>) -> Command {
    command.mut_arg("arguments", |argument| argument.value_parser(PossibleValuesParser::new(words)))
}

pub fn print(for_shell: clap_complete::Shell) -> Result<()> {
    let mut command = Arguments::command()
        .mut_subcommand("dfs", |command| with_words(command, shell::command_names()))
        .mut_subcommand("dfsadmin", |command| with_words(command, dfsadmin::command_names()))
        .mut_subcommand("haadmin", |command| with_words(command, haadmin::COMMAND_NAMES))
        .mut_subcommand("getconf", |command| with_words(command, getconf::COMMAND_NAMES));
    let mut script = Vec::new();
    clap_complete::generate(for_shell, &mut command, "verbline", &mut script);
    say!("{}", String::from_utf8_lossy(&script))?;
    Ok(())
}
