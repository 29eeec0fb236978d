//! The audit log. Calls add lines to a buffer, and a thread writes that out, so no call waits for
//! the log's disk. If that falls too far behind, lines are dropped and counted.

mod line;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::line::CachedTexts;
pub(crate) use self::line::{AuditEvent, AuditLine};

/// Of lines that wait to be written.
const MOST_BYTES: usize = if cfg!(test) { 1000 } else { 16 << 20 };
/// Between two writes, so that a busy namenode makes few.
const PAUSE: Duration = Duration::from_millis(10);
/// How long a stop waits for the last lines to be written.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(crate) struct AuditLog(Arc<LineQueue>);

#[derive(Default)]
struct LineQueue {
    queued: Mutex<QueuedLines>,
    changed: Condvar,
}

#[derive(Default)]
struct QueuedLines {
    text: String,
    cached_texts: CachedTexts,
    dropped_lines: u64,
    is_writing: bool,
    is_closed: bool,
}

impl AuditLog {
    pub fn start(file: impl Write + Send + 'static) -> io::Result<Self> {
        let queue = Arc::<LineQueue>::default();
        let log = Self(Arc::clone(&queue));
        std::thread::Builder::new().name("audit".into()).spawn(move || queue.write_all(file))?;
        Ok(log)
    }

    pub fn add(&self, line: &AuditLine<'_>) {
        let QueuedLines { text, cached_texts, dropped_lines, .. } = &mut *self.0.queued.lock();
        if text.len() >= MOST_BYTES {
            if *dropped_lines == 0 {
                tracing::error!(
                    "the audit log's disk does not keep up, so lines are being dropped"
                );
            }
            *dropped_lines += 1;
            return;
        }
        if text.is_empty() {
            self.0.changed.notify_all();
        }
        line.append_to(text, cached_texts);
    }

    /// Waits, for a bounded time, until all lines so far are written. This blocks.
    pub fn flush(&self) {
        let is_behind = |all: &mut QueuedLines| all.is_writing || !all.text.is_empty();
        self.0.changed.wait_while_for(&mut self.0.queued.lock(), is_behind, CLOSING_TIME);
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.0.queued.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl LineQueue {
    fn write_all(&self, mut file: impl Write) {
        let mut batch = String::new();
        let mut lost_lines = 0;
        while let Some(dropped_lines) = self.take_batch(&mut batch) {
            if let Err(error) = file.write_all(batch.as_bytes()) {
                if lost_lines == 0 {
                    tracing::error!("cannot write the audit log, so lines are being lost: {error}");
                }
                lost_lines += dropped_lines + batch.lines().count() as u64;
            } else {
                let lost = std::mem::take(&mut lost_lines) + dropped_lines;
                if lost > 0 {
                    tracing::error!("the audit log is written again, and lacks up to {lost} lines");
                }
            }
            batch.clear();
            self.queued.lock().is_writing = false;
            self.changed.notify_all();
            std::thread::sleep(PAUSE);
        }
    }

    /// Swaps the buffer for the empty `batch`, and says how many lines were dropped after it.
    /// `None` once the log is closed.
    fn take_batch(&self, batch: &mut String) -> Option<u64> {
        debug_assert!(batch.is_empty(), "the last batch would be written twice");
        let mut queued = self.queued.lock();
        self.changed.wait_while(&mut queued, |all| all.text.is_empty() && !all.is_closed);
        std::mem::swap(&mut queued.text, batch);
        queued.is_writing = !batch.is_empty();
        queued.is_writing.then(|| std::mem::take(&mut queued.dropped_lines))
    }
}

#[test]
fn a_disk_that_hangs_costs_bounded_memory_and_holds_up_no_call() {
    use std::sync::mpsc::{SyncSender, sync_channel};

    struct Rendezvous(SyncSender<usize>);

    impl Write for Rendezvous {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.send(bytes.len()).map(|()| bytes.len()).map_err(io::Error::other)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let (sender, written) = sync_channel(0);
    let log = AuditLog::start(Rendezvous(sender)).unwrap();
    for _ in 0..10_000 {
        log.add(&line::sample(AuditEvent::named("open")));
    }
    drop(log);
    assert!((MOST_BYTES..3 * MOST_BYTES).contains(&written.iter().sum()));
}
