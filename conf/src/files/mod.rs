//! Reads a config folder.

mod host_list;
mod text;
mod toml;
mod workers;
mod xml;

use std::path::{Path, PathBuf};

pub use self::host_list::HostList;
use crate::{Config, Error, Source};

/// In the order in which they are read.
const NAMES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "verbline.toml"];
/// In one file, with all that it includes. Hadoop has some two thousand keys.
const MAX_SETTINGS: usize = 10_000;
/// In bytes, with any `@host`.
const MAX_KEY_LENGTH: usize = 512;

/// Refuses a file's `count`th key if it passes a limit.
fn check_limits(key: &str, count: usize) -> Result<(), String> {
    if key.len() > MAX_KEY_LENGTH {
        Err(format!("a key is longer than {MAX_KEY_LENGTH} bytes"))
    } else if count > MAX_SETTINGS {
        Err(format!("there are more than {MAX_SETTINGS} settings"))
    } else {
        Ok(())
    }
}

fn problem(path: &Path, line: impl Into<Option<usize>>, problem: impl ToString) -> Error {
    Error::File { path: path.to_owned(), line: line.into(), problem: problem.to_string() }
}

fn source(path: &Path, line: usize) -> Source {
    Source::File { path: path.to_owned(), line }
}

impl Config {
    /// Reads `core-site.xml`, `hdfs-site.xml` and `verbline.toml` from a folder, skipping those
    /// that it lacks; or reads one file, in either format.
    ///
    /// # Errors
    /// [`Error::File`], with the line, if one cannot be read or parsed. Values are checked later.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = std::path::absolute(path.as_ref())
            .map_err(|error| problem(path.as_ref(), None, error))?;
        let mut config = Self { path: Some(path.clone()), ..Self::default() };
        if !path.is_dir() {
            return config.read_file(&path).map(|()| config);
        }
        let names = text::names_in(&path)?;
        for name in NAMES {
            match names.iter().find(|found| *found == name).or_else(|| {
                names.iter().find(|found| {
                    found.eq_ignore_ascii_case(name) || found.strip_suffix(".txt") == Some(name)
                })
            }) {
                Some(found) if found == name => config.read_file(&path.join(name))?,
                Some(found) => config.note(format!(
                    "{} is not read; rename it to {name}",
                    path.join(found).display()
                )),
                None => {}
            }
        }
        Ok(config)
    }

    /// Loads what `VERBLINE_CONF_DIR` names, or else `HADOOP_CONF_DIR`. With neither, every key
    /// has its default.
    ///
    /// # Errors
    /// As [`Self::load`].
    pub fn from_environment() -> Result<Self, Error> {
        Self::path_in_environment().map_or_else(|| Ok(Self::new()), Self::load)
    }

    /// What [`Self::from_environment`] would load.
    #[doc(hidden)]
    pub fn path_in_environment() -> Option<PathBuf> {
        let mut named =
            ["VERBLINE_CONF_DIR", "HADOOP_CONF_DIR"].into_iter().filter_map(std::env::var_os);
        named.find(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// The folder that [`Self::load`] read, or that its file is in.
    #[doc(hidden)]
    pub fn folder(&self) -> Option<&Path> {
        self.path().and_then(|path| if path.is_dir() { Some(path) } else { path.parent() })
    }

    fn read_file(&mut self, path: &Path) -> Result<(), Error> {
        let text = text::read(path)?;
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("xml") => xml::read(self, path, &text),
            ending if ending != Some("toml") && text.trim_start().starts_with('<') => {
                xml::read(self, path, &text)
            }
            _ => toml::read(self, path, &text),
        }
    }
}
