//! One simulated process: a runtime of its own, whose clock moves only when it is told to run.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, LocalSet};
use tokio::time::Instant;

use super::disk_threads::DiskThreads;
use super::network::Owner;
use super::time;

/// A process for which nothing has come runs this seldom, so its timers may be that late.
pub const LONGEST_LAG: Duration = Duration::from_millis(20);

/// What a process ends with.
pub type Exit = Result<(), String>;

pub struct Process {
    pub owner: Arc<Owner>,
    pub disk_threads: Arc<DiskThreads>,
    pub is_frozen: bool,
    main: JoinHandle<Exit>,
    tasks: LocalSet,
    runtime: Runtime,
    /// The runtime's clock at the simulated time `born`.
    start: Instant,
    born: Duration,
    has_run_until: Duration,
}

impl Process {
    pub fn new(
        owner: Arc<Owner>,
        disk_threads: Arc<DiskThreads>,
        main: LocalBoxFuture<'static, Exit>,
    ) -> Self {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let tasks = LocalSet::new();
        Self {
            owner,
            disk_threads,
            is_frozen: false,
            main: tasks.spawn_local(main),
            start: runtime.block_on(async { Instant::now() }),
            tasks,
            runtime,
            born: time::now(),
            has_run_until: time::now(),
        }
    }

    pub fn is_woken(&self) -> bool {
        self.owner.is_woken.load(Ordering::Relaxed)
    }

    pub fn run_due_disk_jobs(&self) {
        if self.disk_threads.run_due_jobs() {
            self.owner.is_woken.store(true, Ordering::Relaxed);
        }
    }

    pub fn run_until(&mut self, time: Duration) {
        let is_woken = self.owner.is_woken.swap(false, Ordering::Relaxed);
        if is_woken || time >= self.has_run_until + LONGEST_LAG {
            let end = self.start + (time - self.born);
            self.tasks.block_on(&self.runtime, async { tokio::time::sleep_until(end).await });
            self.has_run_until = time;
        }
    }

    /// It finds that all the time has passed at once, as after SIGCONT.
    pub fn thaw(&mut self) {
        let pause = time::now() - self.has_run_until;
        self.tasks.block_on(&self.runtime, tokio::time::advance(pause));
        self.has_run_until = time::now();
        self.owner.is_woken.store(true, Ordering::Relaxed);
        self.is_frozen = false;
    }

    pub fn take_exit(&mut self) -> Option<Exit> {
        self.main.is_finished().then(|| (&mut self.main).now_or_never().unwrap().unwrap())
    }

    /// Its disk and its sockets must be dead already.
    pub fn clear_away(self) {
        let Self { disk_threads, tasks, runtime, .. } = self;
        disk_threads.clear_away();
        drop(tasks);
        drop(runtime);
        disk_threads.clear_away();
    }
}
