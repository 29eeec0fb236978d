//! The rate and the mean time of RPC calls over the last ten minutes, for the status page's charts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use crate::call_metrics::{CallMetrics, CallTotals};

pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SAMPLES: usize = 300;

/// The latest samples, oldest first. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct CallHistory(Arc<Mutex<VecDeque<Sample>>>);

/// The calls of one [`SAMPLE_INTERVAL`].
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    calls_per_s: f64,
    /// `None` if there were no calls.
    mean_ms: Option<f64>,
}

impl Sample {
    fn between(earlier: CallTotals, later: CallTotals, elapsed: Duration) -> Self {
        let calls = later.calls.saturating_sub(earlier.calls) as f64;
        let seconds = later.seconds - earlier.seconds;
        Self {
            calls_per_s: calls / elapsed.as_secs_f64(),
            mean_ms: (calls > 0.0).then(|| seconds * 1e3 / calls),
        }
    }
}

impl CallHistory {
    pub fn samples(&self) -> Vec<Sample> {
        self.0.lock().iter().copied().collect()
    }

    pub async fn keep_sampling(self, calls: CallMetrics) {
        let mut previous = CallTotals::default();
        let mut sampled_at = Instant::now();
        loop {
            tokio::time::sleep(SAMPLE_INTERVAL).await;
            let totals = calls.totals();
            self.push(Sample::between(previous, totals, sampled_at.elapsed()));
            previous = totals;
            sampled_at = Instant::now();
        }
    }

    fn push(&self, sample: Sample) {
        let mut samples = self.0.lock();
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}
