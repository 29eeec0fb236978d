//! One replica's file: a header page, then sections of checksums and the 1 MiB that they cover.
//!
//! With data and checksums in one file, one sync covers both and one rename finalises both.

use std::ops::Range;

use prost::Message;
use verbline_disk::{Access, DiskError, DiskFile, FileFormat, Folder};
use verbline_protocol::BlockId;
use verbline_protocol::checksum::{self, CHUNK, Prefix, WIDTH};

const FORMAT: FileFormat = FileFormat { magic: *b"VRBLRPLC", version: 1 };
const MARKS: FileFormat = FileFormat { magic: *b"VRBLMARK", version: 1 };
/// The marks have a sector of their own, which a disk replaces all at once.
const MARKS_OFFSET: u64 = 512;
const HEADER_PAGE: u64 = 4096;
const SECTION_DATA: u64 = 1 << 20;
const SECTION_CHECKSUMS: u64 = checksum::size_for(SECTION_DATA as usize) as u64;
const SECTION: u64 = SECTION_CHECKSUMS + SECTION_DATA;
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

/// How far an unfinished replica is durable. Adding to a partial chunk overwrites its checksum,
/// and a power cut may keep the new checksum without the new bytes; these keep the old one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Marks {
    /// Written after its sync, so it holds.
    pub synced: Prefix,
    /// Written before its sync and covered by it, so it holds if its bytes can be verified.
    pub syncing: Prefix,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct StoredMarks {
    #[prost(uint64, tag = 1)]
    synced_length: u64,
    #[prost(fixed32, tag = 2)]
    synced_tail: u32,
    #[prost(uint64, tag = 3)]
    syncing_length: u64,
    #[prost(fixed32, tag = 4)]
    syncing_tail: u32,
}

/// The bytes of the block in a file of `size` bytes.
pub(super) fn block_length(size: u64) -> u64 {
    let sections = size.saturating_sub(HEADER_PAGE);
    sections / SECTION * SECTION_DATA + (sections % SECTION).saturating_sub(SECTION_CHECKSUMS)
}

/// The size of the file of a block of `length` bytes.
pub(super) fn file_size(length: u64) -> u64 {
    length.saturating_add(HEADER_PAGE + length.div_ceil(SECTION_DATA) * SECTION_CHECKSUMS)
}

/// Where the block's byte at `offset` lies.
fn data_offset(offset: u64) -> u64 {
    file_size(offset + 1) - 1
}

/// Where the checksum of the block's byte at `offset` lies.
fn checksum_offset(offset: u64) -> u64 {
    HEADER_PAGE
        + offset / SECTION_DATA * SECTION
        + offset % SECTION_DATA / CHUNK as u64 * WIDTH as u64
}

/// Part of a buffer, and where it lies in the file.
struct Extent {
    in_buffer: Range<usize>,
    in_file: u64,
}

/// What one section has of a read or a write.
struct SectionPart {
    data: Extent,
    checksums: Extent,
}

/// Splits `length` bytes from `offset` of the block among the sections.
fn section_parts(offset: u64, length: usize) -> impl Iterator<Item = SectionPart> {
    // The bytes of the first chunk that come before the buffer.
    let lead = offset as usize % CHUNK;
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let data = done..length.min(done + (SECTION_DATA - at % SECTION_DATA) as usize);
        done = data.end;
        let checksums = (lead + data.start) / CHUNK * WIDTH..checksum::size_for(lead + data.end);
        (!data.is_empty()).then(|| SectionPart {
            data: Extent { in_buffer: data, in_file: data_offset(at) },
            checksums: Extent { in_buffer: checksums, in_file: checksum_offset(at) },
        })
    })
}

/// All methods block. Clones share one descriptor.
#[derive(Clone)]
pub(super) struct ReplicaFile {
    pub(super) file: DiskFile,
}

impl ReplicaFile {
    pub(super) fn create(folder: &Folder, name: &str, block: BlockId) -> Result<Self, DiskError> {
        let replica = Self { file: folder.open_file(name, Access::Create)? };
        if let Err(error) = replica.write_header(block) {
            // If this fails too, the next start finds an empty replica, which is harmless.
            let _ = folder.remove(name);
            return Err(error);
        }
        Ok(replica)
    }

    pub(super) fn write_header(&self, block: BlockId) -> Result<(), DiskError> {
        self.file.write_at(0, &FORMAT.encode(&Header::of(block)))
    }

    pub(super) fn open(
        folder: &Folder,
        name: &str,
        block: BlockId,
        access: Access,
    ) -> Result<Self, DiskError> {
        let file = folder.open_file(name, access)?;
        match FORMAT.decode::<Header>(&mut file.cursor(0), file.path())? {
            (header, _) if header == Header::of(block) => Ok(Self { file }),
            (header, _) => Err(DiskError::damaged(
                file.path(),
                0,
                format_args!("its header is not that of {block}: {header:?}"),
            )),
        }
    }

    /// One that was never synced may have lost even its header, and then starts again as empty.
    pub(super) fn open_unfinished(
        folder: &Folder,
        name: &str,
        block: BlockId,
    ) -> Result<Self, DiskError> {
        match Self::open(folder, name, block, Access::Update) {
            Err(damage @ DiskError::Damaged { .. }) => {
                let replica = Self { file: folder.open_file(name, Access::Update)? };
                if replica.read_marks()?.synced.length > 0 {
                    return Err(damage);
                }
                replica.file.set_length(0)?;
                replica.write_header(block)?;
                Ok(replica)
            }
            opened => opened,
        }
    }

