//! What is known in memory of the journal's entries: the newest ones whole, and where in the files
//! to find the others. Only an entry that is committed and synced leaves memory.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use prost::Message;
use verbline_disk::DiskError;

use super::batch::BatchReader;
use super::segment::{Record, Segment, SegmentStart};
use crate::log_entry::{EntryId, LogEntry, Vote};

/// The bytes of entries that stay in memory for members that lag a little.
const TAIL_SIZE: usize = if cfg!(test) { 300 } else { 2 << 20 };
/// The bytes of the journal for which one offset is kept in memory.
const RUN_SIZE: u64 = if cfg!(test) { 400 } else { 256 << 10 };

#[derive(Default)]
pub(super) struct Log {
    pub vote: Option<Vote>,
    /// The entries up to this one are only in an image.
    pub purged: EntryId,
    pub committed: EntryId,
    synced: u64,
    pub last: EntryId,
    tail: VecDeque<LogEntry>,
    tail_size: usize,
    /// In order. Each holds the entries up to the next one's first.
    runs: VecDeque<BatchRun>,
    /// The last entry of the last run, which may be void by now.
    last_noted: u64,
}

/// Batches of one file whose entries follow each other.
#[derive(Clone)]
pub(super) struct BatchRun {
    segment: Segment,
    offset: u64,
    first: u64,
}

pub(super) enum EntrySource {
    InMemory(Vec<LogEntry>),
    OnDisk(BatchRun, Range<u64>),
}

fn memory_size(entry: &LogEntry) -> usize {
    size_of::<LogEntry>() + entry.encoded_len()
}

impl Log {
    pub fn append(&mut self, entry: LogEntry) {
        self.last = entry.id;
        self.tail_size += memory_size(&entry);
        self.tail.push_back(entry);
    }

    pub fn truncate_after(&mut self, last: EntryId) {
        while let Some(void) = self.tail.back().filter(|entry| entry.id.index > last.index) {
            self.tail_size -= memory_size(void);
            self.tail.pop_back();
        }
        if last.index < self.last.index {
            self.last = last;
        }
        self.synced = self.synced.min(last.index);
    }

    /// Notes that the entries up to `index` are committed, as far as it has them.
    pub fn commit(&mut self, index: u64) {
        let last = self.in_memory(self.committed.index + 1..index + 1).next_back();
        self.committed = last.map_or(self.committed, |entry| entry.id);
        self.shorten_tail();
    }

    /// Notes a synced batch. No entry in it may override another in it.
    pub fn note_batch(&mut self, segment: &Segment, offset: u64, entries: RangeInclusive<u64>) {
        let (first, last) = entries.into_inner();
        while self.runs.back().is_some_and(|run| run.first >= first) {
            self.runs.pop_back();
        }
        let goes_on = self.runs.back().is_some_and(|run| {
            run.segment.first == segment.first
                && (run.offset..run.offset + RUN_SIZE).contains(&offset)
        });
        if !goes_on || first <= self.last_noted {
            self.runs.push_back(BatchRun { segment: segment.clone(), offset, first });
        }
        self.last_noted = last;
        self.synced = last;
        self.shorten_tail();
    }

    fn shorten_tail(&mut self) {
        let settled = self.committed.index.min(self.synced);
        while self.tail_size > TAIL_SIZE && self.drop_oldest_up_to(settled) {}
    }

    fn drop_oldest_up_to(&mut self, index: u64) -> bool {
        let Some(oldest) = self.tail.front().filter(|entry| entry.id.index <= index) else {
            return false;
        };
        self.tail_size -= memory_size(oldest);
        self.tail.pop_front();
        debug_assert_eq!(
            self.tail.is_empty(),
            self.tail_size == 0,
            "the tail's size is miscounted"
        );
        true
    }

    /// Forgets the entries up to `last`. Returns runs whose files must not be closed under a lock.
    #[must_use]
    pub fn purge(&mut self, last: EntryId) -> Vec<BatchRun> {
        if last.index <= self.purged.index {
            return Vec::new();
        }
        self.purged = last;
        self.committed = self.committed.max(last);
        if self.last.index <= last.index {
            self.last = last;
        }
        while self.drop_oldest_up_to(last.index) {}
        let begun = self.runs.partition_point(|run| run.first <= last.index + 1);
        self.runs.drain(..begun.saturating_sub(1)).collect()
    }

    /// Goes on from another member's image. Later entries stay only if they follow from it.
    pub fn skip_to(&mut self, image: EntryId) {
        if self.in_memory(image.index..image.index + 1).any(|entry| entry.id == image) {
            self.commit(image.index);
        } else if self.committed.index < image.index {
            self.truncate_after(self.committed);
            self.tail.clear();
            self.tail_size = 0;
            self.purged = image;
            self.committed = image;
            self.last = image;
        }
    }

    /// For a file that starts after the last committed entry.
    pub fn opening(&self) -> SegmentStart {
        let entries = self.in_memory(self.committed.index + 1..u64::MAX).cloned();
        let records = self.vote.map(Record::Vote).into_iter().chain(entries.map(Record::Entry));
        SegmentStart { after: self.committed, records: records.collect() }
    }

    pub fn in_memory(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = &LogEntry> {
        let position = |index| self.tail.partition_point(|entry| entry.id.index < index);
        self.tail.range(position(range.start)..position(range.end.max(range.start)))
    }

    /// The first entries that it has of `range`, until they make up `size` bytes.
    pub fn find(&self, range: Range<u64>, size: usize) -> EntrySource {
        let start = range.start.max(self.purged.index + 1);
        let oldest = self.tail.front().map_or(self.last.index + 1, |entry| entry.id.index);
        let begun = self.runs.partition_point(|run| run.first <= start);
        if let Some(run) = begun.checked_sub(1).filter(|_| start < oldest.min(range.end)) {
            let next_run = self.runs.get(begun).map_or(u64::MAX, |next| next.first);
            let end = range.end.min(oldest).min(next_run);
            return EntrySource::OnDisk(self.runs[run].clone(), start..end);
        }
        EntrySource::InMemory(up_to_size(self.in_memory(start..range.end).cloned(), size))
    }
}

/// The first entries, until they make up `size` bytes.
pub(super) fn up_to_size(
    entries: impl IntoIterator<Item = LogEntry>,
    size: usize,
) -> Vec<LogEntry> {
    let mut taken = 0;
    let has_room = |entry: &LogEntry| {
        let had_room = taken < size;
        taken += memory_size(entry);
        had_room
    };
    entries.into_iter().take_while(has_room).collect()
}

impl BatchRun {
    /// This blocks.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<LogEntry>, DiskError> {
        let mut reader = BatchReader::at(&self.segment.file, self.offset);
        let mut entries = Vec::new();
        while (entries.len() as u64) < range.end - range.start {
            let batch = self.segment.next_batch(&mut reader)?;
            let batch = batch.ok_or_else(|| reader.damaged("a batch fails its checksum"))?;
            entries.extend(batch.into_iter().filter_map(|record| match record {
                Record::Entry(entry) if range.contains(&entry.id.index) => Some(entry),
                _ => None,
            }));
        }
        Ok(entries)
    }
}
