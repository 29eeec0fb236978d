//! How long each writer has been silent, and whose file is due for recovery. None of it is
//! stored: under a new leader, every writer has its full time again.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use verbline_protocol::{ErrorKind, FsError, FsResult, InodeId, Lease};

use crate::namespace::{FileWriter, PendingBlock};

/// After this much silence, another writer may have the file.
const SOFT_LIMIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// Holders that may renew between two looks at the leases.
const MOST_HOLDERS: usize = 1 << 17;

pub(crate) struct Leases {
    /// After this much silence, a file is recovered even if nobody asks for it.
    pub hard_limit: Duration,
    timers: Mutex<FxHashMap<InodeId, LeaseTimer>>,
    /// Those who have renewed all their leases since [`Self::take_due`] last ran.
    renewed_holders: Mutex<HashSet<String>>,
    /// Wakes the task that starts recoveries.
    pub demanded: Notify,
    /// Wakes the calls that wait for a recovery.
    pub attempted: Notify,
}

/// The timers of one open file, and how its recovery stands.
#[derive(Default)]
struct LeaseTimer {
    silence: Duration,
    is_demanded: bool,
    is_forced: bool,
    is_running: bool,
    failures: u32,
    /// The time left until the next attempt.
    backoff: Duration,
    problem: Option<FsError>,
    /// How long the writer has said that the file is. It need not be durable.
    flushed_length: u64,
}

impl LeaseTimer {
    fn advance(&mut self, elapsed: Duration) {
        self.silence += elapsed;
        self.backoff = self.backoff.saturating_sub(elapsed);
    }
}

impl Leases {
    pub fn new(hard_limit: Duration) -> Self {
        Self {
            hard_limit,
            timers: Mutex::default(),
            renewed_holders: Mutex::default(),
            demanded: Notify::new(),
            attempted: Notify::new(),
        }
    }

    pub fn soft_limit(&self) -> Duration {
        self.hard_limit.min(SOFT_LIMIT)
    }

    pub fn renew(&self, file: InodeId) {
        self.timers.lock().entry(file).and_modify(|timer| timer.silence = Duration::ZERO);
    }

    /// Hadoop's clients renew all their files at once, and name none.
    pub fn renew_holder(&self, holder: String) -> FsResult<()> {
        let mut renewed = self.renewed_holders.lock();
        if renewed.len() >= MOST_HOLDERS {
            return Err(ErrorKind::RetryLater.because("too many writers renew their leases"));
        }
        renewed.insert(holder);
        Ok(())
    }

    pub fn note_flushed(&self, file: InodeId, length: u64) {
        let mut timers = self.timers.lock();
        let timer = timers.entry(file).or_default();
        timer.flushed_length = timer.flushed_length.max(length);
    }

    pub fn flushed_length(&self, file: InodeId) -> u64 {
        self.timers.lock().get(&file).map_or(0, |timer| timer.flushed_length)
    }

    pub fn renew_all(&self) {
        self.timers.lock().clear();
    }

    /// The file has a new writer.
    pub fn forget(&self, file: InodeId) {
        self.timers.lock().remove(&file);
    }

    pub fn has_lapsed(&self, file: InodeId) -> bool {
        self.timers.lock().get(&file).is_some_and(|timer| timer.silence >= self.soft_limit())
    }

    /// Has the file recovered soon. Returns what stopped the last attempt.
    pub fn demand(&self, file: InodeId, force: bool) -> Option<FsError> {
        let mut timers = self.timers.lock();
        let timer = timers.entry(file).or_default();
        timer.is_forced |= force;
        timer.backoff = timer.backoff.min(4 * FIRST_BACKOFF);
        if !std::mem::replace(&mut timer.is_demanded, true) {
            self.demanded.notify_one();
        }
        timer.problem.clone()
    }

