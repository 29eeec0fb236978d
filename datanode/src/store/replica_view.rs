//! The bytes and checksums of a replica that is open for reading.

use md5::{Digest, Md5};
use verbline_protocol::checksum::{self, CHUNK, Prefix, WholeCrc};
use verbline_protocol::{Block, Chunks, ErrorKind, FsResult, PACKET_SIZE};
use verbline_rpc::{BulkMut, Endpoint};

use super::errors::unreadable;
use super::replica_file::ReplicaFile;

/// A replica as it was when it was opened. All methods block.
pub(crate) struct ReplicaView {
    pub(super) file: ReplicaFile,
    pub(super) block: Block,
    /// Of the same moment as the length; the checksum in the file may move on.
    pub(super) last_checksum: u32,
}

impl ReplicaView {
    /// Reads on to the end of the last chunk, into registered memory if `endpoint` has some.
    pub fn read(&self, endpoint: &Endpoint, offset: u64, length: usize) -> FsResult<Chunks> {
        let (mut data, mut checksums) = self.buffers(endpoint, offset, length)?;
        self.file.read(offset, &mut data, &mut checksums).map_err(unreadable)?;
        Ok(self.chunks(data, checksums))
    }

    /// As [`Self::read`], but `None` if the kernel's cache lacks any of it, or anything is wrong.
    pub fn read_cached(&self, endpoint: &Endpoint, offset: u64, length: usize) -> Option<Chunks> {
        let (mut data, mut checksums) = self.buffers(endpoint, offset, length).ok()?;
        let is_filled = self.file.read_cached(offset, &mut data, &mut checksums);
        is_filled.then(|| self.chunks(data, checksums))
    }

    /// For the data and the checksums of a read.
    fn buffers(
        &self,
        endpoint: &Endpoint,
        offset: u64,
        length: usize,
    ) -> FsResult<(BulkMut, Vec<u8>)> {
        let Block { id, length: whole, .. } = self.block;
        if !offset.is_multiple_of(CHUNK as u64)
            || length > PACKET_SIZE
            || offset.saturating_add(length as u64) > whole
        {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "cannot read {length} bytes at offset {offset} of {id}, which has {whole}"
            )));
        }
        let length = (length.next_multiple_of(CHUNK) as u64).min(whole - offset) as usize;
        let mut data = endpoint.buffer(length);
        data.resize(length, 0);
        Ok((data, vec![0; checksum::size_for(length)]))
    }

    fn chunks(&self, data: BulkMut, mut checksums: Vec<u8>) -> Chunks {
        let ends_within_chunk = !data.len().is_multiple_of(CHUNK);
        if let Some(last) = checksums.last_chunk_mut().filter(|_| ends_within_chunk) {
            *last = self.last_checksum.to_be_bytes();
        }
        Chunks { data: data.freeze(), checksums: checksums.into() }
    }

    /// Hands `visit` the length and the checksums of each piece of the first `length` bytes. It
    /// reads no data but the last partial chunk, which may have grown beyond `length`.
    fn visit_checksums(
        &self,
        endpoint: &Endpoint,
        length: u64,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> FsResult<()> {
        let full_chunks = Prefix::before_chunk_of(length);
        let tail_length = (length - full_chunks.length) as usize;
        let tail = self.read(endpoint, full_chunks.length, tail_length)?;
        full_chunks.verify(self.block.id, &tail.data, &tail.checksums)?;
        for offset in (0..full_chunks.length).step_by(PACKET_SIZE) {
            let piece = (full_chunks.length - offset).min(PACKET_SIZE as u64) as usize;
            visit(piece, &self.file.read_checksums(offset, piece).map_err(unreadable)?);
        }
        visit(tail_length, &full_chunks.compute(&tail.data[..tail_length]));
        Ok(())
    }

    /// The MD5 of the checksums of the first `length` bytes.
    pub fn digest(&self, endpoint: &Endpoint, length: u64) -> FsResult<[u8; 16]> {
        let mut digest = Md5::new();
        self.visit_checksums(endpoint, length, |_, checksums| digest.update(checksums))?;
        Ok(digest.finalize().into())
    }

    /// Of the first `length` bytes.
    pub fn whole_crc(&self, endpoint: &Endpoint, length: u64) -> FsResult<WholeCrc> {
        let mut crc = WholeCrc::default();
        self.visit_checksums(endpoint, length, |piece, checksums| crc.extend(piece, checksums))?;
        Ok(crc)
    }

    pub(super) fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
        let length = self.block.length.saturating_sub(offset).min(PACKET_SIZE as u64);
        let chunks = self.read(endpoint, offset, length as usize)?;
        Prefix::before_chunk_of(offset).verify(self.block.id, &chunks.data, &chunks.checksums)?;
        Ok(chunks)
    }
}
