//! The layout of a batch. docs/formats.md has it as a table.

use prost::Message;
use verbline_protocol::Position;

use crate::edit::Edit;

const MAGIC: [u8; 4] = *b"BTCH";
pub(super) const HEADER: usize = 24;
/// The most bytes of records in one batch.
pub(super) const MAX_LENGTH: usize = 16 << 20;

#[derive(Clone, PartialEq, Message)]
struct Record {
    #[prost(uint64, tag = 1)]
    term: u64,
    #[prost(uint64, tag = 2)]
    index: u64,
    #[prost(message, required, tag = 3)]
    edit: Edit,
}

pub(super) fn put_record(out: &mut Vec<u8>, Position { term, index }: Position, edit: &Edit) {
    out.extend(Record { term, index, edit: edit.clone() }.encode_length_delimited_to_vec());
}

pub(super) fn take_record(records: &mut &[u8]) -> Result<(Position, Edit), prost::DecodeError> {
    Record::decode_length_delimited(records)
        .map(|Record { term, index, edit }| (Position { term, index }, edit))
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
    pub length: usize,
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

    pub fn matches(&self, records: &[u8]) -> bool {
        records.len() == self.length && crc32c::crc32c(records) == self.checksum
    }
}
