//! The `workers` file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::text;
use crate::{Config, Error};

/// Whether `word` is `host` or `user@host`, with nothing that a shell or ssh would interpret. One
/// colon would be a port; several are an IPv6 address.
fn is_host(word: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first| first != '-')
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:".contains(letter))
    };
    word.splitn(2, '@').all(is_name) && word.matches(':').count() != 1
}

/// The file of workers in `folder`. A file that was nearly given that name is an error.
fn find_file(folder: &Path) -> Result<Option<PathBuf>, Error> {
    let names = text::names_in(folder)?;
    for name in ["workers", "slaves"] {
        if names.iter().any(|found| found == name) {
            return Ok(Some(folder.join(name)));
        }
    }
    let near_names = ["workers", "workers.txt", "slaves", "slaves.txt"];
    let is_misnamed =
        |found: &&String| near_names.iter().any(|name| found.eq_ignore_ascii_case(name));
    match names.iter().find(is_misnamed) {
        Some(found) => {
            Err(Error::in_file(&folder.join(found), None, "is not read; rename it to workers"))
        }
        None => Ok(None),
    }
}

impl Config {
    /// The hosts in `workers`, or else `slaves`, beside the config files, each once and perhaps as
    /// `user@host`; and that file. `None` if there is neither.
    ///
    /// # Errors
    /// If the file cannot be read, names no host, or holds anything else.
    #[doc(hidden)]
    pub fn workers(&self) -> Result<Option<(PathBuf, Vec<String>)>, Error> {
        let Some(folder) = self.folder() else { return Ok(None) };
        let Some(path) = find_file(folder)? else { return Ok(None) };
        let mut seen = HashSet::new();
        let mut hosts = Vec::new();
        for (line, word) in text::words(&text::read(&path)?) {
            if !is_host(word) {
                let advice = "write one name or address on each line, with no port";
                return Err(Error::in_file(
                    &path,
                    line,
                    format_args!("{word:?} is not a host; {advice}"),
                ));
            }
            if seen.insert(word.to_ascii_lowercase()) {
                hosts.push(word.to_owned());
            }
        }
        if hosts.is_empty() {
            Err(Error::in_file(&path, None, "names no host"))
        } else {
            Ok(Some((path, hosts)))
        }
    }
}
