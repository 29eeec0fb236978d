//! Paths on this host: as they are typed, as errors name them, and those that are no plain files.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::shell::errors::{EXISTS, NOT_FOUND, about};

/// Names for the descriptors that the process has open.
const DESCRIPTORS: [&str; 5] =
    ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
pub(super) const NOT_REGULAR: &str =
    "it is a pipe, a socket or a device, which is used only if it is named";

pub(super) fn local_path(typed: &OsStr) -> PathBuf {
    let bytes = typed.as_bytes();
    let starts: [&[u8]; 3] = [b"file://localhost", b"file://", b"file:"];
    let in_url = starts.iter().find_map(|start| bytes.strip_prefix(*start));
    in_url.filter(|path| path.starts_with(b"/")).map_or(typed, OsStr::from_bytes).into()
}

pub(super) fn is_local_url(typed: &OsStr) -> bool {
    typed.as_bytes().starts_with(b"file:/")
}

pub(super) fn is_descriptor(path: &Path) -> bool {
    DESCRIPTORS.iter().any(|name| path.starts_with(name))
}

/// Whether it is a pipe, a socket or a device.
pub(super) fn is_special(metadata: &Metadata) -> bool {
    !metadata.is_file() && !metadata.is_dir()
}

pub(super) fn local_error(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => about(path.display(), NOT_FOUND),
        io::ErrorKind::AlreadyExists => about(path.display(), EXISTS),
        _ => about(path.display(), error),
    }
}

pub(super) fn url_of(path: &Path) -> String {
    format!("file:{}", std::path::absolute(path).unwrap_or_else(|_| path.into()).display())
}
