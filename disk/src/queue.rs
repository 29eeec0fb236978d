//! Runs blocking file work for one folder on threads of its own, so that a disk that hangs holds
//! nothing that another needs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use crate::backend::{Threads, Work};
use crate::job::Job;
use crate::{Disk, DiskError, During};

/// A call's wait is counted in this many steps, so a pause of this process counts as one at most.
const STEPS_TO_LIMIT: u32 = 30;
const SHORTEST_STEP: Duration = Duration::from_millis(10);

/// Jobs for one disk. A job must hold no lock over a disk call, since that call may never return.
/// Clones are the same queue.
#[derive(Clone)]
pub struct Queue(Arc<QueueState>);

struct QueueState {
    path: PathBuf,
    threads: Box<dyn Threads>,
    /// One for each thread.
    slots: Arc<Semaphore>,
    /// After this long, a call counts as hung.
    limit: Duration,
    running: Mutex<Vec<Arc<Job>>>,
    /// Signals that a job has ended, or is hung.
    changed: Notify,
    brief: Mutex<Option<BriefWork>>,
}

/// The one job that does all brief work for as long as there is any, and what waits for it.
struct BriefWork {
    job: Arc<Job>,
    waiting: Vec<Work>,
}

impl QueueState {
    fn do_brief_work(&self) {
        loop {
            let mut brief = self.brief.lock();
            brief.take_if(|brief| brief.waiting.is_empty());
            let Some(BriefWork { waiting, .. }) = &mut *brief else { return };
            let taken = std::mem::take(waiting);
            drop(brief);
            for work in taken {
                work();
            }
        }
    }
}

/// Makes `work` send its result, or its panic, to the receiver.
fn with_reply<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (impl FnOnce() + Send, oneshot::Receiver<std::thread::Result<T>>) {
    let (reply, outcome) = oneshot::channel();
    let replying = move || {
        // If nobody waits any more, the result is dropped here.
        let _ = reply.send(catch_unwind(AssertUnwindSafe(work)));
    };
    (replying, outcome)
}

impl Disk {
    /// A queue with up to `threads` threads, which are made when they are needed. With a `limit`, a
    /// call that takes that long counts as hung, and a task of the current runtime watches for
    /// that.
    pub fn queue(
        &self,
        path: &Path,
        threads: usize,
        limit: Option<Duration>,
    ) -> Result<Queue, DiskError> {
        let state = Arc::new(QueueState {
            path: path.to_owned(),
            // One more for brief work.
            threads: self.0.threads(threads + 1).during("start threads for", path)?,
            slots: Arc::new(Semaphore::new(threads)),
            limit: limit.unwrap_or(Duration::MAX),
            running: Mutex::default(),
            changed: Notify::new(),
            brief: Mutex::default(),
        });
        if let Some(limit) = limit {
            let step = (limit / STEPS_TO_LIMIT).max(SHORTEST_STEP);
            tokio::spawn(watch_for_hangs(Arc::downgrade(&state), step));
        }
        Ok(Queue(state))
    }
}

/// Adds each `step` to the wait of every running job, and wakes the callers of those that hang.
async fn watch_for_hangs(queue: Weak<QueueState>, step: Duration) {
    loop {
        tokio::time::sleep(step).await;
        let Some(queue) = queue.upgrade() else { return };
        for job in queue.running.lock().iter() {
            job.add_wait(step);
            if job.waited() >= queue.limit {
                job.hung.notify_waiters();
                queue.changed.notify_waiters();
            }
        }
    }
}

