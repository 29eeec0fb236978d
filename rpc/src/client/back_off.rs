//! How long to wait after a failure.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(1);

/// Jitter keeps the clients of a restarted server from all returning at the same moment.
pub(super) fn back_off(failures: u32) -> Duration {
    let ceiling = FIRST.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[test]
fn it_doubles_up_to_its_ceiling_with_jitter() {
    fastrand::seed(1);
    for (failures, ceiling) in [(1, 20), (2, 40), (6, 640), (7, 1000), (u32::MAX, 1000)] {
        let ceiling = Duration::from_millis(ceiling);
        let first = back_off(failures);
        let second = back_off(failures);
        assert!(first != second && (ceiling / 2..=ceiling).contains(&first), "{first:?}");
    }
}
