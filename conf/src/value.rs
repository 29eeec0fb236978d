//! A setting's value as it was written, and where it comes from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// By key. A key for another host keeps its `@host`.
pub(crate) type Values = BTreeMap<String, Value>;

#[derive(Debug, Clone)]
pub(crate) struct Value {
    /// Neither expanded nor trimmed.
    pub text: String,
    pub source: Source,
    /// Hadoop's `<final>`: no later file may replace it.
    pub is_final: bool,
    /// Whether it was given as `key@host`, with this host's name.
    pub is_for_this_host: bool,
}

impl Value {
    pub fn new(text: String, source: Source) -> Self {
        Self { text, source, is_final: false, is_for_this_host: false }
    }

    /// Whether it comes from [`Source::Program`], which beats every file.
    pub fn is_override(&self) -> bool {
        self.source == Source::Program
    }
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
    /// [`Config::set`](crate::Config::set), or `-D` on the command line.
    Program,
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
    pub(crate) fn file(path: &Path, line: usize) -> Self {
        Self::File { path: path.to_owned(), line }
    }

    /// What to put before a message about the value.
    pub(crate) fn prefix(&self) -> String {
        if matches!(self, Self::File { .. }) { format!("{self}: ") } else { String::new() }
    }
}
