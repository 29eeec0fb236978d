//! What can be wrong with a configuration.

use std::path::PathBuf;

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value is not of its key's type.
    #[error("{key} is {value:?}, but {expected}")]
    #[non_exhaustive]
    BadValue {
        /// The key.
        key: &'static str,
        /// Its value, with variables expanded.
        value: String,
        /// What it should have been.
        expected: String,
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
