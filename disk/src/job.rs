//! One piece of work in a queue, and how long its present disk call has gone unanswered.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

thread_local! {
    static CURRENT_JOB: RefCell<Option<Arc<Job>>> = const { RefCell::new(None) };
}

/// Restarts the wait of this thread's job, because the disk has answered a call. So a job of many
/// calls does not count as hung, however long it takes.
pub(crate) fn note_answer() {
    CURRENT_JOB.with_borrow(|job| {
        if let Some(job) = job {
            job.waited_ms.store(0, Ordering::Relaxed);
        }
    });
}

#[derive(Default)]
pub(crate) struct Job {
    /// Since the disk last answered it.
    waited_ms: AtomicU64,
    /// Signals that the wait has reached the queue's limit.
    pub hung: Notify,
}

impl Job {
    pub fn waited(&self) -> Duration {
        Duration::from_millis(self.waited_ms.load(Ordering::Relaxed))
    }

    pub fn add_wait(&self, time: Duration) {
        self.waited_ms.fetch_add(time.as_millis() as u64, Ordering::Relaxed);
    }

    /// Runs `work` on this thread, and credits this job with the disk's answers meanwhile.
    pub fn run(self: &Arc<Self>, work: impl FnOnce()) {
        let outer = CURRENT_JOB.replace(Some(Arc::clone(self)));
        work();
        CURRENT_JOB.set(outer);
    }
}
