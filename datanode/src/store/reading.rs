//! Opens replicas for reading, each in the queue of its volume, for a client, a copy or the
//! scanner.

use std::ops::Range;
use std::sync::Arc;

use verbline_disk::{Access, Queue};
use verbline_protocol::{Block, BlockId, Chunks, FsResult, GenerationStamp, ReplicaState};
use verbline_rpc::Endpoint;

use super::Store;
use super::claim::{SharedCatalog, being_changed};
use super::data_folder::DataFolder;
use super::errors::{disk_failure, no_replica, unreadable};
use super::replica_view::ReplicaView;

/// How often a replica is opened again that has changed under its reader.
const MOST_TRIES: usize = 3;
/// Copying so much takes about as long as waking a thread.
const SHORT_READ: usize = 64 << 10;

impl Store {
    /// Runs `work` on the replica if it has this stamp or a later one. It stays open for a while.
    pub async fn read<T: Send + 'static>(
        &self,
        id: BlockId,
        stamp: GenerationStamp,
        work: impl FnOnce(&ReplicaView) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        let lookup = self.begin_lookup(id, stamp)?;
        let capacity = self.settings.cached_replicas / self.volumes.len();
        let queue = &self.volumes[lookup.volume].reads;
        queue
            .run(move || work(&*lookup.open_through_cache(capacity)?))
            .await
            .map_err(disk_failure)?
    }

    /// See [`ReplicaView::read`]. A short read first tries the cheap way, which works if the
    /// replica is open and its bytes are in the kernel's cache.
    pub async fn read_chunks(
        &self,
        endpoint: &Endpoint,
        id: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<Chunks> {
        let length = (bytes.end - bytes.start) as usize;
        if length <= SHORT_READ {
            let lookup = self.begin_lookup(id, stamp)?;
            let queue = &self.volumes[lookup.volume].reads;
            let endpoint = endpoint.clone();
            let read = move || lookup.already_open()?.read_cached(&endpoint, bytes.start, length);
            if let Some(chunks) = queue.run_brief(read).await.map_err(disk_failure)? {
                return Ok(chunks);
            }
        }
        let endpoint = endpoint.clone();
        self.read(id, stamp, move |replica| replica.read(&endpoint, bytes.start, length)).await
    }

    fn begin_lookup(&self, id: BlockId, stamp: GenerationStamp) -> FsResult<ReplicaLookup> {
        let volume = self.volume_of(id).ok_or_else(|| no_replica(id, stamp))?;
        let folder = self.volumes[volume].folder()?;
        Ok(ReplicaLookup { catalog: Arc::clone(&self.catalog), folder, volume, id, stamp })
    }
}

/// A replica that stays open for many reads.
pub(crate) struct ReplicaReader {
    view: Arc<ReplicaView>,
    queue: Queue,
}

impl ReplicaReader {
    /// Fails at once on a volume that hangs, so that the datanode's own work goes on elsewhere. It
    /// opens the file afresh, and so finds out if that is gone.
    pub async fn open_for_upkeep(
        store: &Store,
        id: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<Self> {
        let lookup = store.begin_lookup(id, stamp)?;
        let volume = &store.volumes[lookup.volume];
        volume.answering_folder()?;
        let view = volume.reads.run(move || lookup.open()).await.map_err(disk_failure)??;
        Ok(Self { view: Arc::new(view), queue: volume.reads.clone() })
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

/// A replica to open, if it has this stamp or a later one. All methods block.
struct ReplicaLookup {
    catalog: Arc<SharedCatalog>,
    folder: Arc<DataFolder>,
    volume: usize,
    id: BlockId,
    stamp: GenerationStamp,
}

impl ReplicaLookup {
    fn already_open(&self) -> Option<Arc<ReplicaView>> {
        self.folder.read_cache.find(self.finalized()?).ok()
    }

    fn open_through_cache(&self, capacity: usize) -> FsResult<Arc<ReplicaView>> {
        let Some(block) = self.finalized() else { return self.open().map(Arc::new) };
        let cache = &self.folder.read_cache;
        let version = match cache.find(block) {
            Ok(view) => return Ok(view),
            Err(version) => version,
        };
        let view = Arc::new(self.open()?);
        if self.finalized() == Some(view.block) {
            cache.keep(&view, version, capacity);
        }
        Ok(view)
    }

    /// Its block, if the replica is finalised and nothing is changing it.
    fn finalized(&self) -> Option<Block> {
        let catalog = self.catalog.lock();
        let entry = catalog.get(self.id)?;
        let is_at_rest = entry.volume == self.volume
            && entry.replica.block.stamp >= self.stamp
            && entry.replica.state == ReplicaState::Finalized
            && !catalog.is_claimed(self.id);
        is_at_rest.then_some(entry.replica.block)
    }

    fn open(&self) -> FsResult<ReplicaView> {
        let &Self { ref catalog, ref folder, volume, id, stamp } = self;
        for _ in 0..MOST_TRIES {
            let before = catalog.lock();
            let entry = before.get(id);
            let growing = before.growing.get(&id).cloned();
            drop(before);
            let entry = entry.filter(|entry| entry.replica.block.stamp >= stamp);
            let entry = entry.ok_or_else(|| no_replica(id, stamp))?;
            let block = entry.replica.block;
            if entry.volume != volume {
                break;
            }
            if let Some(growing) = growing {
                return Ok(ReplicaView {
                    file: growing.file,
                    block,
                    last_checksum: growing.visible.tail,
                });
            }
            let opened = folder.open_replica(entry.name(), Access::Read).and_then(|file| {
                Ok(ReplicaView { last_checksum: file.read_end(block.length)?.tail, file, block })
            });
            // No lock has kept a rename or an append out, so look whether one has come.
            let after = catalog.lock();
            let is_unchanged = after.get(id) == Some(entry) && !after.growing.contains_key(&id);
            if is_unchanged && (opened.is_ok() || !after.is_claimed(id)) {
                return opened.map_err(unreadable);
            }
        }
        Err(being_changed(id))
    }
}
