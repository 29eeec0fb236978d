//! The shell's errors, in Hadoop's words where it has some.

use std::fmt::{self, Display};

use anyhow::anyhow;

pub const NOT_FOUND: &str = "No such file or directory";
pub const EXISTS: &str = "File exists";
pub const IS_DIRECTORY: &str = "Is a directory";
pub const NOT_DIRECTORY: &str = "Is not a directory";
pub const NOT_UTF8: &str = "its name is not UTF-8, which names in the cluster must be";

/// A signal has ended a copy, which has cleaned up after itself.
#[derive(Debug)]
pub struct Interrupted;

/// The command line is wrong.
#[derive(Debug)]
pub struct UsageError(pub String);

impl Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl Display for UsageError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Hadoop's form of an error about a path.
pub fn about(path: impl Display, reason: impl Display) -> anyhow::Error {
    anyhow!("`{path}': {reason}")
}
