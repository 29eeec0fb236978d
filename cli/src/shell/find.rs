//! `-find`, with Hadoop's few expressions.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail};

use super::glob::NameGlob;
use super::location::Item;
use super::syntax::text_of;
use super::{Shell, Usage};
use crate::output::Stdout;

/// They are taken in turn, until a test fails.
enum Step {
    Name(NameGlob),
    /// With the pattern in lower case.
    NameInAnyCase(NameGlob),
    /// With what follows the path.
    Print(char),
}

fn parse(words: &[OsString]) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    let mut words = words.iter().map(|word| text_of(word));
    while let Some(word) = words.next().transpose()? {
        let mut pattern =
            || words.next().unwrap_or_else(|| Err(Usage(format!("{word} needs a pattern"))));
        match word {
            "-name" => steps.push(Step::Name(NameGlob::new(pattern()?)?)),
            "-iname" => steps.push(Step::NameInAnyCase(NameGlob::new(&pattern()?.to_lowercase())?)),
            "-print" => steps.push(Step::Print('\n')),
            "-print0" => steps.push(Step::Print('\0')),
            "-a" | "-and" => {}
            _ => bail!(Usage(format!("Unexpected argument: {word}"))),
        }
    }
    if !steps.iter().any(|step| matches!(step, Step::Print(_))) {
        steps.push(Step::Print('\n'));
    }
    Ok(steps)
}

impl Shell<'_> {
    pub(super) async fn find(&self) -> Result<()> {
        let operands = self.invocation.operands;
        let paths = operands.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let (paths, expression) = operands.split_at(paths.count());
        let steps = parse(expression)?;
        self.for_each(paths, true, async |Item { location, status }| {
            for step in &steps {
                match step {
                    Step::Name(glob) if !glob.matches(&status.name) => break,
                    Step::NameInAnyCase(glob) if !glob.matches(&status.name.to_lowercase()) => {
                        break;
                    }
                    Step::Print(end) => Stdout.write_all(format!("{location}{end}").as_bytes())?,
                    _ => {}
                }
            }
            Ok(())
        })
        .await
    }
}
