//! What can be wrong with a configuration.

use std::path::{Path, PathBuf};

use crate::Source;

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value is not of its key's type, or asks for something that is not supported.
    #[error("{}{key} is {value:?}, but {expected}", origin.prefix())]
    #[non_exhaustive]
    BadValue {
        /// The key.
        key: String,
        /// Its value, with variables expanded.
        value: String,
        /// What it should have been.
        expected: String,
        /// Where the value comes from.
        origin: Source,
    },
    /// A file cannot be read or parsed.
    #[error("{}{} {problem}", path.display(), line.map(|line| format!(":{line}:")).unwrap_or_default())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// From 1, if the problem has a place.
        line: Option<usize>,
        /// What is wrong.
        problem: String,
    },
    /// The secret's file cannot be read or made.
    #[error("the secret in {} (ipc.secret.file) {problem}", path.display())]
    #[non_exhaustive]
    Secret {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The RPC library refuses the settings.
    #[error(transparent)]
    Rpc(#[from] verbline_rpc::Error),
}

impl Error {
    pub(crate) fn in_file(
        path: &Path,
        line: impl Into<Option<usize>>,
        problem: impl ToString,
    ) -> Self {
        Self::File { path: path.to_owned(), line: line.into(), problem: problem.to_string() }
    }
}
