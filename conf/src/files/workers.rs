//! The `workers` file.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{problem, text};
use crate::{Config, Error};

/// Nothing that a shell or ssh could take for anything else.
fn is_host(word: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first| first != '-')
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:".contains(letter))
    };
    word.splitn(2, '@').all(is_name) && word.matches(':').count() != 1
}

impl Config {
    /// The hosts in `workers`, or else `slaves`, beside the config files, each once and perhaps as
    /// `user@host`; and that file. `None` if there is neither.
    ///
    /// # Errors
    /// If the file cannot be read, names no host, or holds anything else.
    #[doc(hidden)]
    pub fn workers(&self) -> Result<Option<(PathBuf, Vec<String>)>, Error> {
        let Some(folder) = self.folder() else {
            return Ok(None);
        };
        let names = text::names_in(folder)?;
        let Some(name) =
            ["workers", "slaves"].into_iter().find(|name| names.iter().any(|found| found == name))
        else {
            let misnamed = names.iter().find(|found| {
                ["workers", "workers.txt", "slaves", "slaves.txt"]
                    .iter()
                    .any(|name| found.eq_ignore_ascii_case(name))
            });
            return misnamed.map_or(Ok(None), |found| {
                Err(problem(&folder.join(found), None, "is not read; rename it to workers"))
            });
        };
        let (path, mut seen, mut hosts) = (folder.join(name), HashSet::new(), Vec::new());
        for (line, content) in (1..).zip(text::read(&path)?.lines()) {
            for word in content.split('#').next().unwrap_or_default().split_whitespace() {
                if !is_host(word) {
                    return Err(problem(
                        &path,
                        line,
                        format_args!(
                            "{word:?} is not a host; write one name or address on each line, with no port"
                        ),
                    ));
                }
                hosts.extend(seen.insert(word.to_ascii_lowercase()).then(|| word.to_owned()));
            }
        }
        if hosts.is_empty() {
            Err(problem(&path, None, "names no host"))
        } else {
            Ok(Some((path, hosts)))
        }
    }
}
