//! The ways in which a connection ends, and the error that each gives to calls under way.

use crate::{Error, ErrorKind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    /// This end finished, or the peer closed after its goodbye.
    Orderly,
    /// The peer closed its socket without a goodbye.
    Vanished,
    Failed(Error),
}

impl Ending {
    /// What calls and streams that were still under way fail with.
    pub fn error(&self) -> Error {
        match self {
            Self::Orderly => {
                Error::new(ErrorKind::ConnectionLost, "the peer shut down before the call ended")
            }
            Self::Vanished => Error::new(
                ErrorKind::ConnectionLost,
                "the connection was closed without a goodbye: the peer's process has probably ended",
            ),
            Self::Failed(error) => error.clone(),
        }
    }
}

/// The error for a connection that the peer closed with `cause`.
pub(crate) fn aborted(cause: Error) -> Error {
    let kind = match cause.kind() {
        of_the_path @ (ErrorKind::PathFailed | ErrorKind::SealBroken) => of_the_path,
        _ => ErrorKind::ConnectionLost,
    };
    Error::new(kind, format_args!("the peer closed the connection; in its words: {cause}"))
}