    /// Data first: an old checksum still tells how many of its chunk's bytes are good.
    pub(super) fn write(
        &self,
        offset: u64,
        data: &[u8],
        checksums: &[u8],
    ) -> Result<(), DiskError> {
        for part in section_parts(offset, data.len()) {
            self.file.write_at(part.data.in_file, &data[part.data.in_buffer])?;
            self.file.write_at(part.checksums.in_file, &checksums[part.checksums.in_buffer])?;
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<(), DiskError> {
        self.file.sync()
    }

    pub fn read(
        &self,
        offset: u64,
        data: &mut [u8],
        checksums: &mut [u8],
    ) -> Result<(), DiskError> {
        for part in section_parts(offset, data.len()) {
            self.file.read_at(part.checksums.in_file, &mut checksums[part.checksums.in_buffer])?;
            self.file.read_at(part.data.in_file, &mut data[part.data.in_buffer])?;
        }
        Ok(())
    }

    /// As [`Self::read`], but false if the kernel's cache lacks any of it.
    pub fn read_cached(&self, offset: u64, data: &mut [u8], checksums: &mut [u8]) -> bool {
        section_parts(offset, data.len()).all(|part| {
            self.file
                .read_cached_at(part.checksums.in_file, &mut checksums[part.checksums.in_buffer])
                && self.file.read_cached_at(part.data.in_file, &mut data[part.data.in_buffer])
        })
    }

    pub fn read_checksums(&self, offset: u64, length: usize) -> Result<Vec<u8>, DiskError> {
        let mut checksums = vec![0; checksum::size_for(length)];
        for part in section_parts(offset, length) {
            self.file.read_at(part.checksums.in_file, &mut checksums[part.checksums.in_buffer])?;
        }
        Ok(checksums)
    }

    /// Returns the data, and then the checksums.
    pub(super) fn read_owned(&self, range: Range<u64>) -> Result<(Vec<u8>, Vec<u8>), DiskError> {
        let length = (range.end - range.start) as usize;
        let mut data = vec![0; length];
        let mut checksums = vec![0; checksum::size_for(length)];
        self.read(range.start, &mut data, &mut checksums)?;
        Ok((data, checksums))
    }

    /// The whole of a replica that has `length` bytes, by its stored checksum.
    pub(super) fn read_end(&self, length: u64) -> Result<Prefix, DiskError> {
        let start = Prefix::before_chunk_of(length);
        let mut tail = [0; WIDTH];
        if start.length < length {
            self.file.read_at(checksum_offset(length), &mut tail)?;
        }
        Ok(Prefix { length, tail: u32::from_be_bytes(tail) })
    }

    /// The first `length` bytes of a replica that has `whole`. The chunk in which they end is
    /// verified, so that no new checksum ever vouches for damaged bytes.
    pub(super) fn read_prefix(&self, length: u64, whole: u64) -> Result<Prefix, DiskError> {
        let start = Prefix::before_chunk_of(length);
        if start.length == length {
            return Ok(start);
        }
        let (data, checksums) =
            self.read_owned(start.length..whole.min(start.length + CHUNK as u64))?;
        if start.sound_length(&data, &checksums) < data.len() {
            return Err(DiskError::damaged(
                self.file.path(),
                data_offset(start.length),
                "a chunk fails its checksum",
            ));
        }
        Ok(start.followed_by(&data[..(length - start.length) as usize]))
    }

    /// Ends the replica at `end`, leaving no checksum of a later byte.
    pub(super) fn cut(&self, end: Prefix) -> Result<(), DiskError> {
        self.file.set_length(file_size(end.length))?;
        if end.length.is_multiple_of(SECTION_DATA) {
            return Ok(());
        }
        let first_checksum = checksum_offset(end.length);
        let mut found =
            vec![0; (SECTION_CHECKSUMS - (first_checksum - HEADER_PAGE) % SECTION) as usize];
        self.file.read_at(first_checksum, &mut found)?;
        let mut wanted = vec![0; found.len()];
        wanted[..WIDTH].copy_from_slice(&end.tail.to_be_bytes());
        // Only up to the last byte that differs, so that a full disk needs no new space.
        let last_wrong = found.iter().zip(&wanted).rposition(|(found, wanted)| found != wanted);
        let Some(last_wrong) = last_wrong else { return Ok(()) };
        self.file.write_at(first_checksum, &wanted[..=last_wrong])
    }

    /// A replica that has never been synced has none.
    pub(super) fn read_marks(&self) -> Result<Marks, DiskError> {
        match MARKS.decode::<StoredMarks>(&mut self.file.cursor(MARKS_OFFSET), self.file.path()) {
            Ok((marks, _)) => Ok(Marks {
                synced: Prefix { length: marks.synced_length, tail: marks.synced_tail },
                syncing: Prefix { length: marks.syncing_length, tail: marks.syncing_tail },
            }),
            Err(DiskError::Damaged { .. }) => Ok(Marks::default()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn write_marks(&self, synced: Prefix, syncing: Prefix) -> Result<(), DiskError> {
        let marks = StoredMarks {
            synced_length: synced.length,
            synced_tail: synced.tail,
            syncing_length: syncing.length,
            syncing_tail: syncing.tail,
        };
        self.file.write_at(MARKS_OFFSET, &MARKS.encode(&marks))
    }
}
