//! Runs numbered operations from several callers, and sums up their times.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tokio::task::JoinSet;

pub struct Times {
    /// Never empty.
    sorted: Vec<Duration>,
    pub elapsed: Duration,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Bucket {
    pub under_us: u64,
    pub calls: usize,
}

/// Runs `count` operations, shared out among `callers` tasks. Each task gets a state of its own, by
/// its number, and passes it on from one operation to the next.
pub async fn measure<S, F>(
    callers: u32,
    count: u32,
    new_state: impl Fn(u32) -> S,
    operation: fn(S, u32) -> F,
) -> Result<Times>
where
    S: Send + 'static,
    F: Future<Output = Result<S>> + Send + 'static,
{
    let start = Instant::now();
    let callers = (0..callers).map(|first| {
        let mut state = new_state(first);
        async move {
            let mut times = Vec::with_capacity((count / callers + 1) as usize);
            let mut last = Instant::now();
            for number in (first..count.max(1)).step_by(callers as usize) {
                state = operation(state, number).await?;
                let began = std::mem::replace(&mut last, Instant::now());
                times.push(last - began);
            }
            Ok(times)
        }
    });
    let finished = callers.collect::<JoinSet<_>>().join_all().await;
    let elapsed = start.elapsed();
    let mut sorted = finished.into_iter().collect::<Result<Vec<_>>>()?.concat();
    sorted.sort_unstable();
    Ok(Times { sorted, elapsed })
}

impl Times {
    pub fn percentile_us(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() * percent).div_ceil(100) - 1].as_nanos() as f64 / 1000.0
    }

    pub fn mean_us(&self) -> f64 {
        self.sorted.iter().sum::<Duration>().as_nanos() as f64 / 1000.0 / self.sorted.len() as f64
    }

    pub fn per_second(&self) -> f64 {
        self.sorted.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// Each bucket is twice as wide as the one before.
    pub fn histogram(&self) -> Vec<Bucket> {
        let power = |time: &Duration| u64::BITS - (time.as_micros() as u64).leading_zeros();
        let below = |limit: u32| self.sorted.partition_point(|time| power(time) < limit);
        let powers = power(&self.sorted[0])..=power(&self.sorted[self.sorted.len() - 1]);
        powers
            .map(|power| Bucket { under_us: 1 << power, calls: below(power + 1) - below(power) })
            .collect()
    }
}

#[test]
fn percentiles_and_buckets_count_every_call_once() {
    let times = Times {
        sorted: [3, 4, 7, 16].map(Duration::from_micros).into(),
        elapsed: Duration::from_secs(2),
    };
    assert_eq!(
        (times.percentile_us(50), times.percentile_us(99), times.mean_us(), times.per_second()),
        (4.0, 16.0, 7.5, 2.0)
    );
    assert_eq!(
        times.histogram(),
        [(4, 1), (8, 2), (16, 0), (32, 1)].map(|(under_us, calls)| Bucket { under_us, calls })
    );
}
