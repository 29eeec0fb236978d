//! CRC32C for each 512 bytes of a block: computed by the writer, stored by the datanodes, and
//! checked by each of them and by the reader.

use serde::{Deserialize, Serialize};

use crate::{BlockId, ErrorKind, FsResult};

/// The bytes that one checksum covers. Only a block's last chunk is shorter.
pub const CHUNK: usize = 512;
/// The size of one checksum, which is big-endian as in HDFS.
pub const WIDTH: usize = 4;

/// The size of the checksums of `length` bytes that start at a chunk's start.
pub const fn size_for(length: usize) -> usize {
    length.div_ceil(CHUNK) * WIDTH
}

/// The CRC32C of a run of whole chunks and perhaps a short one, found from their checksums alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WholeCrc(pub u32);

impl WholeCrc {
    /// Adds `length` bytes that start at a chunk's start, and have these `checksums`.
    pub fn extend(&mut self, length: usize, checksums: &[u8]) {
        let mut left = length;
        for checksum in checksums.as_chunks().0 {
            let zeros = &[0; CHUNK][..left.min(CHUNK)];
            // A CRC is linear: it is the earlier one, shifted past the chunk, plus the chunk's own.
            self.0 = !crc32c::crc32c_append(!self.0, zeros) ^ u32::from_be_bytes(*checksum);
            left -= zeros.len();
        }
    }
}

/// The bytes of a block up to some point. A CRC can be carried on, so this is all that it takes
/// to go on in the middle of a chunk: the earlier bytes are neither read nor sent again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    /// How many bytes.
    pub length: u64,
    /// The checksum of those in the last chunk, or 0 if that chunk is full.
    pub tail: u32,
}

impl Prefix {
    /// The bytes before the chunk in which `offset` lies.
    pub const fn before_chunk_of(offset: u64) -> Self {
        Self { length: offset - offset % CHUNK as u64, tail: 0 }
    }

    /// The bytes in a last chunk that is not full.
    pub const fn tail_length(self) -> usize {
        (self.length % CHUNK as u64) as usize
    }

    /// The checksum of each chunk that `data` reaches into, from that chunk's start.
    fn chunk_checksums(self, data: &[u8]) -> impl Iterator<Item = [u8; WIDTH]> {
        let to_chunk_end = (CHUNK - self.tail_length()) % CHUNK;
        let (first, rest) = data.split_at(data.len().min(to_chunk_end));
        let first = (!first.is_empty()).then(|| crc32c::crc32c_append(self.tail, first));
        first.into_iter().chain(rest.chunks(CHUNK).map(crc32c::crc32c)).map(u32::to_be_bytes)
    }

    /// The checksums of `data`, which follows this prefix.
    pub fn compute(self, data: &[u8]) -> Vec<u8> {
        self.chunk_checksums(data).collect::<Vec<_>>().into_flattened()
    }

    /// This prefix and `length` more bytes, which have these `checksums`.
    #[must_use]
    pub fn extended(self, length: usize, checksums: &[u8]) -> Self {
        let tail = checksums.last_chunk().map_or(self.tail, |last| u32::from_be_bytes(*last));
        let extended = Self { length: self.length.saturating_add(length as u64), tail };
        if extended.tail_length() == 0 { Self { tail: 0, ..extended } } else { extended }
    }

    /// This prefix and `data`.
    #[must_use]
    pub fn followed_by(self, data: &[u8]) -> Self {
        self.extended(data.len(), &self.compute(data))
    }

    /// How many bytes at the start of `data` lie in chunks that match their `checksums`.
    pub fn sound_length(self, data: &[u8], checksums: &[u8]) -> usize {
        let pairs = self.chunk_checksums(data).zip(checksums.as_chunks().0);
        let sound = pairs.take_while(|(computed, stored)| computed == *stored).count();
        (sound * CHUNK).saturating_sub(self.tail_length()).min(data.len())
    }

    /// Checks `data`, which follows this prefix in `block`.
    ///
    /// # Errors
    /// [`ErrorKind::Corrupt`], with the offset of the first bad chunk.
    pub fn verify(self, block: BlockId, data: &[u8], checksums: &[u8]) -> FsResult<()> {
        let expected = if data.is_empty() { 0 } else { size_for(self.tail_length() + data.len()) };
        if checksums.len() != expected {
            return Err(ErrorKind::Corrupt.because(format_args!(
                "{block} has the wrong number of checksums at offset {}",
                self.length
            )));
        }
        match self.sound_length(data, checksums) {
            sound if sound == data.len() => Ok(()),
            sound => Err(ErrorKind::Corrupt.because(format_args!(
                "{block} fails its checksum at offset {}",
                self.length.saturating_add(sound as u64)
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_crc32c_and_finds_the_bad_chunk() {
        assert_eq!(Prefix::default().compute(b"123456789"), [0xe3, 0x06, 0x92, 0x83]);
        let start = Prefix::before_chunk_of(512);
        let mut data = vec![7; 1100];
        let checksums = start.compute(&data);
        assert_eq!(start.verify(BlockId(9), &data, &checksums), Ok(()));
        assert!(start.verify(BlockId(9), &data, &checksums[..8]).is_err());
        data[1099] ^= 1;
        assert_eq!(
            start.verify(BlockId(9), &data, &checksums).unwrap_err().to_string(),
            "blk_9 fails its checksum at offset 1536"
        );
    }

    #[test]
    fn the_checksums_of_the_chunks_give_the_crc_of_the_whole() {
        let data: Vec<u8> = (0..1600_u32).map(|index| (index % 251) as u8).collect();
        for length in [0, 1, 511, 512, 513, 1536, 1600] {
            let mut whole = WholeCrc::default();
            for piece in data[..length].chunks(2 * CHUNK) {
                whole.extend(piece.len(), &Prefix::default().compute(piece));
            }
            assert_eq!(whole, WholeCrc(crc32c::crc32c(&data[..length])));
        }
    }

    #[test]
    fn going_on_from_any_byte_gives_the_checksums_of_the_whole() {
        let data: Vec<u8> = (0..1300_u32).map(|index| (index % 251) as u8).collect();
        let whole = Prefix::default().compute(&data);
        for cut in 0..data.len() {
            let (before, rest) = data.split_at(cut);
            let start = Prefix::default().followed_by(before);
            assert_eq!(start.verify(BlockId(1), rest, &whole[cut / CHUNK * WIDTH..]), Ok(()));
            assert_eq!(start.followed_by(rest), Prefix::default().followed_by(&data));
        }
    }
}
