//! The counts and times of the RPC calls that a daemon has answered, by method.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, Result, exponential_buckets,
};
use verbline_rpc::ServedCall;

/// Calls since the daemon started.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallTotals {
    pub calls: u64,
    /// The sum of their times.
    pub seconds: f64,
}

/// Clones share the figures.
#[derive(Clone)]
pub(crate) struct CallMetrics {
    seconds: HistogramVec,
    errors: IntCounterVec,
}

impl CallMetrics {
    pub fn new() -> Result<Self> {
        let seconds =
            HistogramOpts::new("rpc_call_seconds", "The time from a call's arrival to its answer")
                .buckets(exponential_buckets(1e-5, 4.0, 11)?);
        let errors = Opts::new(
            "rpc_errors_total",
            "Calls that have failed; one that finds no such file has not",
        );
        Ok(Self {
            seconds: HistogramVec::new(seconds, &["method"])?,
            errors: IntCounterVec::new(errors, &["method"])?,
        })
    }

    /// A series that first appears with an event hides that event from `increase()`.
    pub fn start_at_zero(&self, methods: &[&'static str]) {
        for &method in methods.iter().chain(&["unknown"]) {
            self.seconds.with_label_values(&[method]);
            self.errors.with_label_values(&[method]);
        }
    }

    pub fn record(&self, call: &ServedCall) {
        self.seconds.with_label_values(&[call.method]).observe(call.elapsed.as_secs_f64());
        if call.failed {
            self.errors.with_label_values(&[call.method]).inc();
        }
    }

    pub fn register_in(&self, registry: &Registry) -> Result<()> {
        registry.register(Box::new(self.seconds.clone()))?;
        registry.register(Box::new(self.errors.clone()))
    }

    pub fn totals_by_method(&self) -> BTreeMap<String, CallTotals> {
        let mut by_method = BTreeMap::new();
        let families = self.seconds.collect();
        for series in families.iter().flat_map(|family| family.get_metric()) {
            let Some(method) = series.get_label().first() else { continue };
            let histogram = series.get_histogram();
            let totals = CallTotals {
                calls: histogram.get_sample_count(),
                seconds: histogram.get_sample_sum(),
            };
            by_method.insert(method.value().to_owned(), totals);
        }
        by_method
    }

    /// Of all methods together.
    pub fn totals(&self) -> CallTotals {
        let mut all = CallTotals::default();
        for method in self.totals_by_method().into_values() {
            all.calls += method.calls;
            all.seconds += method.seconds;
        }
        all
    }
}
