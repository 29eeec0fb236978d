//! Verbline's errors as Python's own, with the diagnosis as their text.

use std::io;

use pyo3::PyErr;
use pyo3::exceptions::{PyOSError, PyValueError};
use verbline_client::{Error, ErrorKind};

pub fn to_python(error: Error) -> PyErr {
    let number = match error.kind() {
        ErrorKind::InvalidArgument | ErrorKind::BadName => {
            return PyValueError::new_err(error.to_string());
        }
        ErrorKind::NotFound => libc::ENOENT,
        ErrorKind::AlreadyExists => libc::EEXIST,
        ErrorKind::IsDirectory => libc::EISDIR,
        ErrorKind::NotDirectory => libc::ENOTDIR,
        ErrorKind::NotEmpty => libc::ENOTEMPTY,
        ErrorKind::PermissionDenied => libc::EACCES,
        ErrorKind::AnotherWriter => libc::EBUSY,
        ErrorKind::LeaseLost => libc::ESTALE,
        ErrorKind::OwnSubtree => libc::EINVAL,
        ErrorKind::SafeMode => libc::EROFS,
        ErrorKind::NoSpace => libc::ENOSPC,
        // The client has tried these again until its time was up.
        ErrorKind::Unavailable | ErrorKind::RetryLater => libc::ETIMEDOUT,
        _ => libc::EIO,
    };
    // Python picks the subclass by the number.
    PyOSError::new_err((number, error.to_string()))
}

/// Recovers Verbline's error from the one that a reader's or a writer's I/O trait has returned.
pub fn from_io(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|other| ErrorKind::Other.because(other))
}

pub fn bad_setting(problem: impl std::fmt::Display) -> Error {
    ErrorKind::InvalidArgument.because(problem)
}
