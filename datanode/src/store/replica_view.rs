//! The bytes and checksums of a replica that is open for reading.

use md5::{Digest, Md5};
use verbline_protocol::checksum::{self, CHUNK, Prefix};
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

    /// As [`Self::read`], if that needs neither the device nor an error.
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

    /// Reads no data but the last partial chunk, which may have grown beyond `length`.
    pub fn digest(&self, endpoint: &Endpoint, length: u64) -> FsResult<[u8; 16]> {
        let (full_chunks, mut digest) = (Prefix::before_chunk_of(length), Md5::new());
        let tail_length = (length - full_chunks.length) as usize;
        let tail = self.read(endpoint, full_chunks.length, tail_length)?;
        full_chunks.verify(self.block.id, &tail.data, &tail.checksums)?;
        for offset in (0..full_chunks.length).step_by(PACKET_SIZE) {
            digest.update(
                self.file
                    .read_checksums(
                        offset,
                        (full_chunks.length - offset).min(PACKET_SIZE as u64) as usize,
                    )
                    .map_err(unreadable)?,
            );
        }
        Ok(digest.chain_update(full_chunks.compute(&tail.data[..tail_length])).finalize().into())
    }

    pub(super) fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
        let chunks = self.read(
            endpoint,
            offset,
            self.block.length.saturating_sub(offset).min(PACKET_SIZE as u64) as usize,
        )?;
        Prefix::before_chunk_of(offset)
            .verify(self.block.id, &chunks.data, &chunks.checksums)
            .map(|()| chunks)
    }
}
