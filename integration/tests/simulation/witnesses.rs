//! Clients that share two registers, and whose history must be linearizable. No fault stops them, and
//! they keep trying for long, so nearly every outcome is known.
//!
//! One register is a directory's time, and the other whether a name is taken. A change that took
//! effect twice, or a read from old state, has no place in any order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use parking_lot::Mutex;
use porcupine_rs::{Model, Operation, check_operations};
use verbline_client::{Client, ErrorKind, Result};

use crate::cluster::Cluster;

const WITNESSES: usize = 3;
const TIMED: &str = "/timed";
const NAME: &str = "/name";

#[derive(Debug, Clone, Copy)]
enum Step {
    SetTime(u64),
    ReadTime(u64),
    /// With whether it has succeeded, if that is known.
    Take(Option<bool>),
    Free(Option<bool>),
    SeeTaken(bool),
}

#[derive(Debug, Clone)]
struct Registers;

impl Model for Registers {
    /// Each register is checked apart. The name is taken if this is 1.
    type State = u64;
    type Op = Step;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let is_of_time = |operation: &Operation<Self>| {
            matches!(operation.op, Step::SetTime(_) | Step::ReadTime(_))
        };
        let (of_time, of_name) = history.iter().cloned().partition(is_of_time);
        vec![of_time, of_name]
    }

    fn init() -> u64 {
        0
    }

    fn step(&state: &u64, step: &Step) -> (bool, u64) {
        match *step {
            Step::SetTime(time) => (true, time),
            Step::ReadTime(time) => (time == state, state),
            Step::Take(outcome) => (outcome.is_none_or(|has_taken| has_taken == (state == 0)), 1),
            Step::Free(outcome) => (outcome.is_none_or(|has_freed| has_freed == (state == 1)), 0),
            Step::SeeTaken(is_taken) => (is_taken == (state == 1), state),
        }
    }
}

#[derive(Default)]
pub struct Witnesses {
    pub are_resting: AtomicBool,
    /// All processes take turns, so counting their steps gives the true order.
    clock: AtomicI64,
    history: Mutex<Vec<Operation<Registers>>>,
}

fn set_time(client: &Client, ms: u64) -> impl Future<Output = Result<()>> {
    client.set_times(TIMED, Some(SystemTime::UNIX_EPOCH + Duration::from_millis(ms)), None)
}

/// `None` if it has failed in any other way than `refusal`.
fn has_succeeded<T>(outcome: Result<T>, refusal: ErrorKind) -> Option<bool> {
    outcome.map_or_else(|error| (error.kind() == refusal).then_some(false), |_| Some(true))
}

impl Witnesses {
    pub fn start(cluster: &mut Cluster) -> Arc<Self> {
        cluster.ask(async |client| {
            client.create_dir(TIMED).await.unwrap();
            set_time(&client, 0).await.unwrap();
        });
        let witnesses = Arc::<Self>::default();
        let usual = cluster.config.clone();
        cluster.config.set("dfs.client.retry.time", "5m");
        for number in 0..WITNESSES {
            let host = cluster.world.add_host(format!("witness{number}"));
            let random = cluster.world.random.fork();
            let all = Arc::clone(&witnesses);
            // One only reads, and so stays with a deposed leader for as long as that answers.
            let kinds = if number == 0 { 2 } else { 5 };
            cluster.start_client(host, async move |client| all.run(client, random, kinds).await);
        }
        cluster.config = usual;
        witnesses
    }

    async fn run(&self, client: Client, mut random: Rng, kinds: u8) -> crate::world::Exit {
        loop {
            tokio::time::sleep(Duration::from_millis(random.u64(1..400))).await;
            if !self.are_resting.load(Ordering::Relaxed) {
                self.take_step(&client, random.u8(..kinds)).await;
            }
        }
    }

    async fn take_step(&self, client: &Client, kind: u8) {
        let call_time = self.clock.fetch_add(1, Ordering::Relaxed) + 1;
        // Until its outcome is known, a change may take effect at any later time.
        let unknown = match kind {
            2 => Some(Step::SetTime(call_time as u64)),
            3 => Some(Step::Take(None)),
            4 => Some(Step::Free(None)),
            _ => None,
        };
        let place = unknown.map(|step| self.record(step, call_time, i64::MAX));
        let known = match kind {
            0 => client.status(TIMED).await.ok().map(|status| Step::ReadTime(status.modified_ms)),
            1 => has_succeeded(client.status(NAME).await, ErrorKind::NotFound).map(Step::SeeTaken),
            2 => set_time(client, call_time as u64).await.ok().and(unknown),
            3 => has_succeeded(client.create_dir(NAME).await, ErrorKind::AlreadyExists)
                .map(|outcome| Step::Take(Some(outcome))),
            _ => has_succeeded(client.remove(NAME).await, ErrorKind::NotFound)
                .map(|outcome| Step::Free(Some(outcome))),
        };
        let Some(step) = known else {
            // So that a refusal that lasts, as in safe mode, leaves few such doubts.
            return tokio::time::sleep(Duration::from_secs(10)).await;
        };
        let return_time = self.clock.fetch_add(1, Ordering::Relaxed) + 1;
        let place = place.unwrap_or_else(|| self.record(step, call_time, return_time));
        let operation = &mut self.history.lock()[place];
        operation.op = step;
        operation.return_time = return_time;
    }

    fn record(&self, op: Step, call_time: i64, return_time: i64) -> usize {
        let mut history = self.history.lock();
        history.push(Operation { client_id: None, call_time, return_time, op, metadata: None });
        history.len() - 1
    }

    /// Returns the number of steps.
    pub fn check(&self) -> usize {
        let history = self.history.lock();
        assert!(history.len() > 50, "too little was done");
        assert!(check_operations(&history), "the history is not linearizable");
        history.len()
    }
}

#[test]
fn the_checker_refuses_a_stale_read_and_a_change_that_acts_twice() {
    use Step::{Free, ReadTime, SeeTaken, SetTime, Take};
    let is_linearizable = |steps: &[(Step, i64, i64)]| {
        let witnesses = Witnesses::default();
        for &(step, call_time, return_time) in steps {
            witnesses.record(step, call_time, return_time);
        }
        check_operations(&witnesses.history.lock())
    };
    assert!(is_linearizable(&[(SetTime(1), 1, 4), (ReadTime(0), 2, 3)]));
    assert!(!is_linearizable(&[(SetTime(1), 1, 2), (ReadTime(0), 3, 4)]));
    let twice = [(Take(Some(true)), 1, 6), (Free(Some(true)), 2, 3), (SeeTaken(true), 4, 5)];
    assert!(!is_linearizable(&twice));
}
