//! Reads one replica, for a client, a copy or the scanner. All methods block.

use md5::{Digest, Md5};
use verbline_protocol::checksum::{self, CHUNK, Prefix};
use verbline_protocol::{Block, BlockId, Chunks, ErrorKind, FsResult, PACKET_SIZE, Stamp};
use verbline_rpc::Endpoint;

use crate::store::{ReplicaFile, Store, unreadable};

/// A replica as it was when it was opened.
pub(crate) struct Reader {
    file: ReplicaFile,
    pub block: Block,
    last_checksum: u32,
}

impl Reader {
    /// Opens the replica if it has this stamp or a later one.
    pub fn open(store: &Store, id: BlockId, stamp: Stamp) -> FsResult<Self> {
        let (file, stamp, Prefix { length, tail }) = store.open_for_reading(id, stamp)?;
        Ok(Self { file, block: Block { id, stamp, length }, last_checksum: tail })
    }

    /// Reads on to the end of the last chunk, into registered memory if `endpoint` has some.
    pub fn read(&self, endpoint: &Endpoint, offset: u64, length: usize) -> FsResult<Chunks> {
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
        let (mut data, mut checksums) =
            (endpoint.buffer(length), vec![0; checksum::size_for(length)]);
        data.resize(length, 0);
        self.file.read(offset, &mut data, &mut checksums).map_err(unreadable)?;
        if let Some(last) = checksums.last_chunk_mut().filter(|_| !length.is_multiple_of(CHUNK)) {
            *last = self.last_checksum.to_be_bytes();
        }
        Ok(Chunks { data: data.freeze(), checksums: checksums.into() })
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

    /// One packet's worth from `offset`, checked.
    pub fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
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
