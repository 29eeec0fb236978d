//! The checksums that a writer sends, which its own settings choose.

use verbline_protocol::checksum::{CHUNK, WIDTH};
use verbline_protocol::{ErrorKind, FsResult};

use crate::memory::SMALL_PIECE;
use crate::messages::CRC32C;
use crate::messages::transfer::ChecksumKind;

/// Of `ChecksumTypeProto`.
const NONE: i32 = 0;
const CRC32: i32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Checksums {
    algorithm: i32,
    pub chunk_size: usize,
}

impl Checksums {
    pub fn new(kind: &ChecksumKind) -> FsResult<Self> {
        let chunk_size = kind.chunk_size as usize;
        if (NONE..=CRC32C).contains(&kind.algorithm) && (1..=SMALL_PIECE).contains(&chunk_size) {
            return Ok(Self { algorithm: kind.algorithm, chunk_size });
        }
        Err(ErrorKind::InvalidArgument.because(format_args!(
            "checksums must be CRC32C, CRC32 or NULL, with dfs.bytes-per-checksum at most \
             {SMALL_PIECE}"
        )))
    }

    /// Whether a replica can store the checksums of a packet at `offset` as they are.
    pub fn are_stored_as_sent(self, offset: u64) -> bool {
        self.algorithm == CRC32C && self.chunk_size == CHUNK && offset.is_multiple_of(CHUNK as u64)
    }

    /// The size of the checksums of `length` bytes.
    pub fn size_for(self, length: usize) -> usize {
        if self.algorithm == NONE { 0 } else { length.div_ceil(self.chunk_size) * WIDTH }
    }

    /// Whether `data` matches. A packet's chunks count from its own start, not from the block's.
    pub fn matches(self, data: &[u8], checksums: &[u8]) -> bool {
        let compute = if self.algorithm == CRC32 { crc32fast::hash } else { crc32c::crc32c };
        let mut pairs = data.chunks(self.chunk_size).zip(checksums.as_chunks::<WIDTH>().0);
        pairs.all(|(chunk, sent)| compute(chunk) == u32::from_be_bytes(*sent))
    }
}
