//! What a failed call says about whoever was called. Every choice to try again, to wait or to go
//! on without a peer starts from here.

use serde::{Deserialize, Serialize};
use verbline_rpc::{CallError, ErrorKind as Rpc};

use crate::{ErrorKind, FsError};

/// What a failure says about the peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// Nothing is wrong with it. It is busy, a write was ended from outside, or the caller itself
    /// was paused.
    Blameless,
    /// The connection has broken. A new one tells whether the peer is still there.
    Disconnected,
    /// It, or its disk, does not answer. It may come back.
    Silent,
    /// It has answered, and would say the same again.
    Refused,
}

impl Verdict {
    /// Whether the same call to the same peer may succeed later.
    pub fn is_transient(self) -> bool {
        self != Self::Refused
    }

    /// Whether other peers are now a better choice.
    pub fn is_peers_fault(self) -> bool {
        matches!(self, Self::Silent | Self::Refused)
    }
}

/// A failed call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// What it says about the peer.
    pub verdict: Verdict,
    /// The error for the user.
    pub cause: FsError,
}

impl Failure {
    /// The peer has not answered in time.
    pub fn silence(text: impl std::fmt::Display) -> Self {
        Self { verdict: Verdict::Silent, cause: ErrorKind::Unavailable.because(text) }
    }
}

/// For an error with which the peer has answered.
impl From<FsError> for Failure {
    fn from(cause: FsError) -> Self {
        let (verdict, kind) = match cause.kind() {
            ErrorKind::RetryLater => (Verdict::Blameless, ErrorKind::RetryLater),
            ErrorKind::WriteEnded | ErrorKind::NotLeader => {
                (Verdict::Blameless, ErrorKind::Unavailable)
            }
            ErrorKind::DiskHung => (Verdict::Silent, ErrorKind::Unavailable),
            other => (Verdict::Refused, other),
        };
        Self { verdict, cause: kind.because(cause) }
    }
}

/// Only a transient failure becomes [`ErrorKind::Unavailable`], so that users can tell by the kind
/// whether to try again.
impl From<verbline_rpc::Error> for Failure {
    fn from(error: verbline_rpc::Error) -> Self {
        let (verdict, kind) = match error.kind() {
            Rpc::Overloaded => (Verdict::Blameless, ErrorKind::RetryLater),
            Rpc::ConnectionLost | Rpc::PeerSilent | Rpc::PathFailed | Rpc::SealBroken => {
                (Verdict::Disconnected, ErrorKind::Unavailable)
            }
            Rpc::AuthenticationFailed => (Verdict::Refused, ErrorKind::PermissionDenied),
            Rpc::TooLarge | Rpc::InvalidSetting => (Verdict::Refused, ErrorKind::InvalidArgument),
            Rpc::UnknownMethod | Rpc::BadMessage | Rpc::HandlerPanicked | Rpc::VersionMismatch => {
                (Verdict::Refused, ErrorKind::Other)
            }
            _ => (Verdict::Silent, ErrorKind::Unavailable),
        };
        Self { verdict, cause: kind.because(error) }
    }
}

impl From<CallError<FsError>> for Failure {
    fn from(error: CallError<FsError>) -> Self {
        match error {
            CallError::Service(cause) => cause.into(),
            CallError::Rpc(error) => error.into(),
            other => ErrorKind::Other.because(other).into(),
        }
    }
}

impl From<verbline_rpc::Error> for FsError {
    fn from(error: verbline_rpc::Error) -> Self {
        Failure::from(error).cause
    }
}

impl From<CallError<Self>> for FsError {
    fn from(error: CallError<Self>) -> Self {
        Failure::from(error).cause
    }
}
