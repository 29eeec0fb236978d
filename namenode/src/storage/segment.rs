//! Makes the files of the journal. All functions block.

use verbline_disk::{DiskError, DiskFile, FileFormat, OpenFolder};
use verbline_protocol::{ClusterId, Position};

use super::folder::{Kind, NameFolder};
use super::{batch, journal};
use crate::edit::Edit;

pub(super) const FORMAT: FileFormat = FileFormat { magic: *b"VRBLJRNL", version: 2 };
/// Disk space is reserved up to a multiple of this, so that a restart asks for none that is new.
pub(super) const GROWTH: u64 = if cfg!(test) { 1400 } else { 1 << 20 };

/// Makes a journal that holds `first`, all at once.
pub(super) fn create(
    folder: &NameFolder,
    cluster_id: ClusterId,
    first: &Edit,
) -> Result<(), DiskError> {
    let mut bytes = batch::file_header(FORMAT, cluster_id);
    let record = journal::encode(Position { term: 0, index: 1 }, first);
    bytes.extend(batch::encode(bytes.len() as u64, 0, &record));
    bytes.extend(batch::encode(bytes.len() as u64, 1, &[]));
    folder.files.replace(&folder.name(Kind::Journal, 1), |file| file.write_at(0, &bytes))
}

/// Makes a journal that follows the image of edit `last`, and holds nothing yet.
pub(super) fn create_empty(
    folder: &NameFolder,
    cluster_id: ClusterId,
    last: u64,
) -> Result<(), DiskError> {
    let header = batch::file_header(FORMAT, cluster_id);
    folder.files.replace(&folder.name(Kind::Journal, last + 1), |file| file.write_at(0, &header))
}

/// The file that takes the next edits.
pub(super) struct Segment {
    pub file: DiskFile,
    /// Where the next batch goes.
    pub end: u64,
}

/// The next segment, with [`GROWTH`] reserved. Turning to it cannot be undone, so it holds every
/// descriptor that this needs.
pub(super) struct StagedSegment {
    pub segment: Segment,
    names: OpenFolder,
}

impl StagedSegment {
    pub fn new(folder: &NameFolder, cluster_id: ClusterId) -> Result<Self, DiskError> {
        let names = folder.files.open_to_sync("")?;
        let header = batch::file_header(FORMAT, cluster_id);
        let file = folder.files.stage(&folder.name(Kind::Journal, 0), |file| {
            file.reserve(0..GROWTH)?;
            file.write_at(0, &header)
        })?;
        Ok(Self { segment: Segment { file, end: header.len() as u64 }, names })
    }

    /// Durably names it for its `first` edit.
    pub fn put_in_place(self, folder: &NameFolder, first: u64) -> Result<DiskFile, DiskError> {
        let mut file = self.segment.file;
        folder.files.rename_open(&mut file, &folder.name(Kind::Journal, first))?;
        self.names.sync()?;
        Ok(file)
    }
}
