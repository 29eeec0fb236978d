//! One command line of the shell, parsed by the table in `syntax`.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, bail};

use super::errors::UsageError;
use super::syntax::{Verb, find, refusal};

/// An argument that is no path, such as a mode or a format.
pub(super) fn text_of(argument: &OsStr) -> Result<&str, UsageError> {
    argument.to_str().ok_or_else(|| UsageError(format!("{argument:?} is not UTF-8")))
}

pub(super) struct Invocation<'a> {
    pub verb: Verb,
    /// Without its dash.
    pub name: &'static str,
    /// Each with its value, which is empty if it takes none.
    options: Vec<(&'a str, &'a str)>,
    /// One that is not UTF-8 fails alone, where it is used.
    pub operands: &'a [OsString],
}

impl<'a> Invocation<'a> {
    pub fn parse(command: &str, mut rest: &'a [OsString]) -> Result<Self> {
        let syntax = find(command).ok_or_else(|| refusal(command, "Unknown command".into()))?;
        let mut options = Vec::new();
        while let [word, after @ ..] = rest
            && let Some(word) = word.to_str()
            && word.starts_with('-')
            && word != "-"
        {
            match syntax.takes_value(word) {
                Some(true) => {
                    let [value, after_value @ ..] = after else {
                        bail!(UsageError(format!("{word} needs a value")))
                    };
                    options.push((word, text_of(value)?));
                    rest = after_value;
                }
                Some(false) => {
                    options.push((word, ""));
                    rest = after;
                }
                None if word == "--" => {
                    rest = after;
                    break;
                }
                // A mode such as -w, a command's name, or an expression.
                None if matches!(syntax.verb, Verb::Chmod | Verb::Help | Verb::Find) => break,
                None => {
                    bail!(refusal(&format!("{command} {word}"), format!("Illegal option {word}")))
                }
            }
        }
        let fewest = syntax.fewest_operands();
        let count = rest.len();
        if count < fewest {
            bail!(UsageError(format!("Not enough arguments: expected {fewest} but got {count}")));
        } else if count > fewest && !syntax.repeats_operands() {
            bail!(UsageError(format!("Too many arguments: expected {fewest} but got {count}")));
        } else if rest.iter().any(|operand| operand.is_empty()) {
            bail!(UsageError("Can not create a Path from an empty string".into()));
        }
        Ok(Self { verb: syntax.verb, name: &syntax.name[1..], options, operands: rest })
    }

    pub fn value(&self, option: &str) -> Option<&'a str> {
        self.options.iter().rfind(|(given, _)| *given == option).map(|(_, value)| *value)
    }

    pub fn has(&self, option: &str) -> bool {
        self.value(option).is_some()
    }

    pub fn number(&self, option: &str) -> Result<Option<u32>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| UsageError(format!("{option} needs a number, not {text:?}")))
        };
        Ok(self.value(option).map(parse).transpose()?)
    }

    /// The sources and the target, which is `.` if there is only one operand.
    pub fn sources_and_target(&self) -> (&'a [OsString], &'a OsStr) {
        match self.operands {
            [sources @ .., target] if !sources.is_empty() => (sources, target),
            sources => (sources, OsStr::new(".")),
        }
    }
}
