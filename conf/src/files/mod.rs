//! Reads a config folder.

mod host_list;
mod limits;
mod text;
mod toml;
mod workers;
mod xml;
mod xml_tree;

use std::path::{Path, PathBuf};

pub use self::host_list::HostList;
use crate::{Config, Error};

/// In the order in which they are read.
const NAMES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "verbline.toml"];

impl Config {
    /// Reads `core-site.xml`, `hdfs-site.xml` and `verbline.toml` from a folder, skipping those
    /// that it lacks; or reads one file, in either format.
    ///
    /// # Errors
    /// [`Error::File`], with the line, if one cannot be read or parsed. Values are checked later.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = std::path::absolute(path.as_ref())
            .map_err(|error| Error::in_file(path.as_ref(), None, error))?;
        let mut config = Self { path: Some(path.clone()), ..Self::default() };
        if !path.is_dir() {
            config.read_file(&path)?;
            return Ok(config);
        }
        let names = text::names_in(&path)?;
        for name in NAMES {
            let is_misnamed = |found: &&String| {
                found.eq_ignore_ascii_case(name) || found.strip_suffix(".txt") == Some(name)
            };
            if names.iter().any(|found| found == name) {
                config.read_file(&path.join(name))?;
            } else if let Some(misnamed) = names.iter().find(is_misnamed) {
                let misnamed = path.join(misnamed);
                config.add_note(format!("{} is not read; rename it to {name}", misnamed.display()));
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

    /// The same settings, with the files as they are now.
    ///
    /// # Errors
    /// As [`Self::load`].
    #[doc(hidden)]
    pub fn reloaded(&self) -> Result<Self, Error> {
        let mut config = self.path().map_or_else(|| Ok(Self::new()), Self::load)?;
        let overrides = self.values.iter().filter(|(_, value)| value.is_override());
        config.values.extend(overrides.map(|(key, value)| (key.clone(), value.clone())));
        Ok(config)
    }

    /// What [`Self::from_environment`] would load.
    #[doc(hidden)]
    pub fn path_in_environment() -> Option<PathBuf> {
        let mut named =
            ["VERBLINE_CONF_DIR", "HADOOP_CONF_DIR"].into_iter().filter_map(std::env::var_os);
        named.find(|path| !path.is_empty()).map(PathBuf::from)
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
