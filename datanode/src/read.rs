//! Reads one replica, for a client, a copy or the scanner. All methods block.

use verbline_protocol::checksum::{self, CHUNK};
use verbline_protocol::{Block, BlockId, Chunks, ErrorKind, FsResult, PACKET_SIZE, Stamp};
use verbline_rpc::Endpoint;

use crate::replica_file::ReplicaFile;
use crate::store::Store;
use crate::unreadable;

pub(crate) struct Reader {
    file: ReplicaFile,
    pub block: Block,
}

impl Reader {
    pub fn open(store: &Store, id: BlockId, stamp: Stamp) -> FsResult<Self> {
        store
            .open_for_reading(id, stamp)
            .map(|(file, length)| Self { file, block: Block { id, stamp, length } })
    }

    /// Reads into registered memory, if `endpoint` has some.
    pub fn read(&self, endpoint: &Endpoint, offset: u64, length: usize) -> FsResult<Chunks> {
        let Block { id, length: whole, .. } = self.block;
        let end = offset.saturating_add(length as u64);
        let whole_chunks =
            offset.is_multiple_of(CHUNK as u64) && (length.is_multiple_of(CHUNK) || end == whole);
        if !whole_chunks || length > PACKET_SIZE || end > whole {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "cannot read {length} bytes at offset {offset} of {id}, which has {whole}"
            )));
        }
        let (mut data, mut checksums) =
            (endpoint.buffer(length), vec![0; checksum::size_for(length)]);
        data.resize(length, 0);
        self.file.read(offset, &mut data, &mut checksums).map_err(unreadable)?;
        Ok(Chunks { data: data.freeze(), checksums: checksums.into() })
    }

    /// One packet's worth from `offset`, checked.
    pub fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
        let chunks = self.read(
            endpoint,
            offset,
            self.block.length.saturating_sub(offset).min(PACKET_SIZE as u64) as usize,
        )?;
        checksum::verify(self.block.id, offset, &chunks.data, &chunks.checksums).map(|()| chunks)
    }
}
