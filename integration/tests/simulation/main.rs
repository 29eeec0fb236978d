//! A whole cluster in one process, on simulated disks and in simulated time. Everything follows from
//! a seed, so a failure replays. `integration/simulate` runs any seeds.
#![allow(clippy::unwrap_used, reason = "a failure is a panic")]

mod campaign;
mod cluster;
mod faults;
mod files;
mod group;
mod impostors;
mod repair;
mod retirement;
mod round;
mod runner;
mod stalls;
mod users;
mod volumes;
mod witnesses;
mod world;

use crate::runner::for_each_seed;

/// About a minute's worth, on two cores.
const USUAL_SEEDS: [u64; 2] = [1, 24];

#[test]
fn every_promise_holds_through_random_faults() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = setting("SIMULATION_FIRST", USUAL_SEEDS[0]);
    let last = setting("SIMULATION_LAST", USUAL_SEEDS[1]);
    let results = for_each_seed(first..=last, campaign::run);
    let faults = |result: &String| result.split(' ').next().unwrap().parse::<usize>().unwrap();
    println!("{} faults in {} seeds", results.iter().map(faults).sum::<usize>(), results.len());
}

#[test]
fn a_seed_replays_to_the_byte() {
    let results = for_each_seed([4, 4].into_iter(), campaign::run);
    assert_eq!(results[0], results[1]);
}
