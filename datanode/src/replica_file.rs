//! One replica's file: a header page, then segments of checksums and the 1 MiB that they cover.
//!
//! With data and checksums in one file, one sync covers both and one rename finalises both.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;
use verbline_disk::{DiskError, During, FileFormat};
use verbline_protocol::BlockId;
use verbline_protocol::checksum::{self, CHUNK};

const FORMAT: FileFormat = FileFormat { magic: *b"VRBLRPLC", version: 1 };
const HEADER_PAGE: u64 = 4096;
const SEGMENT_DATA: u64 = 1 << 20;
const SEGMENT_CHECKSUMS: u64 = checksum::size_for(SEGMENT_DATA as usize) as u64;
const SEGMENT: u64 = SEGMENT_CHECKSUMS + SEGMENT_DATA;
const CRC32C: u32 = 1;

#[derive(Clone, Copy, PartialEq, Message)]
struct Header {
    #[prost(uint64, tag = 1)]
    block: u64,
    #[prost(uint32, tag = 2)]
    checksum_type: u32,
    #[prost(uint32, tag = 3)]
    chunk_size: u32,
}

impl Header {
    fn of(block: BlockId) -> Self {
        Self { block: block.0, checksum_type: CRC32C, chunk_size: CHUNK as u32 }
    }
}

/// The bytes of the block in a file of `size` bytes.
pub(crate) fn block_length(size: u64) -> u64 {
    let segments = size.saturating_sub(HEADER_PAGE);
    segments / SEGMENT * SEGMENT_DATA + (segments % SEGMENT).saturating_sub(SEGMENT_CHECKSUMS)
}

/// Part of a buffer, and where it lies in the file.
type Extent = (Range<usize>, u64);

/// The extents of data and checksums for `length` bytes from `offset`, a chunk's start.
fn extents(offset: u64, length: usize) -> impl Iterator<Item = (Extent, Extent)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (segment, within) =
            ((offset + done as u64) / SEGMENT_DATA, (offset + done as u64) % SEGMENT_DATA);
        let data = done..length.min(done + (SEGMENT_DATA - within) as usize);
        done = data.end;
        let (start, checksums) = (
            HEADER_PAGE + segment * SEGMENT,
            checksum::size_for(data.start)..checksum::size_for(data.end),
        );
        (!data.is_empty()).then(|| {
            (
                (data, start + SEGMENT_CHECKSUMS + within),
                (checksums, start + checksum::size_for(within as usize) as u64),
            )
        })
    })
}

/// All methods block.
pub(crate) struct ReplicaFile {
    file: File,
    path: PathBuf,
}

impl ReplicaFile {
    pub fn create(path: PathBuf, block: BlockId) -> Result<Self, DiskError> {
        let mut file = File::create_new(&path).during("create", &path)?;
        if let Err(error) =
            file.write_all(&FORMAT.encode(&Header::of(block))).during("write", &path)
        {
            // If this fails too, the next start finds an empty replica, which is harmless.
            let _ = std::fs::remove_file(&path);
            return Err(error);
        }
        Ok(Self { file, path })
    }

    pub fn open(path: PathBuf, block: BlockId) -> Result<Self, DiskError> {
        let mut file = File::open(&path).during("open", &path)?;
        match FORMAT.decode::<Header>(&mut file, &path)? {
            (header, _) if header == Header::of(block) => Ok(Self { file, path }),
            (header, _) => Err(DiskError::damaged(
                &path,
                0,
                format_args!("its header is not that of {block}: {header:?}"),
            )),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, offset: u64, data: &[u8], checksums: &[u8]) -> Result<(), DiskError> {
        for ((data_part, data_at), (checksum_part, checksums_at)) in extents(offset, data.len()) {
            // Checksums first: the file's size, which gives the length, grows with the data.
            self.file
                .write_all_at(&checksums[checksum_part], checksums_at)
                .during("write", &self.path)?;
            self.file.write_all_at(&data[data_part], data_at).during("write", &self.path)?;
        }
        Ok(())
    }

    pub fn read(
        &self,
        offset: u64,
        data: &mut [u8],
        checksums: &mut [u8],
    ) -> Result<(), DiskError> {
        for ((data_part, data_at), (checksum_part, checksums_at)) in extents(offset, data.len()) {
            self.file
                .read_exact_at(&mut checksums[checksum_part], checksums_at)
                .during("read", &self.path)?;
            self.file.read_exact_at(&mut data[data_part], data_at).during("read", &self.path)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<(), DiskError> {
        self.file.sync_data().during("sync", &self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_across_segments_read_back_and_the_size_gives_the_length() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("replica");
        let data: Vec<u8> = (0..(2 << 20) + 700).map(|index: u32| (index % 251) as u8).collect();
        let replica = ReplicaFile::create(path.clone(), BlockId(7)).unwrap();
        let mut offset = 0;
        for end in [0, 512, (1 << 20) + 1024, 2 << 20, data.len()] {
            replica
                .write(offset as u64, &data[offset..end], &checksum::compute(&data[offset..end]))
                .unwrap();
            assert_eq!(block_length(path.metadata().unwrap().len()), end as u64);
            offset = end;
        }
        let expected = &data[1024..];
        let (mut found, mut checksums) =
            (vec![0; expected.len()], vec![0; checksum::size_for(expected.len())]);
        ReplicaFile::open(path.clone(), BlockId(7))
            .unwrap()
            .read(1024, &mut found, &mut checksums)
            .unwrap();
        assert!(found == expected && checksums == checksum::compute(expected));
        assert!(ReplicaFile::open(path, BlockId(8)).is_err());
    }
}
