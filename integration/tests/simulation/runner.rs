//! Runs each simulation in a process of its own, since libraries keep random state for the whole
//! process. A test starts its own binary again, and the same test then finds its seed.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::world::log;

const SEED: &str = "SIMULATION_SEED";
/// Which of the allowed processors to run on.
const LANE: &str = "SIMULATION_LANE";
const RESULT: &str = "result: ";
/// In real time. A run that takes this long is stuck.
const TIME_LIMIT: &str = "600s";

static ENTROPY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let built = tempfile::NamedTempFile::new_in(folder).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/simulation/entropy.c");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(built.path()).arg(source);
    assert!(compile.status().unwrap().success());
    let library = folder.join("simulation-entropy.so");
    built.persist(&library).unwrap();
    library
});

/// Runs `simulation` for each of `seeds`, on all processors, and returns what each has returned.
/// A test may call this only once.
pub fn for_each_seed(
    seeds: impl Iterator<Item = u64> + Send,
    simulation: impl FnOnce(u64) -> String,
) -> Vec<String> {
    if let Ok(seed) = std::env::var(SEED) {
        run_here(seed.parse().unwrap(), simulation);
    }
    let test = thread::current().name().unwrap().to_owned();
    let seeds = Mutex::new(seeds);
    let outcomes = Mutex::new(Vec::new());
    let next_seed = || seeds.lock().next();
    thread::scope(|scope| {
        for lane in 0..thread::available_parallelism().unwrap().get() {
            let (test, outcomes) = (&test, &outcomes);
            scope.spawn(move || {
                while let Some(seed) = next_seed() {
                    let outcome = run_apart(test, seed, lane);
                    outcomes.lock().push((seed, outcome));
                }
            });
        }
    });
    let outcomes = outcomes.into_inner();
    let failed = outcomes.iter().filter(|(_, result)| result.is_none()).map(|&(seed, _)| seed);
    assert_eq!(failed.collect::<Vec<_>>(), [0; 0], "integration/simulate SEED replays one");
    outcomes.into_iter().filter_map(|(_, result)| result).collect()
}

/// For a test of one situation.
pub fn simulate(situation: impl FnOnce(u64)) {
    const SEEDS: RangeInclusive<u64> = 1..=2;
    for_each_seed(SEEDS, |seed| {
        situation(seed);
        "passed".into()
    });
}

fn run_apart(test: &str, seed: u64, lane: usize) -> Option<String> {
    let output = Command::new("timeout")
        .args([TIME_LIMIT, "env"])
        .arg(format!("LD_PRELOAD={}", ENTROPY.display()))
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture", "--include-ignored"])
        .env(SEED, seed.to_string())
        .env(LANE, lane.to_string())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let result = stdout.split_once(RESULT).map(|(_, result)| result.trim().to_owned());
    match &result {
        Some(result) => println!("seed {seed}: {result}"),
        None if output.status.code() == Some(124) => {
            println!(
                "seed {seed} is stuck: a task never waits, or a lock is held over a disk call"
            );
        }
        None => println!("seed {seed} has failed"),
    }
    result
}

fn run_here(seed: u64, simulation: impl FnOnce(u64) -> String) -> ! {
    stay_on_one_processor();
    fastrand::seed(seed);
    log::start();
    // A runtime would catch a daemon's panic, and go on.
    let describe = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log::print_end();
        describe(panic);
        std::process::exit(1);
    }));
    let result = simulation(seed);
    println!("{RESULT}{result}");
    std::process::exit(0)
}

/// The threads take turns, which is quickest on one processor.
fn stay_on_one_processor() {
    let allowed = sched_getaffinity(None).unwrap();
    let lane = std::env::var(LANE).unwrap().parse().unwrap();
    let mut processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
    let mut one = CpuSet::new();
    one.set(processors.nth(lane).unwrap());
    sched_setaffinity(None, &one).unwrap();
}