impl Queue {
    /// Runs `work` once a thread is free. If this future is dropped after that, the work goes on.
    ///
    /// It fails as [`DiskError::Hung`] if one of the work's calls hangs, or if every thread is in
    /// a call that does. In the first case the work also goes on.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, DiskError> {
        let slot = self.acquire_slot().await?;
        let (work, outcome) = with_reply(work);
        let job = Arc::<Job>::default();
        self.start(Arc::clone(&job), Some(slot), work);
        self.unless_hung(&job, outcome).await
    }

    /// For work that takes microseconds, which is less than waking a thread does. All such work
    /// shares one thread, so it fails as [`DiskError::Hung`] if any of it hangs.
    pub async fn run_brief<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, DiskError> {
        let (work, outcome) = with_reply(work);
        let job = self.add_brief(Box::new(work))?;
        self.unless_hung(&job, outcome).await
    }

    /// Returns the job that will run `work`.
    fn add_brief(&self, work: Work) -> Result<Arc<Job>, DiskError> {
        let mut brief = self.0.brief.lock();
        if let Some(BriefWork { job, waiting }) = &mut *brief {
            if job.waited() >= self.0.limit {
                return Err(self.hang_error());
            }
            waiting.push(work);
            return Ok(Arc::clone(job));
        }
        let job = Arc::<Job>::default();
        *brief = Some(BriefWork { job: Arc::clone(&job), waiting: vec![work] });
        drop(brief);
        let queue = Arc::clone(&self.0);
        self.start(Arc::clone(&job), None, move || queue.do_brief_work());
        Ok(job)
    }

    async fn unless_hung<T>(
        &self,
        job: &Job,
        outcome: oneshot::Receiver<std::thread::Result<T>>,
    ) -> Result<T, DiskError> {
        tokio::select! {
            biased;
            Ok(outcome) = outcome => Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic))),
            () = job.hung.notified() => Err(self.hang_error()),
        }
    }

    /// Has `work` run however long that takes, for a clean-up that cannot wait or be refused.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        self.start(Arc::default(), None, work);
    }

    /// How long the slowest of the present calls has waited. Always zero without a limit.
    pub fn longest_wait(&self) -> Duration {
        self.0.running.lock().iter().map(|job| job.waited()).max().unwrap_or_default()
    }

    /// Waits until no job runs, except those that are hung.
    pub async fn settled(&self) {
        loop {
            let changed = self.0.changed.notified();
            if self.are_all_hung() {
                return;
            }
            changed.await;
        }
    }

    fn are_all_hung(&self) -> bool {
        self.0.running.lock().iter().all(|job| job.waited() >= self.0.limit)
    }

    fn hang_error(&self) -> DiskError {
        DiskError::Hung { path: self.0.path.clone(), limit: self.0.limit }
    }

    /// Waits for a free thread, unless every thread is in a call that hangs.
    async fn acquire_slot(&self) -> Result<OwnedSemaphorePermit, DiskError> {
        let jammed = async {
            loop {
                let changed = self.0.changed.notified();
                if self.longest_wait() >= self.0.limit && self.are_all_hung() {
                    return;
                }
                changed.await;
            }
        };
        tokio::select! {
            biased;
            Ok(slot) = Arc::clone(&self.0.slots).acquire_owned() => Ok(slot),
            () = jammed => Err(self.hang_error()),
        }
    }

    fn start(
        &self,
        job: Arc<Job>,
        slot: Option<OwnedSemaphorePermit>,
        work: impl FnOnce() + Send + 'static,
    ) {
        self.0.running.lock().push(Arc::clone(&job));
        let running = RunningJob { queue: Arc::clone(&self.0), job, slot };
        self.0.threads.spawn(Box::new(move || {
            running.job.run(work);
            drop(running);
        }));
    }
}

/// A job counts as running until this is dropped.
struct RunningJob {
    queue: Arc<QueueState>,
    job: Arc<Job>,
    slot: Option<OwnedSemaphorePermit>,
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        // First, or a waiter could find only hung jobs and no free slot.
        self.slot = None;
        self.queue.running.lock().retain(|other| !Arc::ptr_eq(other, &self.job));
        self.queue.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(30);

    fn queue_of(threads: usize) -> Queue {
        Disk::local().queue(Path::new("/volume"), threads, Some(LIMIT)).unwrap()
    }

    /// Work that blocks until the sender is dropped.
    fn stuck() -> (mpsc::Sender<()>, impl FnOnce() + Send) {
        let (release, released) = mpsc::channel();
        (release, move || assert!(released.recv().is_err()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_call_is_given_up_and_a_queue_of_only_such_refuses_at_once() {
        let queue = queue_of(1);
        let (release, work) = stuck();
        let (hung, behind) = tokio::join!(queue.run(work), queue.run(|| ()));
        for outcome in [hung, behind] {
            assert_eq!(outcome.unwrap_err().to_string(), "/volume has not answered for 30s");
        }
        let start = tokio::time::Instant::now();
        assert!(queue.run(|| ()).await.is_err());
        assert_eq!(start.elapsed(), Duration::ZERO);

        tokio::time::resume();
        let ended = queue.0.changed.notified();
        drop(release);
        ended.await;
        while queue.longest_wait() > Duration::ZERO {
            tokio::task::yield_now().await;
        }
        assert_eq!(queue.run(|| 7).await.unwrap(), 7);
    }

    #[tokio::test(start_paused = true)]
    async fn brief_work_behind_a_hung_piece_is_given_up_and_then_refused_at_once() {
        let queue = queue_of(1);
        let (_release, work) = stuck();
        let (hung, behind) = tokio::join!(queue.run_brief(work), queue.run_brief(|| ()));
        assert!(hung.is_err() && behind.is_err());
        let start = tokio::time::Instant::now();
        assert!(queue.run_brief(|| ()).await.is_err());
        assert_eq!(start.elapsed(), Duration::ZERO);

        tokio::time::resume();
        assert_eq!(queue.run(|| 7).await.unwrap(), 7);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_of_the_process_is_not_held_against_the_disk() {
        let queue = queue_of(1);
        let (_release, work) = stuck();
        queue.spawn(work);
        tokio::task::yield_now().await;
        tokio::time::advance(10 * LIMIT).await;
        tokio::task::yield_now().await;
        assert_eq!(queue.longest_wait(), LIMIT / STEPS_TO_LIMIT);
    }
}
