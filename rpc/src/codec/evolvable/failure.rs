//! The error type that the evolvable encoder and decoder give to serde.

use std::fmt::{self, Display};

/// Why a value cannot be written or read.
#[derive(Debug)]
pub(super) enum Failure {
    TooLarge,
    Other(Box<str>),
}

impl Failure {
    #[cold]
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string().into())
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => out.write_str("the message is over the limit"),
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl std::error::Error for Failure {}

impl serde::ser::Error for Failure {
    fn custom<T: Display>(cause: T) -> Self {
        Self::other(cause)
    }
}

impl serde::de::Error for Failure {
    fn custom<T: Display>(cause: T) -> Self {
        Self::other(cause)
    }
}
