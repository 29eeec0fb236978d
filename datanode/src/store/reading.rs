//! Reads replicas, each in the queue of its volume, for a client, a copy or the scanner.

use std::sync::Arc;

use md5::{Digest, Md5};
use verbline_disk::{Access, Queue};
use verbline_protocol::checksum::{self, CHUNK, Prefix};
use verbline_protocol::{Block, BlockId, Chunks, ErrorKind, FsResult, PACKET_SIZE, Stamp};
use verbline_rpc::Endpoint;

use super::Store;
use super::claim::{SharedCatalog, being_changed};
use super::data_folder::DataFolder;
use super::errors::{disk_failure, no_replica, unreadable};
use super::replica_file::ReplicaFile;

/// How often a replica is opened again that has changed under its reader.
const MOST_TRIES: usize = 3;

impl Store {
    /// Opens the replica if it has this stamp or a later one, and runs `work` on it.
    pub async fn read<T: Send + 'static>(
        &self,
        id: BlockId,
        stamp: Stamp,
        work: impl FnOnce(ReplicaView) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        let index = self.volume_of(id).ok_or_else(|| no_replica(id, stamp))?;
        let volume = &self.volumes[index];
        let folder = volume.folder()?;
        let catalog = Arc::clone(&self.catalog);
        let read = move || work(ReplicaView::open(&catalog, &folder, index, id, stamp)?);
        volume.reads.run(read).await.map_err(disk_failure)?
    }
}

/// A replica that stays open for many reads.
pub(crate) struct Reader {
    view: Arc<ReplicaView>,
    queue: Queue,
}

impl Reader {
    /// Fails at once on a volume that hangs, so that the datanode's own work goes on elsewhere.
    pub async fn open_for_upkeep(store: &Store, id: BlockId, stamp: Stamp) -> FsResult<Self> {
        let volume = &store.volumes[store.volume_of(id).ok_or_else(|| no_replica(id, stamp))?];
        volume.answering_folder()?;
        let view = Arc::new(store.read(id, stamp, Ok).await?);
        Ok(Self { view, queue: volume.reads.clone() })
    }

    pub fn block(&self) -> Block {
        self.view.block
    }

    /// One packet's worth from `offset`, checked.
    pub async fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
        let view = Arc::clone(&self.view);
        let endpoint = endpoint.clone();
        self.queue.run(move || view.read_checked(&endpoint, offset)).await.map_err(disk_failure)?
    }
}

/// A replica as it was when it was opened. All methods block.
pub(crate) struct ReplicaView {
    pub(super) file: ReplicaFile,
    pub(super) block: Block,
    /// Of the same moment as the length; the checksum in the file may move on.
    pub(super) last_checksum: u32,
}

impl ReplicaView {
    fn open(
        catalog: &SharedCatalog,
        folder: &DataFolder,
        volume: usize,
        id: BlockId,
        stamp: Stamp,
    ) -> FsResult<Self> {
        for _ in 0..MOST_TRIES {
            let (entry, growing) = {
                let catalog = catalog.lock();
                (catalog.get(id), catalog.growing.get(&id).cloned())
            };
            let entry = entry.filter(|entry| entry.replica.block.stamp >= stamp);
            let entry = entry.ok_or_else(|| no_replica(id, stamp))?;
            let block = entry.replica.block;
            if entry.volume != volume {
                break;
            }
            if let Some(growing) = growing {
                return Ok(Self { file: growing.file, block, last_checksum: growing.visible.tail });
            }
            let opened = folder.open_replica(entry.name(), Access::Read).and_then(|file| {
                Ok(Self { last_checksum: file.whole(block.length)?.tail, file, block })
            });
            // No lock has kept a rename or an append out, so look whether one has come.
            let catalog = catalog.lock();
            let is_unchanged = catalog.get(id) == Some(entry) && !catalog.growing.contains_key(&id);
            if is_unchanged && (opened.is_ok() || !catalog.is_claimed(id)) {
                return opened.map_err(unreadable);
            }
        }
        Err(being_changed(id))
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

    fn read_checked(&self, endpoint: &Endpoint, offset: u64) -> FsResult<Chunks> {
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
