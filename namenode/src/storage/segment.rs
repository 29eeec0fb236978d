//! The journal's files, called segments, and their records. All functions block.
//!
//! A segment starts after a committed entry. It repeats the vote and all later entries, and
//! overrides what earlier segments say of them.

use prost::{Message, Oneof};
use verbline_disk::{DiskError, DiskFile, OpenFolder};
use verbline_protocol::ClusterId;

use super::batch::{self, BatchReader};
use super::folder::{FileKind, NameFolder};
use super::formats;
use crate::edit::StoredUuid;
use crate::log_entry::{Edits, EntryContent, EntryId, LogEntry, PlacedEdit, Vote};

/// Disk space is reserved up to a multiple of this, so that a restart asks for none that is new.
pub(super) const GROWTH: u64 = if cfg!(test) { 1400 } else { 1 << 20 };

/// Whose a journal is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct JournalOwner {
    pub cluster_id: ClusterId,
    pub member_id: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct SegmentHeader {
    #[prost(message, required, tag = 1)]
    pub cluster_id: StoredUuid,
    /// From version 2 on.
    #[prost(fixed64, optional, tag = 2)]
    pub member_id: Option<u64>,
    /// The term of the entry before the file's first.
    #[prost(uint64, tag = 3)]
    pub previous_term: u64,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Record {
    #[prost(message, tag = 1)]
    Entry(LogEntry),
    #[prost(message, tag = 2)]
    Vote(Vote),
    /// The entries after this one are void.
    #[prost(message, tag = 3)]
    Truncation(EntryId),
    /// The entries up to this index are committed.
    #[prost(uint64, tag = 4)]
    Commit(u64),
}

#[derive(Clone, PartialEq, Message)]
struct StoredRecord {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4")]
    record: Option<Record>,
}

impl Record {
    pub fn encode_to(self, records: &mut Vec<u8>) {
        records.extend(StoredRecord { record: Some(self) }.encode_length_delimited_to_vec());
    }

    /// Version 1 had one namenode, so each edit was committed once it was written.
    fn of_version_1(edit: &PlacedEdit) -> [Self; 2] {
        let id = EntryId { term: 0, index: edit.position().index };
        let entry = LogEntry { id, content: Some(EntryContent::Edits(Edits::of_one(edit))) };
        [Self::Entry(entry), Self::Commit(id.index)]
    }
}

/// One file of the journal. It stays readable when it is deleted.
#[derive(Clone)]
pub(super) struct Segment {
    pub file: DiskFile,
    pub first: u64,
    pub is_version_1: bool,
}

impl Segment {
    /// `reader` reads this file.
    pub fn next_batch(
        &self,
        reader: &mut BatchReader<'_>,
    ) -> Result<Option<Vec<Record>>, DiskError> {
        if self.is_version_1 {
            let edits = reader.next::<PlacedEdit>()?;
            return Ok(edits.map(|edits| edits.iter().flat_map(Record::of_version_1).collect()));
        }
        let Some(batch) = reader.next::<StoredRecord>()? else { return Ok(None) };
        let records: Option<Vec<_>> = batch.into_iter().map(|stored| stored.record).collect();
        records.ok_or_else(|| reader.damaged("a record is of an unknown kind")).map(Some)
    }
}

/// What a new file starts with.
pub(super) struct SegmentStart {
    pub after: EntryId,
    pub records: Vec<Record>,
}

impl SegmentStart {
    /// Of entries that follow `after`, and are all committed.
    pub fn committed(after: EntryId, contents: impl IntoIterator<Item = EntryContent>) -> Self {
        let entry = |(index, content)| {
            Record::Entry(LogEntry { id: EntryId { index, ..after }, content: Some(content) })
        };
        let mut records: Vec<_> = (after.index + 1..).zip(contents).map(entry).collect();
        records.push(Record::Commit(after.index + records.len() as u64));
        Self { after, records }
    }

    /// The header and the first batch, and where that starts.
    pub fn encode(self, owner: JournalOwner) -> (Vec<u8>, u64) {
        let mut bytes = formats::JOURNAL.encode(&SegmentHeader {
            cluster_id: owner.cluster_id.0.into(),
            member_id: Some(owner.member_id),
            previous_term: self.after.term,
        });
        let offset = bytes.len() as u64;
        let mut records = Vec::new();
        for record in self.records {
            record.encode_to(&mut records);
        }
        bytes.extend(batch::encode(offset, &records));
        (bytes, offset)
    }
}

/// Makes a file of the journal, all at once.
pub(super) fn create(
    folder: &NameFolder,
    owner: JournalOwner,
    opening: SegmentStart,
) -> Result<(), DiskError> {
    let name = folder.name(FileKind::Journal, opening.after.index + 1);
    let (bytes, _) = opening.encode(owner);
    folder.files.replace(&name, |file| file.write_at(0, &bytes))
}

/// The next file, with [`GROWTH`] reserved. Rolling to it cannot be undone, so it holds every
/// descriptor that this needs.
pub(super) struct StagedSegment {
    file: DiskFile,
    names: OpenFolder,
}

impl StagedSegment {
    pub fn new(folder: &NameFolder) -> Result<Self, DiskError> {
        let names = folder.files.open_to_sync("")?;
        let name = folder.name(FileKind::Journal, 0);
        Ok(Self { file: folder.files.stage(&name, |file| file.reserve(0..GROWTH))?, names })
    }

    /// Durably gives it its `opening`, and names it for its `first` entry.
    pub fn put_in_place(
        mut self,
        folder: &NameFolder,
        first: u64,
        opening: &[u8],
    ) -> Result<Segment, DiskError> {
        self.file.write_at(0, opening)?;
        self.file.sync()?;
        folder.files.rename_open(&mut self.file, &folder.name(FileKind::Journal, first))?;
        self.names.sync()?;
        Ok(Segment { file: self.file, first, is_version_1: false })
    }
}
