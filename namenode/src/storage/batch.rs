//! The checksummed batches that journals and images are made of. docs/formats.md has the layout.

use std::io::{BufReader, Read};

use prost::Message;
use verbline_disk::{DiskError, DiskFile, During, FileCursor, FileFormat};
use verbline_protocol::ClusterId;

use crate::edit::StoredUuid;

const MAGIC: [u8; 4] = *b"BTCH";
pub(super) const HEADER: usize = 24;
/// The most bytes of records in one batch.
pub(super) const MAX_LENGTH: usize = 16 << 20;

#[derive(Clone, PartialEq, Message)]
struct FileHeader {
    #[prost(message, required, tag = 1)]
    cluster_id: StoredUuid,
}

/// What comes before a file's first batch.
pub(super) fn file_header(format: FileFormat, cluster_id: ClusterId) -> Vec<u8> {
    format.encode(&FileHeader { cluster_id: cluster_id.0.into() })
}

/// Reads a file's records, up to the first batch that is not sound.
pub(super) struct BatchReader<'file> {
    file: &'file DiskFile,
    input: BufReader<FileCursor<'file>>,
    pub cluster_id: ClusterId,
    /// The end of the batches that have been read.
    pub end: u64,
}

impl<'file> BatchReader<'file> {
    pub fn new(file: &'file DiskFile, format: FileFormat) -> Result<Self, DiskError> {
        let mut input = BufReader::with_capacity(1 << 16, file.cursor(0));
        let (header, end) = format.decode::<FileHeader>(&mut input, file.path())?;
        Ok(Self { file, input, cluster_id: ClusterId(header.cluster_id.into()), end })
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

    /// A problem that `take` returns is damage at the offset of the record's batch.
    pub fn for_each<M: Message + Default>(
        &mut self,
        mut take: impl FnMut(M) -> Result<(), String>,
    ) -> Result<(), DiskError> {
        while let Some(header) = BatchHeader::decode(self.end, &self.read(HEADER)?) {
            let records = self.read(header.length)?;
            if !header.matches(&records) {
                break;
            }
            let mut rest = &records[..];
            while !rest.is_empty() {
                let record =
                    M::decode_length_delimited(&mut rest).map_err(|error| error.to_string());
                record.and_then(&mut take).map_err(|problem| self.damaged(problem))?;
            }
            self.end += (HEADER + records.len()) as u64;
        }
        Ok(())
    }

    pub fn damaged(&self, problem: impl ToString) -> DiskError {
        DiskError::damaged(self.file.path(), self.end, problem)
    }
}

/// Covers the batch's offset too, so that no stray copy of a batch passes for one.
fn header_checksum(offset: u64, fields: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(&offset.to_le_bytes()), fields).to_le_bytes()
}

/// A batch to be written at `offset`, when every edit up to `synced` is on disk.
pub(super) fn encode(offset: u64, synced: u64, records: &[u8]) -> Vec<u8> {
    let length = records.len() as u32;
    let fields = [
        &MAGIC[..],
        &length.to_le_bytes(),
        &synced.to_le_bytes(),
        &crc32c::crc32c(records).to_le_bytes(),
    ]
    .concat();
    [&fields[..], &header_checksum(offset, &fields), records].concat()
}

pub(super) struct BatchHeader {
    length: usize,
    pub synced: u64,
    checksum: u32,
}

impl BatchHeader {
    /// `None` unless `bytes` start with a sound header for this `offset`.
    pub fn decode(offset: u64, bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (synced, rest) = rest.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let header = Self {
            length: u32::from_le_bytes(*length) as usize,
            synced: u64::from_le_bytes(*synced),
            checksum: u32::from_le_bytes(*checksum),
        };
        (rest.starts_with(&header_checksum(offset, &bytes[..HEADER - 4]))
            && header.length <= MAX_LENGTH)
            .then_some(header)
    }

    fn matches(&self, records: &[u8]) -> bool {
        records.len() == self.length && crc32c::crc32c(records) == self.checksum
    }
}
