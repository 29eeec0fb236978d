//! What a disk's error means to a caller.

use verbline_disk::DiskError;
use verbline_protocol::{BlockId, ErrorKind, FsError, GenerationStamp};

fn is_io_error(error: &DiskError) -> bool {
    const EIO: i32 = 5;
    matches!(error, DiskError::Io { cause, .. } if cause.raw_os_error() == Some(EIO))
}

/// As opposed to a path that leads nowhere, or is closed to this user.
pub(super) fn is_failure_of_device(error: &DiskError) -> bool {
    is_io_error(error) || matches!(error, DiskError::Hung { .. })
}

pub(super) fn is_fault_of_disk(error: &DiskError) -> bool {
    !(error.is_out_of_space() || error.is_out_of_resources())
}

pub(super) fn disk_failure(error: DiskError) -> FsError {
    match error {
        DiskError::Damaged { .. } => ErrorKind::Corrupt,
        DiskError::Hung { .. } => ErrorKind::DiskHung,
        _ if error.is_out_of_space() => ErrorKind::NoSpace,
        _ if error.is_out_of_resources() => ErrorKind::RetryLater,
        _ => ErrorKind::Unavailable,
    }
    .because(error)
}

/// A replica whose file is gone or short, or that the disk cannot read, is as good as corrupt.
/// Running out of descriptors or memory is not.
pub(super) fn unreadable(error: DiskError) -> FsError {
    let is_lost = error.is_not_found() || is_io_error(&error);
    if is_lost { ErrorKind::Corrupt.because(error) } else { disk_failure(error) }
}

pub(super) fn no_replica(id: BlockId, stamp: GenerationStamp) -> FsError {
    ErrorKind::NotFound
        .because(format_args!("it has no replica of {id} with stamp {stamp} or later"))
}
