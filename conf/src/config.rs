//! A set of values as text, each with its source, read through typed keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::keys::{self, Key};
use crate::parse::Parsed;
use crate::value::{Value, Values};
use crate::variables::expand;
use crate::{Error, Source, host_name, is_same_host, old_keys, rdma_hadoop};

/// The most warnings about files and unknown keys that are shown.
pub(crate) const MAX_WARNINGS: usize = 100;

/// Settings by key. A key that is not set has its default.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// What is in effect on this host: its own `key@host` stands under the plain key.
    pub(crate) values: Values,
    /// What is passed on to other hosts: every `key@host` stands beside its plain key.
    pub(crate) given: BTreeMap<String, String>,
    /// Warnings of what was passed over while the files were read.
    pub(crate) notes: Vec<String>,
    pub(crate) path: Option<PathBuf>,
}

impl Config {
    /// A configuration with every key at its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder or file that [`Self::load`] read, as an absolute path.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The folder that [`Self::load`] read, or that its file is in.
    #[doc(hidden)]
    pub fn folder(&self) -> Option<&Path> {
        self.path().and_then(|path| if path.is_dir() { Some(path) } else { path.parent() })
    }

    /// Sets `key`, or `key@host`, replacing any value from a file, even a final one. The value is
    /// checked when it is read.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.put(key, Value::new(value.to_string(), Source::Program));
        self
    }

    /// Stores a value. A later one wins, with two exceptions: among files, or among overrides, a
    /// value for this host beats a plain one; and no file replaces a final value.
    pub(crate) fn put(&mut self, key: &str, mut value: Value) {
        let (name, host) = match key.split_once('@') {
            Some((name, host)) => (name, Some(host.trim())),
            None => (key, None),
        };
        let name = old_keys::current_name(name.trim());
        let full_key = host.map_or_else(|| name.to_owned(), |host| format!("{name}@{host}"));
        value.is_for_this_host = host.is_some_and(|host| is_same_host(host, &host_name()));
        let key = if value.is_for_this_host { name.to_owned() } else { full_key.clone() };

        if value.is_override() && host.is_none() {
            self.given.retain(|given, _| keys::without_host(given) != name);
        }
        let old = self.values.get(&key);
        let is_barred = old.is_some_and(|old| old.is_final) && !value.is_override();
        if !is_barred {
            self.given.insert(full_key, value.text.clone());
        }
        if let Some(old) = old {
            let is_same_layer = old.is_override() == value.is_override();
            if is_same_layer && old.is_for_this_host && !value.is_for_this_host {
                return;
            }
            if is_barred {
                if old.text.trim() != value.text.trim() {
                    self.add_note(format!(
                        "{}: {key} is ignored, because {} makes it final",
                        value.source, old.source
                    ));
                }
                return;
            }
        }
        self.values.insert(key, value);
    }

    /// One more than can be shown is kept, to tell that there are more.
    pub(crate) fn add_note(&mut self, note: String) {
        if self.notes.len() <= MAX_WARNINGS {
            self.notes.push(note);
        }
    }

    /// The value of `key`, with `${…}` variables expanded.
    ///
    /// # Errors
    /// [`Error::BadValue`], with the file and line, the key, the value and what was expected.
    pub fn get<T>(&self, key: &Key<T>) -> Result<T, Error> {
        self.parse_value(key.name(), |text| key.parse(text))
    }

    pub(crate) fn parse_value<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Result<T, Error> {
        let text = self.raw(key).map_or("", |(text, _)| text);
        let parsed = expand(&self.values, text).checked().and_then(|text| parse(&text));
        parsed.map_err(|expected| self.bad_value(key, expected))
    }

    /// The value of any key as it was written, expanded and trimmed, but not checked. A variable
    /// that has no value stays as it is.
    pub fn text(&self, key: &str) -> Option<String> {
        let (text, _) = self.raw(old_keys::current_name(key))?;
        Some(expand(&self.values, text).text)
    }

    /// Every value that was given, unexpanded and with any `@host`, to pass on to other hosts.
    #[doc(hidden)]
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().map(|(key, text)| (key.as_str(), text.trim()))
    }

    /// The unexpanded text of `key`: as it is set, or as RDMA-Hadoop's keys imply, or its default.
    pub(crate) fn raw(&self, key: &str) -> Option<(&str, &Source)> {
        let set = self.values.get(key).map(|value| (value.text.as_str(), &value.source));
        set.or_else(|| rdma_hadoop::implied(&self.values, key))
            .or_else(|| Some((keys::default_of(key)?, &Source::Default)))
    }

    pub(crate) fn bad_value(&self, key: &str, expected: impl ToString) -> Error {
        Error::BadValue {
            key: key.to_owned(),
            value: self.text(key).unwrap_or_default(),
            expected: expected.to_string(),
            origin: self.raw(key).map_or(Source::Default, |(_, source)| source.clone()),
        }
    }
}
