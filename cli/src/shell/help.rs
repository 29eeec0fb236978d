//! `-help`, and the usage that follows a mistake.

use std::ffi::OsString;

use anyhow::Result;

use super::errors::UsageError;
use super::syntax::{COMMANDS, find};

/// The usage of one command, or else of all.
pub(super) fn usage(name: Option<&str>) -> String {
    match name.and_then(find) {
        Some(syntax) => format!("Usage: verbline dfs {}", syntax.line()),
        None => {
            let lines: String =
                COMMANDS.iter().map(|syntax| format!("\n  {}", syntax.line())).collect();
            format!("Usage: verbline dfs [-D key=value]... COMMAND{lines}")
        }
    }
}

pub(super) fn print(names: &[OsString]) -> Result<()> {
    let named = names.iter().map(|name| {
        let name = name.to_string_lossy();
        find(&format!("-{}", name.trim_start_matches('-')))
            .ok_or_else(|| UsageError(format!("Unknown command {name}")))
    });
    let commands = if names.is_empty() {
        COMMANDS.iter().collect()
    } else {
        named.collect::<Result<Vec<_>, _>>()?
    };
    commands.iter().try_for_each(|syntax| say!("{}\n    {}", syntax.line(), syntax.summary))?;
    say!(
        "\nA PATH may have the globs * ? [a-z] {{a,b}}, and a relative one starts at /user/NAME."
    )?;
    Ok(())
}
