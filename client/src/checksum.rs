//! A file's checksum, equal to the one that HDFS gives for the same bytes and block size.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use verbline_protocol::FsPath;
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};

use crate::read::{FileBlock, LocatedFile};
use crate::{Client, ErrorKind, Result};

const BLOCKS_AT_ONCE: usize = 8;

/// See [`Client::checksum`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChecksum {
    /// Such as `MD5-of-0MD5-of-512CRC32C`.
    pub algorithm: String,
    /// In hexadecimal.
    pub value: String,
}

/// What a datanode gives for a block with the next `length` bytes. `None` if there are fewer.
async fn digest_of(
    bytes: &mut (impl AsyncBufRead + Unpin),
    length: u64,
) -> std::io::Result<Option<[u8; 16]>> {
    let mut digest = Md5::new();
    let mut read = Prefix::default();
    while read.length < length {
        let piece = bytes.fill_buf().await?;
        let count = piece.len().min(usize::try_from(length - read.length).unwrap_or(usize::MAX));
        if count == 0 {
            return Ok(None);
        }
        let checksums = read.compute(&piece[..count]);
        read = read.extended(count, &checksums);
        // The checksum of a chunk that goes on comes again with the next piece.
        let goes_on = read.tail_length() > 0 && read.length < length;
        digest.update(&checksums[..checksums.len() - if goes_on { WIDTH } else { 0 }]);
        bytes.consume(count);
    }
    Ok(Some(digest.finalize().into()))
}

impl Client {
    /// Whether a closed file has the checksums of `bytes`. It reads none of the file's own.
    #[doc(hidden)]
    pub async fn has_bytes(
        &self,
        path: &str,
        mut bytes: impl AsyncBufRead + Unpin,
    ) -> std::io::Result<bool> {
        let status = self.status(path).await?;
        if status.is_being_written {
            return Ok(false);
        }
        let blocks = self.0.locate_all(&status, 0..status.length).await?;
        let file = LocatedFile::new(Arc::clone(&self.0), FsPath::new(path)?, status);
        for located in blocks {
            let expected = digest_of(&mut bytes, located.block.length).await?;
            if expected != Some(file.digest(FileBlock::new(located)).await?) {
                return Ok(false);
            }
        }
        Ok(bytes.fill_buf().await?.is_empty())
    }

    /// The MD5 of each block's MD5 of its CRCs. The datanodes compute it from their stored
    /// checksums, so it is quick, and it depends on where the blocks end.
    ///
    /// # Errors
    /// As [`Self::open`], or if the file is being written.
    pub async fn checksum(&self, path: &str) -> Result<FileChecksum> {
        let path = FsPath::new(path)?;
        let (status, mut blocks) = self.0.open(&path).await?;
        if status.is_being_written {
            return Err(ErrorKind::AnotherWriter.because(format_args!("{path} is being written")));
        }
        let known = blocks.last().map_or(0, |last| last.end());
        if known < status.length {
            blocks.extend(self.0.locate_all(&status, known..status.length).await?);
        }
        // The file may have been appended to meanwhile.
        if let Some(last) = blocks.last_mut() {
            last.block.length = last.block.length.min(status.length.saturating_sub(last.offset));
        }
        let (chunk, kind) = if blocks.is_empty() { (0, "CRC32") } else { (CHUNK as u32, "CRC32C") };
        let chunks_per_block =
            if blocks.len() > 1 { blocks[0].block.length.div_ceil(CHUNK as u64) } else { 0 };
        let file = LocatedFile::new(Arc::clone(&self.0), path, status);
        let digest = |located| file.digest(FileBlock::new(located));
        let digests = stream::iter(blocks).map(digest).buffered(BLOCKS_AT_ONCE);
        let mut digests = digests.try_collect::<Vec<_>>().await?.into_flattened();
        // HDFS digests the whole of a buffer that doubles as it fills.
        digests.resize(digests.len().next_power_of_two().max(32), 0);
        let bytes =
            [&chunk.to_be_bytes()[..], &chunks_per_block.to_be_bytes(), &Md5::digest(digests)]
                .concat();
        Ok(FileChecksum {
            algorithm: format!("MD5-of-{chunks_per_block}MD5-of-{chunk}{kind}"),
            value: bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        })
    }
}
