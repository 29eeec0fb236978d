//! The journal: every edit, durable before anyone learns of it.
//!
//! Edits gather in memory while one thread writes and syncs the batch before them, so many
//! share each sync. A failed sync is never retried, since the kernel may have dropped the pages:
//! the journal fails for good.

mod batch;
mod replay;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use prost::Message;
use tokio::sync::watch;
use verbline_disk::{DiskError, During, FileFormat};
use verbline_protocol::{ClusterId, ErrorKind, FsError, FsResult, Position};

pub(crate) use self::replay::{Replayed, replay};
use crate::edit::Edit;

const FORMAT: FileFormat = FileFormat { magic: *b"VRBLJRNL", version: 1 };
/// The file grows by this many zeros at a time. Written zeros, unlike a reserved extent, leave
/// a sync no metadata to update.
const GROWTH: u64 = 1 << 20;
/// How long after the last batch an empty one follows, to record that it was synced.
const SEAL_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(bytes, tag = 1)]
    cluster_id: Vec<u8>,
}

/// Makes a journal that holds `first`, replacing any other, all at once.
pub(crate) fn create(path: &Path, cluster_id: ClusterId, first: &Edit) -> Result<(), DiskError> {
    let header = Header { cluster_id: cluster_id.0.as_bytes().to_vec() };
    let start = FORMAT.encode(&header).len() as u64;
    let mut records = Vec::new();
    batch::put_record(&mut records, Position { term: 0, index: 1 }, first);
    let mut bytes = batch::encode(start, 0, &records);
    bytes.extend(batch::encode(start + bytes.len() as u64, 1, &[]));
    FORMAT.store(path, &header, &bytes)
}

pub(crate) struct Journal {
    shared: Arc<Shared>,
    /// The last synced index, or why there will be no more.
    synced: watch::Receiver<FsResult<u64>>,
}

struct Shared {
    file: File,
    path: PathBuf,
    queue: Mutex<Queue>,
    work: Condvar,
}

struct Queue {
    records: Vec<u8>,
    last_index: u64,
    /// Where the next batch goes.
    end: u64,
    allocated: u64,
    closed: bool,
}

impl Journal {
    /// Goes on where a replay ended. `lock` is dropped once the journal is closed.
    pub fn resume(replayed: Replayed, lock: impl Send + 'static) -> Result<Self, DiskError> {
        let Replayed { file, path, last, end, allocated, .. } = replayed;
        let queue = Mutex::new(Queue {
            records: Vec::new(),
            last_index: last.index,
            end,
            allocated,
            closed: false,
        });
        let shared = Arc::new(Shared { file, path, queue, work: Condvar::new() });
        let (publish, synced) = watch::channel(Ok(last.index));
        let writer = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("journal".into()).spawn(move || {
            if let Err(error) = writer.write_batches(last.index, &publish) {
                writer.queue.lock().closed = true;
                publish.send_modify(|synced| {
                    *synced = Err(ErrorKind::Unavailable
                        .because(format_args!("the namenode's journal has failed: {error}")))
                });
            }
            drop(lock);
        });
        thread.during("start the writer of", &shared.path)?;
        Ok(Self { shared, synced })
    }

    /// Queues `edit` if there is room for it, after running `apply`. So a full disk refuses an
    /// edit before it takes effect, and one that cannot be applied is never stored.
    pub fn append<T>(
        &self,
        position: Position,
        edit: &Edit,
        apply: impl FnOnce() -> T,
    ) -> FsResult<T> {
        let mut record = Vec::new();
        batch::put_record(&mut record, position, edit);
        self.shared.reserve(record.len())?;
        let applied = apply();
        let mut queue = self.shared.queue.lock();
        queue.records.extend(record);
        queue.last_index = position.index;
        self.shared.work.notify_one();
        Ok(applied)
    }

    /// Waits until every edit up to `index` is on disk.
    pub async fn wait_for(&self, index: u64) -> FsResult<()> {
        let mut synced = self.synced.clone();
        let reached =
            synced.wait_for(|synced| synced.as_ref().map_or(true, |&synced| synced >= index)).await;
        reached.map_err(|_| stopped())?.clone().map(drop)
    }

    pub async fn failed(&self) -> FsError {
        self.wait_for(u64::MAX).await.err().unwrap_or_else(stopped)
    }

    /// Writes what is queued, and waits until the writer has let go of the folder.
    pub async fn close(&self) {
        self.shared.close();
        let mut synced = self.synced.clone();
        while synced.changed().await.is_ok() {}
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.shared.close();
    }
}

fn stopped() -> FsError {
    ErrorKind::RetryLater.because("the namenode is stopping")
}

impl Shared {
    fn close(&self) {
        self.queue.lock().closed = true;
        self.work.notify_one();
    }

    fn reserve(&self, length: usize) -> FsResult<()> {
        let mut queue = self.queue.lock();
        if queue.closed {
            return Err(stopped());
        }
        if queue.records.len() + length > batch::MAX_LENGTH {
            return Err(ErrorKind::RetryLater.because("the journal's disk is not keeping up"));
        }
        // Two batches, in case the writer takes the queue meanwhile, and a seal after each.
        while queue.end + (queue.records.len() + length + 4 * batch::HEADER) as u64
            > queue.allocated
        {
            let grown = self
                .file
                .write_all_at(&vec![0; GROWTH as usize], queue.allocated)
                .during("extend", &self.path);
            grown.map_err(|error| {
                let kind = if error.is_out_of_space() {
                    ErrorKind::NoSpace
                } else {
                    ErrorKind::Unavailable
                };
                kind.because(format_args!("the namenode cannot record the change: {error}"))
            })?;
            queue.allocated += GROWTH;
        }
        Ok(())
    }

    fn write_batches(
        &self,
        mut synced: u64,
        publish: &watch::Sender<FsResult<u64>>,
    ) -> Result<(), DiskError> {
        let mut sealed = true;
        let mut queue = self.queue.lock();
        loop {
            if queue.records.is_empty() && sealed {
                if queue.closed {
                    return Ok(());
                }
                self.work.wait(&mut queue);
                continue;
            }
            if queue.records.is_empty() && !queue.closed {
                self.work.wait_for(&mut queue, SEAL_DELAY);
            }
            let (records, offset, last_index) =
                (std::mem::take(&mut queue.records), queue.end, queue.last_index);
            queue.end += (batch::HEADER + records.len()) as u64;
            sealed = records.is_empty();
            MutexGuard::unlocked(&mut queue, || {
                self.file
                    .write_all_at(&batch::encode(offset, synced, &records), offset)
                    .during("write", &self.path)?;
                self.file.sync_data().during("sync", &self.path)?;
                synced = last_index;
                publish.send_modify(|published| *published = Ok(synced));
                Ok(())
            })?;
        }
    }
}
