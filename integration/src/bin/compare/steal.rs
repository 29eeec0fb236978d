//! The share of this machine's processor time that its hypervisor gave to others.

use std::process::{Command, ExitCode};

use crate::record;

/// A run with more does not count.
pub const MAX_PERCENT: f64 = 10.0;
pub const WORK: &str = "stolen";

/// The stolen time and all time since boot, in ticks.
fn ticks() -> (f64, f64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    // user, nice, system, idle, iowait, irq, softirq and steal; the guest times are within user.
    let kinds = stat.split_whitespace().skip(1).take(8);
    let kinds: Vec<f64> = kinds.map(|ticks| ticks.parse().unwrap()).collect();
    (kinds[7], kinds.iter().sum())
}

/// Runs `command`, and records how much was stolen meanwhile.
pub fn watch(part: &str, command: &[String]) -> ExitCode {
    let (stolen_before, all_before) = ticks();
    let status = Command::new(&command[0]).args(&command[1..]).status().unwrap();
    let (stolen, all) = ticks();
    record(WORK, part, 100.0 * (stolen - stolen_before) / (all - all_before));
    if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
