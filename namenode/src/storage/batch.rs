//! The checksummed batches that journals and images are made of. docs/formats.md has the layout.

use std::io::{BufReader, Read};

use prost::Message;
use verbline_disk::{DiskError, DiskFile, During, FileCursor, FileFormat};

use crate::log_entry::decode_all;

const MAGIC: [u8; 4] = *b"BTCH";
/// Version 1 has the index of the last synced edit here.
const UNUSED: [u8; 8] = [0; 8];
pub(super) const HEADER_SIZE: usize = 24;
/// The most bytes of records in one batch.
pub(super) const MAX_LENGTH: usize = 16 << 20;

/// Reads a file's batches, up to the first that is not sound.
pub(super) struct BatchReader<'file> {
    file: &'file DiskFile,
    input: BufReader<FileCursor<'file>>,
    /// Where the batch that was read last starts; after the last, where that ends.
    pub offset: u64,
    next: u64,
}

impl<'file> BatchReader<'file> {
    /// Also returns the file's header.
    pub fn new<H: Message + Default>(
        file: &'file DiskFile,
        format: FileFormat,
    ) -> Result<(Self, H), DiskError> {
        let (header, end) = format.decode(&mut file.cursor(0), file.path())?;
        Ok((Self::at(file, end), header))
    }

    /// A batch starts at `offset`.
    pub fn at(file: &'file DiskFile, offset: u64) -> Self {
        let input = BufReader::with_capacity(1 << 16, file.cursor(offset));
        Self { file, input, offset, next: offset }
    }

    fn read(&mut self, length: usize) -> Result<Vec<u8>, DiskError> {
        let mut bytes = Vec::with_capacity(length);
        self.input
            .by_ref()
            .take(length as u64)
            .read_to_end(&mut bytes)
            .during("read", self.file.path())?;
        Ok(bytes)
    }

    /// The next batch's records, still encoded. It must not be called again after the last.
    pub fn next_encoded(&mut self) -> Result<Option<Vec<u8>>, DiskError> {
        self.offset = self.next;
        let Some(header) = BatchHeader::decode(self.offset, &self.read(HEADER_SIZE)?) else {
            return Ok(None);
        };
        let records = self.read(header.length)?;
        self.next += (HEADER_SIZE + records.len()) as u64;
        Ok(header.matches(&records).then_some(records))
    }

    pub fn next<M: Message + Default>(&mut self) -> Result<Option<Vec<M>>, DiskError> {
        let records = self.next_encoded()?.map(|records| decode_all(&records));
        records.transpose().map_err(|problem| self.damaged(problem))
    }

    pub fn damaged(&self, problem: impl ToString) -> DiskError {
        DiskError::damaged(self.file.path(), self.offset, problem)
    }
}

/// Covers the batch's offset too, so that no stray copy of a batch passes for one.
fn header_checksum(offset: u64, fields: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(&offset.to_le_bytes()), fields).to_le_bytes()
}

/// A batch to be written at `offset`.
pub(super) fn encode(offset: u64, records: &[u8]) -> Vec<u8> {
    let length = records.len() as u32;
    let fields =
        [&MAGIC[..], &length.to_le_bytes(), &UNUSED, &crc32c::crc32c(records).to_le_bytes()]
            .concat();
    [&fields[..], &header_checksum(offset, &fields), records].concat()
}

pub(super) struct BatchHeader {
    length: usize,
    checksum: u32,
}

impl BatchHeader {
    /// `None` unless `bytes` start with a sound header for this `offset`.
    pub fn decode(offset: u64, bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (_, rest) = rest.split_at_checked(UNUSED.len())?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let header = Self {
            length: u32::from_le_bytes(*length) as usize,
            checksum: u32::from_le_bytes(*checksum),
        };
        (rest.starts_with(&header_checksum(offset, &bytes[..HEADER_SIZE - 4]))
            && header.length <= MAX_LENGTH)
            .then_some(header)
    }

    fn matches(&self, records: &[u8]) -> bool {
        records.len() == self.length && crc32c::crc32c(records) == self.checksum
    }
}
