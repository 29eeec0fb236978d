//! Writes and syncs the journal's batches, in the queue of its disk.
//!
//! A failed sync is never retried, since the kernel may have dropped the pages: the journal fails
//! for good. So it does if its file has lost its name or its bytes.
//!
//! The file only grows, and its length is always that of its batches. A copy that is read from
//! start to end is therefore a prefix of it, however long the copier pauses.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use verbline_disk::{DiskError, DiskFile, Queue};
use verbline_protocol::{ErrorKind, FsResult};

use super::folder::NameFolder;
use super::journal::Shared;
use super::segment::GROWTH;
use super::{batch, refusal};

/// How long after the last batch an empty one follows, to record that it was synced.
const SEAL_DELAY: Duration = Duration::from_millis(100);
/// How often an idle journal checks that its file is still in place.
const IDLE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    shared: Arc<Shared>,
    folder: Arc<NameFolder>,
    file: DiskFile,
    landmark: Option<Landmark>,
    synced: u64,
    is_sealed: bool,
    /// Last, so that whoever sees it dropped finds the folder free.
    publish: watch::Sender<FsResult<u64>>,
}

/// The header of a batch that was written, by which to tell that the file is still the same.
struct Landmark {
    offset: u64,
    header: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Write,
    /// Seal the last batch, or else check the file.
    Rest,
    Close,
}

impl Writer {
    pub fn new(
        shared: Arc<Shared>,
        folder: Arc<NameFolder>,
        file: DiskFile,
        synced: u64,
        publish: watch::Sender<FsResult<u64>>,
    ) -> Self {
        Self { shared, folder, file, landmark: None, synced, is_sealed: true, publish }
    }

    /// Runs until the journal is closed, or fails.
    pub async fn run(mut self, queue: Queue) {
        loop {
            let chore = self.next_chore().await;
            let job = move || match self.carry_out(chore) {
                Ok(()) => (chore != Chore::Close).then_some(self),
                Err(error) => {
                    self.fail(&error);
                    None
                }
            };
            let Ok(Some(writer)) = queue.run(job).await else { return };
            self = writer;
        }
    }

    async fn next_chore(&self) -> Chore {
        let rest_at = Instant::now() + if self.is_sealed { IDLE_CHECK } else { SEAL_DELAY };
        loop {
            {
                let unwritten = self.shared.unwritten.lock();
                if unwritten.is_closed {
                    return Chore::Close;
                }
                if !unwritten.records.is_empty() || unwritten.next.is_some() || unwritten.wants_room
                {
                    return Chore::Write;
                }
            }
            if timeout_at(rest_at, self.shared.work_added.notified()).await.is_err() {
                return Chore::Rest;
            }
        }
    }

    fn fail(&self, error: &DiskError) {
        let is_displaced = matches!(error, DiskError::Displaced { .. });
        self.shared.is_displaced.store(is_displaced, Ordering::Release);
        let error = ErrorKind::Unavailable
            .because(format_args!("the namenode's journal has failed: {error}"));
        self.publish.send_modify(|synced| *synced = Err(error));
    }

    /// This and all that follow block.
    fn carry_out(&mut self, chore: Chore) -> Result<(), DiskError> {
        if chore != Chore::Rest {
            // The disk need not wait for a task between two batches.
            while self.write_next(false)? {
                self.reserve();
            }
            self.reserve();
        }
        if chore != Chore::Write && !self.write_next(!self.is_sealed)? {
            self.check_in_place()?;
        }
        Ok(())
    }

    /// Writes what is queued as one batch, and turns to the next segment if there is one. Returns
    /// whether there was anything to do.
    fn write_next(&mut self, even_if_empty: bool) -> Result<bool, DiskError> {
        let mut unwritten = self.shared.unwritten.lock();
        let records = std::mem::take(&mut unwritten.records);
        let next = unwritten.next.take();
        let last_index = unwritten.last_index;
        let offset = unwritten.end;
        let has_batch = !records.is_empty() || even_if_empty;
        let end = offset + if has_batch { (batch::HEADER + records.len()) as u64 } else { 0 };
        unwritten.end = end;
        if let Some((staged, _)) = &next {
            unwritten.end = staged.segment.end;
            unwritten.allocated = GROWTH;
            unwritten.lack_of_room = None;
        }
        drop(unwritten);

        if has_batch {
            self.write_batch(offset, &records, last_index)?;
        }
        let Some((staged, done)) = next else { return Ok(has_batch) };
        self.check_in_place()?;
        let file = staged.put_in_place(&self.folder, last_index + 1)?;
        // This gives its reserved space back.
        std::mem::replace(&mut self.file, file).set_length(end)?;
        self.landmark = None;
        // The next segment's name says what a seal would.
        self.is_sealed = true;
        // The checkpoint may have been given up.
        let _ = done.send(());
        Ok(true)
    }

    fn write_batch(&mut self, offset: u64, records: &[u8], last: u64) -> Result<(), DiskError> {
        let bytes = batch::encode(offset, self.synced, records);
        self.file.write_at(offset, &bytes)?;
        self.file.sync()?;
        self.check_in_place()?;
        self.landmark = Some(Landmark { offset, header: bytes[..batch::HEADER].to_vec() });
        self.is_sealed = records.is_empty();
        self.synced = last;
        self.shared.syncs.fetch_add(1, Ordering::Relaxed);
        self.publish.send_modify(|published| *published = Ok(last));
        Ok(())
    }

    /// Keeps space reserved well ahead of the edits, as far as the disk has any.
    fn reserve(&self) {
        let mut unwritten = self.shared.unwritten.lock();
        while unwritten.room() < GROWTH / 2 && !unwritten.is_closed {
            let range = unwritten.allocated..(unwritten.allocated + 1).next_multiple_of(GROWTH);
            drop(unwritten);
            let reserved = self.file.reserve(range.clone());
            unwritten = self.shared.unwritten.lock();
            unwritten.lack_of_room =
                reserved.err().map(|error| refusal("record the change", &error));
            if unwritten.lack_of_room.is_some() {
                break;
            }
            unwritten.allocated = range.end;
        }
        if std::mem::take(&mut unwritten.wants_room) {
            self.shared.room_made.notify_waiters();
        }
    }

    /// Checks that a restart would find the file, and that no older copy has been written over it.
    fn check_in_place(&self) -> Result<(), DiskError> {
        self.file.check_named()?;
        let Some(landmark) = &self.landmark else { return Ok(()) };
        let mut found = [0; batch::HEADER];
        match self.file.read_at(landmark.offset, &mut found) {
            Ok(()) if landmark.header == found => Ok(()),
            Ok(()) | Err(DiskError::Damaged { .. }) => {
                Err(DiskError::Displaced { path: self.file.path().to_owned() })
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut unwritten = self.shared.unwritten.lock();
        unwritten.is_closed = true;
        let unused = unwritten.next.take();
        drop(unwritten);
        drop(unused);
        self.shared.room_made.notify_waiters();
    }
}
