//! Absolute paths.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, FsError, FsResult};

/// The most bytes in the name of a file or directory.
pub const LONGEST_NAME: usize = 255;
/// In bytes, as in HDFS.
const MAX_PATH: usize = 8000;

/// Ends the name that a file has until it is whole, as in Hadoop's shell.
pub const UNFINISHED_SUFFIX: &str = "._COPYING_";

/// An absolute path in its one normal form. Decoding one checks it, so no server sees a bad one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FsPath(String);

/// Checks that `name` can be one entry of a directory, here or on a local disk.
///
/// # Errors
/// [`ErrorKind::BadName`].
pub fn check_name(name: &str) -> FsResult<()> {
    let problem = match name {
        "" | "." | ".." => "is reserved",
        _ if name.contains(['/', '\0']) => "has a slash or a NUL in it",
        _ if name.len() > LONGEST_NAME => "is longer than 255 bytes",
        _ => return Ok(()),
    };
    Err(ErrorKind::BadName.because(format_args!("the name {name:?} {problem}")))
}

impl FsPath {
    /// Parses an absolute path, resolving `.`, `..` and doubled slashes.
    ///
    /// # Errors
    /// [`ErrorKind::BadName`].
    pub fn new(text: &str) -> FsResult<Self> {
        if text.len() > MAX_PATH {
            return Err(ErrorKind::BadName.because(format_args!(
                "a path of {} bytes is longer than {MAX_PATH}",
                text.len()
            )));
        }
        if !text.starts_with('/') {
            return Err(ErrorKind::BadName
                .because(format_args!("the path {text:?} does not start with a slash")));
        }
        let mut normal = String::with_capacity(text.len());
        for name in text.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                normal.truncate(normal.rfind('/').unwrap_or(0));
            } else {
                check_name(name)?;
                normal.extend(["/", name]);
            }
        }
        Ok(Self(if normal.is_empty() { "/".into() } else { normal }))
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The names from the root down; none for the root.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// Whether this path lies somewhere below `directory`.
    pub fn is_below(&self, directory: &Self) -> bool {
        let mut own = self.names();
        directory.names().all(|name| own.next() == Some(name)) && own.next().is_some()
    }
}

impl TryFrom<String> for FsPath {
    type Error = FsError;

    fn try_from(text: String) -> FsResult<Self> {
        Self::new(&text)
    }
}

impl fmt::Display for FsPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_normalised_or_refused() {
        for (text, normal) in [
            ("/", "/"),
            ("//a/./b/", "/a/b"),
            ("/a/../../b", "/b"),
            ("/a/..", "/"),
            ("/a b/é:%", "/a b/é:%"),
        ] {
            assert_eq!(FsPath::new(text).unwrap().as_str(), normal);
        }
        for text in ["", "a", "/a\0", &format!("/{}", "x".repeat(256)), &"/x".repeat(4001)] {
            assert_eq!(FsPath::new(text).unwrap_err().kind(), ErrorKind::BadName);
        }
    }

    #[test]
    fn a_longer_name_is_not_below_its_prefix() {
        let below =
            |path, directory| FsPath::new(path).unwrap().is_below(&FsPath::new(directory).unwrap());
        assert_eq!(
            [below("/a/b", "/a"), below("/a", "/"), below("/ab", "/a"), below("/a", "/a")],
            [true, true, false, false]
        );
    }
}
