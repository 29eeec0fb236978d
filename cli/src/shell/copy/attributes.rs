//! What `-p` keeps of a file or a directory.

use std::time::SystemTime;

/// The modes of copies that get their real ones only when they are whole.
pub(super) const PRIVATE_FILE: u16 = 0o600;
pub(super) const PRIVATE_DIRECTORY: u16 = 0o700;

pub(super) struct Attributes {
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: u16,
    pub modified: SystemTime,
    pub accessed: SystemTime,
}

impl Attributes {
    /// A directory's `mode` without the rights that these deny to others; `None` if it has no
    /// such right.
    pub fn narrow(&self, mode: u16) -> Option<u16> {
        let denied = 0o777 & !(self.mode | PRIVATE_DIRECTORY);
        (mode & denied != 0).then_some(mode & !denied)
    }
}
