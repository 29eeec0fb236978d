//! A set of values as text, read through typed keys.

use std::collections::BTreeMap;

use crate::keys::{self, Key};
use crate::{Address, Error, host_name, login_name};

/// As in Hadoop; it also ends a variable that refers to itself.
const MAX_SUBSTITUTIONS: usize = 20;

/// Settings by key. A key that is not set has its default.
#[derive(Debug, Clone, Default)]
pub struct Config {
    values: BTreeMap<String, String>,
}

impl Config {
    /// A configuration with every key at its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key`, replacing an earlier value. The value is checked when it is read.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.values.insert(key.trim().to_owned(), value.to_string());
        self
    }

    /// The value of `key`, with `${…}` variables expanded.
    ///
    /// # Errors
    /// [`Error::BadValue`], with the key, the value and what was expected.
    pub fn get<T>(&self, key: &Key<T>) -> Result<T, Error> {
        let text = self.raw(key.name()).unwrap_or_default();
        let bad = |value: &str, expected| Error::BadValue {
            key: key.name(),
            value: value.to_owned(),
            expected,
        };
        let value = self.expand(text).map_err(|expected| bad(text, expected))?;
        key.parse(value.trim()).map_err(|expected| bad(value.trim(), expected))
    }

    /// Where clients and datanodes find the namenode.
    ///
    /// # Errors
    /// As [`Self::get`].
    pub fn namenode_address(&self) -> Result<Address, Error> {
        self.get(&keys::NAMENODE_ADDRESS)?.map_or_else(|| self.get(&keys::DEFAULT_FS), Ok)
    }

    /// A line for each key that is set but has no meaning here, with the nearest one that has.
    pub fn warnings(&self) -> Vec<String> {
        let is_variable =
            |key: &str| self.values.values().any(|value| value.contains(&format!("${{{key}}}")));
        let unknown =
            self.values.keys().filter(|key| keys::default_of(key).is_none() && !is_variable(key));
        let lines = unknown.map(|key| {
            let nearest = keys::names().map(|name| (strsim::levenshtein(key, name), name)).min();
            match nearest.filter(|(distance, _)| *distance <= key.len() / 3) {
                Some((_, name)) => format!("{key} is not a setting; did you mean {name}?"),
                None => format!("{key} is not a setting, and is ignored"),
            }
        });
        lines.collect()
    }

    fn raw(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).or_else(|| keys::default_of(key))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let built_in = || match name {
            "user.name" => Some(login_name()),
            "user.home" => std::env::home_dir()?.into_os_string().into_string().ok(),
            "host.name" => Some(host_name()),
            _ => std::env::var(name.strip_prefix("env.")?).ok(),
        };
        // A blank in a path would move it to the root.
        self.raw(name).map(String::from).or_else(built_in).filter(|value| !value.trim().is_empty())
    }

    fn expand(&self, text: &str) -> Result<String, String> {
        let mut text = text.to_owned();
        for _ in 0..=MAX_SUBSTITUTIONS {
            let Some((before, (name, after))) = text
                .split_once("${")
                .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
            else {
                return Ok(text);
            };
            let value = self
                .variable(name)
                .ok_or_else(|| format!("the variable ${{{name}}} has no value"))?;
            text = format!("{before}{value}{after}");
        }
        Err(format!("it needs over {MAX_SUBSTITUTIONS} substitutions of variables"))
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn folders_follow_the_state_folder_and_its_variables() {
        let mut config = Config::new();
        config.set("hadoop.tmp.dir", "${base}/${host.name}").set("base", "/srv");
        assert_eq!(
            config.get(&keys::NAME_FOLDER).unwrap(),
            PathBuf::from(format!("/srv/{}/dfs/name", host_name()))
        );
        assert_eq!(config.warnings(), [""; 0]);

        config.set("base", "${gone}");
        assert!(
            config
                .get(&keys::NAME_FOLDER)
                .unwrap_err()
                .to_string()
                .contains("${gone} has no value")
        );
        config.set("base", "${base}x");
        assert!(
            config.get(&keys::NAME_FOLDER).unwrap_err().to_string().contains("20 substitutions")
        );
    }

    #[test]
    fn a_blank_folder_is_an_error_rather_than_the_default() {
        for key in ["dfs.namenode.name.dir", "hadoop.tmp.dir"] {
            assert!(Config::new().set(key, " ").get(&keys::NAME_FOLDER).is_err());
        }
    }

    #[test]
    fn a_bad_value_names_key_value_and_expectation() {
        let error =
            Config::new().set("dfs.replication", " three ").get(&keys::REPLICATION).unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"dfs.replication is "three", but must be a whole number from 1 to 512"#
        );
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion() {
        let warnings = Config::new().set("ipc.rdma.devise", "x").set("colour", "red").warnings();
        assert_eq!(
            warnings,
            [
                "colour is not a setting, and is ignored",
                "ipc.rdma.devise is not a setting; did you mean ipc.rdma.device?"
            ]
        );
    }
}
