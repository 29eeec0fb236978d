//! A set of values as text, each with its source, read through typed keys.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::keys::{self, Key};
use crate::review::MAX_WARNINGS;
use crate::{Error, hadoop, host_name};

/// Settings by key. A key that is not set has its default.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// Those for another host keep their `@host`.
    pub(crate) values: BTreeMap<String, Value>,
    /// Those for this host keep theirs too, and do not hide the plain ones.
    pub(crate) given: BTreeMap<String, String>,
    /// What was passed over while the files were read.
    pub(crate) notes: Vec<String>,
    pub(crate) path: Option<PathBuf>,
}

/// Where a value comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Nothing sets it.
    Default,
    /// A file.
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// From 1.
        line: usize,
    },
    /// [`Config::set`], or `-D` on the command line.
    Program,
}

#[derive(Debug, Clone)]
pub(crate) struct Value {
    pub text: String,
    pub source: Source,
    pub is_final: bool,
    pub is_for_this_host: bool,
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => out.write_str("default"),
            Self::File { path, line } => write!(out, "{}:{line}", path.display()),
            Self::Program => out.write_str("-D"),
        }
    }
}

impl Source {
    /// What to put before a message about the value.
    pub(crate) fn prefix(&self) -> String {
        if matches!(self, Self::File { .. }) { format!("{self}: ") } else { String::new() }
    }
}

/// Two full names must be equal; otherwise the short ones count.
pub fn is_same_host(one: &str, other: &str) -> bool {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    one.eq_ignore_ascii_case(other)
        || one.eq_ignore_ascii_case(&short(other))
        || other.eq_ignore_ascii_case(&short(one))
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

    /// Sets `key`, or `key@host`, replacing any value from a file, even a final one. The value is
    /// checked when it is read.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.put(key, value.to_string(), Source::Program, false);
        self
    }

    pub(crate) fn put(&mut self, key: &str, text: String, source: Source, is_final: bool) {
        let (name, host) =
            key.split_once('@').map_or((key, None), |(name, host)| (name, Some(host.trim())));
        let (name, is_for_this_host) = (
            hadoop::current_name(name.trim()),
            host.is_some_and(|host| is_same_host(host, &host_name())),
        );
        let key = host
            .filter(|_| !is_for_this_host)
            .map_or_else(|| name.to_owned(), |host| format!("{name}@{host}"));
        let is_same_layer =
            |old: &Value| (old.source == Source::Program) == (source == Source::Program);
        if source == Source::Program && host.is_none() {
            self.given.retain(|given, _| given.split('@').next() != Some(name));
        }
        if source == Source::Program || self.values.get(&key).is_none_or(|old| !old.is_final) {
            self.given.insert(
                host.map_or_else(|| name.to_owned(), |host| format!("{name}@{host}")),
                text.clone(),
            );
        }
        match self.values.get(&key) {
            Some(old) if old.is_for_this_host && !is_for_this_host && is_same_layer(old) => {}
            Some(old) if old.is_final && source != Source::Program => {
                if old.text.trim() != text.trim() {
                    self.note(format!(
                        "{source}: {key} is ignored, because {} makes it final",
                        old.source
                    ));
                }
            }
            _ => drop(self.values.insert(key, Value { text, source, is_final, is_for_this_host })),
        }
    }

    /// One more than can be shown is kept, to tell that there are more.
    pub(crate) fn note(&mut self, note: String) {
        if self.notes.len() <= MAX_WARNINGS {
            self.notes.push(note);
        }
    }

    /// The value of `key`, with `${…}` variables expanded.
    ///
    /// # Errors
    /// [`Error::BadValue`], with the file and line, the key, the value and what was expected.
    pub fn get<T>(&self, key: &Key<T>) -> Result<T, Error> {
        let expanded = self.expand(self.raw(key.name()).map_or("", |(text, _)| text));
        let text = expanded.text.trim();
        expanded
            .problem
            .map_or_else(|| key.parse(text), Err)
            .map_err(|expected| self.bad_value(key.name(), expected))
    }

    /// The value of any key as it was written, expanded and trimmed, but not checked. A variable
    /// that has no value stays as it is.
    pub fn text(&self, key: &str) -> Option<String> {
        self.raw(hadoop::current_name(key))
            .map(|(text, _)| self.expand(text).text.trim().to_owned())
    }

    /// The interface whose address a datanode announces, and the key that names it.
    ///
    /// # Errors
    /// As [`Self::get`].
    #[doc(hidden)]
    pub fn datanode_interface(&self) -> Result<Option<(String, &'static str)>, Error> {
        let is_preferred_set = self.values.contains_key(keys::HOST_INTERFACE.name());
        let key = if is_preferred_set { &keys::HOST_INTERFACE } else { &keys::DATANODE_INTERFACE };
        Ok(self.get(key)?.map(|interface| (interface, key.name())))
    }

    /// The time between a datanode's scans, or `None` if it must never scan.
    ///
    /// # Errors
    /// As [`Self::get`].
    #[doc(hidden)]
    pub fn scan_period(&self) -> Result<Option<Duration>, Error> {
        Ok(Some(self.get(&keys::SCAN_PERIOD)?).filter(|period| *period != Duration::MAX))
    }

    /// Every value that was given, unexpanded and with any `@host`, to pass on to other hosts.
    #[doc(hidden)]
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().map(|(key, text)| (key.as_str(), text.trim()))
    }

    pub(crate) fn raw(&self, key: &str) -> Option<(&str, &Source)> {
        let set = self.values.get(key).map(|value| (value.text.as_str(), &value.source));
        set.or_else(|| self.implied_by_rdma_hadoop(key))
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

#[test]
fn hosts_match_on_the_short_or_the_full_name() {
    for (one, other, expected) in [
        ("n1", "N1.example", true),
        ("n1.example", "n1", true),
        ("n1.a", "n1.b", false),
        ("n1", "n10", false),
    ] {
        assert_eq!(is_same_host(one, other), expected, "{one} {other}");
    }
}
