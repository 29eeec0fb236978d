//! CRC32C for each 512 bytes of a block: computed by the writer, stored by the datanodes, and
//! checked by each of them and by the reader.

use crate::{BlockId, ErrorKind, FsResult};

/// The bytes that one checksum covers. Only a block's last chunk is shorter.
pub const CHUNK: usize = 512;
/// The size of one checksum, which is big-endian as in HDFS.
pub const WIDTH: usize = 4;

/// The size of the checksums of `length` bytes.
pub const fn size_for(length: usize) -> usize {
    length.div_ceil(CHUNK) * WIDTH
}

fn each(data: &[u8]) -> impl Iterator<Item = [u8; WIDTH]> {
    data.chunks(CHUNK).map(|chunk| crc32c::crc32c(chunk).to_be_bytes())
}

/// The checksums of `data`, which starts at a chunk's start.
pub fn compute(data: &[u8]) -> Vec<u8> {
    each(data).collect::<Vec<_>>().into_flattened()
}

/// Checks `data`, which stands at `offset` in `block`.
///
/// # Errors
/// [`ErrorKind::Corrupt`], with the offset of the first bad chunk.
pub fn verify(block: BlockId, offset: u64, data: &[u8], checksums: &[u8]) -> FsResult<()> {
    if checksums.len() != size_for(data.len()) {
        return Err(ErrorKind::Corrupt.because(format_args!(
            "{block} has the wrong number of checksums at offset {offset}"
        )));
    }
    match each(data).zip(checksums.as_chunks().0).position(|(computed, stored)| computed != *stored)
    {
        Some(chunk) => Err(ErrorKind::Corrupt.because(format_args!(
            "{block} fails its checksum at offset {}",
            offset.saturating_add((chunk * CHUNK) as u64)
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_crc32c_and_finds_the_bad_chunk() {
        assert_eq!(compute(b"123456789"), [0xe3, 0x06, 0x92, 0x83]);
        let mut data = vec![7; 1100];
        let checksums = compute(&data);
        assert_eq!(verify(BlockId(9), 512, &data, &checksums), Ok(()));
        assert!(verify(BlockId(9), 512, &data, &checksums[..8]).is_err());
        data[1099] ^= 1;
        assert_eq!(
            verify(BlockId(9), 512, &data, &checksums).unwrap_err().to_string(),
            "blk_9 fails its checksum at offset 1536"
        );
    }
}
