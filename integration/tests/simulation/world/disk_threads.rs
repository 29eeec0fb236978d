//! Runs a process's disk work on real threads, one at a time. A thread hands control back at each
//! call that takes time, so the rest of the cluster runs, and faults strike, in the middle of a job.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use verbline_disk::simulation::{CallKind, Scheduler, Work};

use super::time;

/// Which calls to a volume do not return.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hang {
    All,
    /// The cache still answers the others.
    Syncs,
}

/// By volume. They outlast processes.
pub type Hangs = Arc<Mutex<BTreeMap<PathBuf, Hang>>>;

pub struct DiskThreads {
    hangs: Hangs,
    state: Mutex<State>,
}

struct State {
    random: Rng,
    waiting: Vec<Job>,
    is_killed: bool,
}

struct Job {
    due: Duration,
    next: Next,
}

enum Next {
    Start(Work),
    Call(Worker, Call),
}

struct Call {
    path: PathBuf,
    kind: CallKind,
}

/// A thread that runs only between an order and its answer.
struct Worker {
    /// With `None`, it goes on with its call.
    orders: Sender<Option<Work>>,
    /// With `None`, its job has ended.
    answers: Receiver<Option<Call>>,
}

/// The other ends, in the worker's thread.
struct Baton {
    orders: Receiver<Option<Work>>,
    answers: Sender<Option<Call>>,
}

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

thread_local! {
    static BATON: OnceCell<Baton> = const { OnceCell::new() };
}

impl Worker {
    fn idle() -> Self {
        IDLE.lock().pop().unwrap_or_else(Self::new)
    }

    fn new() -> Self {
        let (orders, own_orders) = channel();
        let (own_answers, answers) = channel();
        let seed = fastrand::u64(..);
        std::thread::spawn(move || {
            fastrand::seed(seed);
            BATON.with(|baton| {
                let baton =
                    baton.get_or_init(|| Baton { orders: own_orders, answers: own_answers });
                while let Ok(Some(work)) = baton.orders.recv() {
                    work();
                    baton.answers.send(None).unwrap();
                }
            });
        });
        Self { orders, answers }
    }
}

impl DiskThreads {
    pub fn new(hangs: Hangs, random: Rng) -> Arc<Self> {
        let state = State { random, waiting: Vec::new(), is_killed: false };
        Arc::new(Self { hangs, state: Mutex::new(state) })
    }

    fn is_hung(&self, Call { path, kind }: &Call) -> bool {
        self.hangs.lock().iter().any(|(volume, &hang)| {
            path.starts_with(volume) && (hang == Hang::All || *kind == CallKind::Sync)
        })
    }

    fn can_run(&self, job: &Job) -> bool {
        !matches!(&job.next, Next::Call(_, call) if self.is_hung(call))
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.state.lock().waiting.iter().filter(|job| self.can_run(job)).map(|job| job.due).min()
    }

    /// Returns whether there was any to run.
    pub fn run_due_jobs(&self) -> bool {
        let is_due = |job: &mut Job| job.due <= time::now() && self.can_run(job);
        let mut state = self.state.lock();
        let mut due: Vec<_> = state.waiting.extract_if(.., is_due).collect();
        state.random.shuffle(&mut due);
        drop(state);
        let has_any = !due.is_empty();
        due.into_iter().for_each(|job| self.run(job));
        has_any
    }

    /// Lets every job run to its end, on a disk that no longer takes their calls.
    pub fn clear_away(&self) {
        self.state.lock().is_killed = true;
        let next = || self.state.lock().waiting.pop();
        while let Some(job) = next() {
            self.run(job);
        }
    }

    fn run(&self, job: Job) {
        let (worker, order) = match job.next {
            Next::Start(work) => (Worker::idle(), Some(work)),
            Next::Call(worker, _) => (worker, None),
        };
        worker.orders.send(order).unwrap();
        let Some(call) = worker.answers.recv().unwrap() else {
            IDLE.lock().push(worker);
            return;
        };
        let mut state = self.state.lock();
        let longest_ms = match (call.kind, state.random.u8(..50)) {
            (CallKind::Sync, 0) => 400,
            (CallKind::Sync, _) => 10,
            (CallKind::Cached, _) => 3,
        };
        let due = time::now() + Duration::from_millis(state.random.u64(..=longest_ms));
        state.waiting.push(Job { due, next: Next::Call(worker, call) });
    }
}

impl Scheduler for DiskThreads {
    fn spawn(&self, work: Work) {
        self.state.lock().waiting.push(Job { due: time::now(), next: Next::Start(work) });
    }

    fn before_call(&self, path: &Path, kind: CallKind) {
        BATON.with(|baton| {
            let baton = baton.get().expect("a disk is called outside its queue");
            let call = Call { path: path.to_owned(), kind };
            let takes_time = {
                let mut state = self.state.lock();
                let is_slow = kind == CallKind::Sync || state.random.u8(..20) == 0;
                !state.is_killed && (is_slow || self.is_hung(&call))
            };
            if takes_time {
                baton.answers.send(Some(call)).unwrap();
                baton.orders.recv().unwrap();
            }
        });
    }
}
