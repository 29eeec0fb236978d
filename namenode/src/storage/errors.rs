//! What callers are told when the name folder cannot do as they ask.

use verbline_disk::DiskError;
use verbline_protocol::{ErrorKind, FsError};

pub(super) fn refusal(action: &str, error: &DiskError) -> FsError {
    let kind = if error.is_out_of_space() { ErrorKind::NoSpace } else { ErrorKind::Unavailable };
    kind.because(format_args!("the namenode cannot {action}: {error}"))
}

pub(crate) fn stopped() -> FsError {
    ErrorKind::RetryLater.because("the namenode is stopping")
}

pub(super) fn cannot_save(error: DiskError) -> FsError {
    refusal("save an image", &error)
}
