//! The errors that end an RDMA connection.

use std::fmt::Display;

use crate::verbs::FailedWork;
use crate::{Error, ErrorKind};

pub(super) fn device_failed(error: impl Display) -> Error {
    Error::new(ErrorKind::PathFailed, format_args!("the RDMA device stopped working: {error}"))
}

/// The one that names the cause. Flushes may be reported before the failure that caused them.
pub(super) fn worse_failure(earlier: Option<FailedWork>, later: FailedWork) -> FailedWork {
    earlier.filter(|earlier| !earlier.status.is_flush()).unwrap_or(later)
}

pub(super) fn path_failed(work: FailedWork) -> Error {
    Error::new(ErrorKind::PathFailed, format_args!("the RDMA path failed: {work}"))
}
