//! The simulated time, of which each process has only one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

/// The resolution of tokio's timers.
pub const TICK: Duration = Duration::from_millis(1);
const START: Duration = Duration::from_secs(1_800_000_000);

static NOW_MS: AtomicU64 = AtomicU64::new(0);

/// Since the start of the simulation.
pub fn now() -> Duration {
    Duration::from_millis(NOW_MS.load(Ordering::Relaxed))
}

pub fn time_of_day() -> SystemTime {
    SystemTime::UNIX_EPOCH + START + now()
}

pub(super) fn advance_to(time: Duration) {
    NOW_MS.store(time.as_millis() as u64, Ordering::Relaxed);
}
