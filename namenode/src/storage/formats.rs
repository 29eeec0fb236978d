//! The magic and the newest version of each kind of file. docs/formats.md has their layouts.

use verbline_disk::FileFormat;

pub(super) const JOURNAL: FileFormat = FileFormat { magic: *b"VRBLJRNL", version: 2 };
pub(super) const IMAGE: FileFormat = FileFormat { magic: *b"VRBLIMAG", version: 2 };
/// The bytes of a torn tail, behind a header that holds their offset.
pub(super) const TORN_TAIL: FileFormat = FileFormat { magic: *b"VRBLTORN", version: 1 };