    /// Lets time pass, and returns up to `limit` leases whose recovery is to start now. A block
    /// that `is_at_risk` does not wait for the hard limit, since only its end lets it be repaired.
    pub fn take_due(
        &self,
        writers: &BTreeMap<InodeId, FileWriter>,
        elapsed: Duration,
        limit: usize,
        is_at_risk: impl Fn(&PendingBlock) -> bool,
    ) -> Vec<Lease> {
        let mut timers = self.timers.lock();
        let renewed = std::mem::take(&mut *self.renewed_holders.lock());
        timers.retain(|file, _| writers.contains_key(file));
        let mut due = Vec::new();
        for (&file, writer) in writers {
            let timer = timers.entry(file).and_modify(|timer| timer.advance(elapsed)).or_default();
            if renewed.contains(&writer.holder) {
                timer.silence = Duration::ZERO;
            }
            let has_lapsed = timer.silence >= self.soft_limit();
            let is_lost = timer.is_demanded
                || writer.recovery.is_some()
                || timer.silence >= self.hard_limit
                || (has_lapsed && writer.pending.as_ref().is_some_and(&is_at_risk));
            if is_lost && !timer.is_running && timer.backoff.is_zero() {
                due.push((timer.failures, file, writer));
            }
        }
        // Those that keep failing must not starve the others.
        due.sort_by_key(|&(failures, file, _)| (failures, file));
        let start = |(_, file, writer): (u32, InodeId, &FileWriter)| {
            timers.entry(file).or_default().is_running = true;
            Lease { file, holder: writer.holder.clone() }
        };
        due.into_iter().take(limit).map(start).collect()
    }

    pub fn is_forced(&self, file: InodeId) -> bool {
        self.timers.lock().get(&file).is_some_and(|timer| timer.is_forced)
    }

    pub fn end_attempt(&self, file: InodeId, outcome: FsResult<()>) {
        if let Some(timer) = self.timers.lock().get_mut(&file) {
            timer.backoff = (FIRST_BACKOFF * (1 << timer.failures.min(8))).min(LONGEST_BACKOFF);
            timer.is_running = false;
            timer.failures = timer.failures.saturating_add(1);
            timer.problem = outcome.err();
        }
        self.attempted.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use verbline_protocol::{Block, BlockId, GenerationStamp};

    use super::*;

    #[test]
    fn a_block_at_risk_is_recovered_as_soon_as_its_lease_has_lapsed() {
        let leases = Leases::new(Duration::from_secs(1200));
        let block = Block { id: BlockId(1), stamp: GenerationStamp(1), length: 0 };
        let pending = Some(PendingBlock { block, pipeline: Vec::new() });
        let writers =
            [(InodeId(2), FileWriter { holder: "w".into(), pending, recovery: None })].into();
        let due = |seconds, is_at_risk| {
            leases.take_due(&writers, Duration::from_secs(seconds), 9, |_| is_at_risk).len()
        };
        assert_eq!([due(0, true), due(59, true), due(1, false), due(0, true)], [0, 0, 0, 1]);
    }

    #[test]
    fn a_lease_lapses_then_expires_unless_renewed_and_a_failed_recovery_rests() {
        let leases = Leases::new(Duration::from_secs(100));
        let file = InodeId(2);
        let writers =
            [(file, FileWriter { holder: "w".into(), pending: None, recovery: None })].into();
        let after = |ms| {
            (
                leases.take_due(&writers, Duration::from_millis(ms), 9, |_| false).len(),
                leases.has_lapsed(file),
            )
        };
        assert_eq!([after(0), after(59_999), after(1)], [(0, false), (0, false), (0, true)]);
        leases.renew(file);
        assert_eq!([after(99_999), after(1), after(9999)], [(0, true), (1, true), (0, true)]);
        leases.end_attempt(file, Err(ErrorKind::Unavailable.because("silence")));
        assert_eq!([after(249).0, after(1).0], [0, 1]);
        assert_eq!(leases.demand(file, false).unwrap().to_string(), "silence");
        leases.forget(file);
        assert_eq!([after(0), after(1000)], [(0, false); 2]);
        leases.renew_holder("w".into()).unwrap();
        assert_eq!([after(59_000), after(59_999), after(1)], [(0, false), (0, false), (0, true)]);
    }
}
