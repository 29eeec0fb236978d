//! The file system's errors: a stable code, and text for people.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// The result of a file system operation.
pub type FsResult<T> = Result<T, FsError>;

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $name:ident = $code:literal => $io:ident,)*) => {
        /// What went wrong.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(from = "u16", into = "u16")]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $name = $code,)*
        }

        impl From<u16> for ErrorKind {
            fn from(code: u16) -> Self {
                match code {
                    $($code => Self::$name,)*
                    _ => Self::Other,
                }
            }
        }

        impl From<ErrorKind> for io::ErrorKind {
            fn from(kind: ErrorKind) -> Self {
                match kind {
                    $(ErrorKind::$name => Self::$io,)*
                }
            }
        }
    };
}

error_kinds! {
    /// A failure with no kind of its own.
    Other = 0 => Other,
    /// There is no such file, directory or block.
    NotFound = 1 => NotFound,
    /// The name is taken.
    AlreadyExists = 2 => AlreadyExists,
    /// A file is needed, but the path is a directory.
    IsDirectory = 3 => IsADirectory,
    /// A directory is needed, but the path or one of its parents is a file.
    NotDirectory = 4 => NotADirectory,
    /// The directory has entries.
    NotEmpty = 5 => DirectoryNotEmpty,
    /// The operation is not allowed.
    PermissionDenied = 6 => PermissionDenied,
    /// The file is open for writing.
    AnotherWriter = 7 => ResourceBusy,
    /// The file that was being written has been deleted, or is no longer this writer's.
    LeaseLost = 8 => Other,
    /// The path is not valid.
    BadName = 9 => InvalidFilename,
    /// A directory cannot move into itself.
    OwnSubtree = 10 => InvalidInput,
    /// The namenode takes no changes for now.
    SafeMode = 11 => ReadOnlyFilesystem,
    /// A disk is full, or too few datanodes can take a block.
    NoSpace = 12 => StorageFull,
    /// Nothing is wrong, but the server is busy; the same call may succeed soon.
    RetryLater = 13 => ResourceBusy,
    /// An argument or a setting is out of range.
    InvalidArgument = 15 => InvalidInput,
    /// Bytes do not match their checksums.
    Corrupt = 16 => InvalidData,
    /// A server cannot be reached, or has failed.
    Unavailable = 17 => NotConnected,
    /// The datanode's folder belongs to another cluster.
    #[doc(hidden)]
    WrongCluster = 18 => Other,
    /// The namenode does not know this registration of the datanode.
    #[doc(hidden)]
    NotRegistered = 19 => Other,
    /// Another datanode, or one of another cluster, has the address that was called.
    #[doc(hidden)]
    WrongDatanode = 20 => Other,
    /// A block's write is over, through no fault of the datanode that says so.
    #[doc(hidden)]
    WriteEnded = 21 => Other,
    /// The datanode's disk does not answer.
    #[doc(hidden)]
    DiskHung = 22 => Other,
    /// The namenode that was called is not the active one, or cannot be sure that it is.
    #[doc(hidden)]
    NotLeader = 23 => Other,
}

impl From<ErrorKind> for u16 {
    fn from(kind: ErrorKind) -> Self {
        kind as u16
    }
}

impl ErrorKind {
    /// An error of this kind.
    #[doc(hidden)]
    pub fn because(self, text: impl Display) -> FsError {
        FsError { kind: self, text: text.to_string() }
    }
}

/// A failed file system operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{text}")]
pub struct FsError {
    kind: ErrorKind,
    text: String,
}

impl FsError {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, with `context` in front of its text.
    #[doc(hidden)]
    #[must_use]
    pub fn within(self, context: impl Display) -> Self {
        self.kind.because(format_args!("{context}: {self}"))
    }
}

impl From<FsError> for io::Error {
    fn from(error: FsError) -> Self {
        Self::new(error.kind.into(), error)
    }
}

impl AsRef<Self> for FsError {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Whether the metrics count the error as a failure. "Not found" and the like are ordinary answers.
pub(crate) fn is_failure(error: &impl AsRef<FsError>) -> bool {
    use ErrorKind::*;
    matches!(error.as_ref().kind, Other | NoSpace | Corrupt | Unavailable | WrongCluster | DiskHung)
}
