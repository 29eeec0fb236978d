//! A clock that leaves out the time in which this process was stopped, swapped out or starved. The
//! process was not listening then, so that silence must not be blamed on a peer.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use verbline_protocol::{Failure, Verdict};

const SHORTEST_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(500);

/// A clock that stands still while its runtime does. Clones are the same clock.
#[derive(Clone)]
pub struct RunningClock(Arc<Mutex<PauseTally>>);

/// How long this process has been held up, judged by how late a periodic task wakes.
struct PauseTally {
    tick: Duration,
    /// When the ticker counts as held up. `None` once its runtime has ended.
    overdue_at: Option<Instant>,
    /// The sum of the pauses before the last tick.
    earlier_pauses: Duration,
}

impl PauseTally {
    fn total(&self, now: Instant) -> Duration {
        let overdue = self.overdue_at.map(|time| now.saturating_duration_since(time));
        self.earlier_pauses + overdue.unwrap_or_default()
    }
}

/// The periodic task. If the runtime drops it, the clock runs on in real time.
struct Ticker(Weak<Mutex<PauseTally>>);

impl Ticker {
    async fn run(self, tick: Duration) {
        loop {
            tokio::time::sleep(tick).await;
            let Some(tally) = self.0.upgrade() else { return };
            let mut tally = tally.lock();
            let now = Instant::now();
            tally.earlier_pauses = tally.total(now);
            tally.overdue_at = Some(now + 2 * tally.tick);
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some(tally) = self.0.upgrade() {
            tally.lock().overdue_at = None;
        }
    }
}

impl RunningClock {
    /// Starts one on the current runtime. Of each pause, it counts at most `precision`, or a
    /// second.
    pub fn start(precision: Duration) -> Self {
        let tick = (precision / 2).clamp(SHORTEST_TICK, LONGEST_TICK);
        let overdue_at = Some(Instant::now() + 2 * tick);
        let tally =
            Arc::new(Mutex::new(PauseTally { tick, overdue_at, earlier_pauses: Duration::ZERO }));
        tokio::spawn(Ticker(Arc::downgrade(&tally)).run(tick));
        Self(tally)
    }

    /// To be compared only with other readings of this clock.
    pub fn now(&self) -> std::time::Instant {
        let tally = self.0.lock();
        let now = Instant::now();
        (now - tally.total(now)).into_std()
    }

    /// Runs `wait`, and also says whether this process was paused for much of that time.
    pub async fn watch<T>(&self, wait: impl Future<Output = T>) -> (T, Pause) {
        let real_start = Instant::now();
        let start = self.now();
        let outcome = wait.await;
        let running = self.now().saturating_duration_since(start);
        let real = real_start.elapsed();
        let was_paused = real.saturating_sub(running) > (real / 4).max(SHORTEST_TICK);
        (outcome, if was_paused { Pause::Long } else { Pause::None })
    }
}

/// Whether a process has itself been held up while it waited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// Not at all, or too briefly to matter.
    None,
    /// For so long that a time-out proves nothing.
    Long,
}

impl Pause {
    /// A time-out is nobody's fault if the caller was paused during the call.
    pub fn excuse(self, failure: impl Into<Failure>) -> Failure {
        let failure = failure.into();
        match (failure.verdict, self) {
            (Verdict::Silent | Verdict::Disconnected, Self::Long) => {
                Failure { verdict: Verdict::Blameless, ..failure }
            }
            _ => failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn it_counts_a_wait_but_not_a_pause() {
        let clock = RunningClock::start(MINUTE);
        let start = clock.now();
        assert_eq!(clock.watch(sleep(MINUTE)).await.1, Pause::None);
        assert_eq!(clock.now() - start, MINUTE);
        assert_eq!(clock.watch(advance(MINUTE)).await.1, Pause::Long);
        assert!(clock.now() - start <= MINUTE + 2 * LONGEST_TICK);
    }
}
