//! `-find`, with Hadoop's few expressions.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail};

use super::context::Shell;
use super::errors::UsageError;
use super::glob::NameGlob;
use super::invocation::text_of;
use super::location::Item;
use super::paths::Depth;
use crate::output::Stdout;

/// A test or an action of the expression, as POSIX calls it. They run in turn until a test fails.
enum Primary {
    Name(NameGlob),
    /// With the pattern in lower case.
    NameInAnyCase(NameGlob),
    /// With what follows the path.
    Print(char),
}

fn parse(words: &[OsString]) -> Result<Vec<Primary>> {
    let mut primaries = Vec::new();
    let mut words = words.iter().map(|word| text_of(word));
    while let Some(word) = words.next().transpose()? {
        let mut pattern =
            || words.next().unwrap_or_else(|| Err(UsageError(format!("{word} needs a pattern"))));
        match word {
            "-name" => primaries.push(Primary::Name(NameGlob::new(pattern()?)?)),
            "-iname" => {
                primaries.push(Primary::NameInAnyCase(NameGlob::new(&pattern()?.to_lowercase())?))
            }
            "-print" => primaries.push(Primary::Print('\n')),
            "-print0" => primaries.push(Primary::Print('\0')),
            "-a" | "-and" => {}
            _ => bail!(UsageError(format!("Unexpected argument: {word}"))),
        }
    }
    if !primaries.iter().any(|primary| matches!(primary, Primary::Print(_))) {
        primaries.push(Primary::Print('\n'));
    }
    Ok(primaries)
}

impl Shell<'_> {
    pub(super) async fn find(&self) -> Result<()> {
        let operands = self.invocation.operands;
        let paths = operands.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let (paths, expression) = operands.split_at(paths.count());
        let primaries = parse(expression)?;
        self.walk(paths, Depth::Tree, async |Item { location, status }| {
            for primary in &primaries {
                match primary {
                    Primary::Name(glob) if !glob.matches(&status.name) => break,
                    Primary::NameInAnyCase(glob) if !glob.matches(&status.name.to_lowercase()) => {
                        break;
                    }
                    Primary::Print(end) => {
                        Stdout.write_all(format!("{location}{end}").as_bytes())?
                    }
                    _ => {}
                }
            }
            Ok(())
        })
        .await
    }
}
