//! Tries again, for a bounded time, what may well succeed later.

use std::fmt;
use std::time::{Duration, Instant};

use verbline_protocol::{DatanodeAddress, Failure, LocatedBlock};
use verbline_transfer::RunningClock;

use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The namenode remembers a change for ten minutes. A later try could make it a second time.
const LATEST_REPEAT: Duration = Duration::from_secs(8 * 60);

/// The time that is left for trying one operation again, and the pause before its next try.
pub(crate) struct RetryBudget {
    /// A pause of this process uses none of it up.
    clock: RunningClock,
    deadline: Instant,
    /// No try begins after this. It is by the real clock, which the namenode goes by too.
    last_try: Option<tokio::time::Instant>,
    pause: Duration,
}

impl RetryBudget {
    pub fn new(clock: &RunningClock, limit: Duration) -> Self {
        let deadline = clock.now() + limit;
        Self { clock: clock.clone(), deadline, last_try: None, pause: FIRST_PAUSE }
    }

    /// For a change that is safe to repeat only while the namenode remembers it.
    pub fn for_change(self) -> Self {
        Self { last_try: Some(tokio::time::Instant::now() + LATEST_REPEAT), ..self }
    }

    /// Pauses before another try, or returns `cause` if the time is up.
    pub async fn pause_or(&mut self, cause: Error) -> Result<()> {
        if self.clock.now() + self.pause > self.deadline {
            return Err(cause);
        }
        tracing::debug!("trying again in {:?}: {cause}", self.pause);
        tokio::time::sleep(self.pause).await;
        self.pause = MAX_PAUSE.min(self.pause * 2);
        if self.last_try.is_some_and(|time| tokio::time::Instant::now() > time) {
            return Err(cause);
        }
        Ok(())
    }

    /// Makes a call that is safe to repeat, as all of the namenode's are. The server's own refusals
    /// are tried again only if it is busy, or if their kind is in `also`.
    pub async fn call<T, F>(mut self, also: &[ErrorKind], mut call: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, Failure>>,
    {
        loop {
            let Failure { verdict, cause } = match call().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if !verdict.is_transient() && !also.contains(&cause.kind()) {
                return Err(cause);
            }
            self.pause_or(cause).await?;
        }
    }
}

/// Why each datanode that was asked for a block has failed. It is shown as a line for each.
#[derive(Default)]
pub(crate) struct Failures(Vec<(DatanodeAddress, Failure)>);

impl Failures {
    pub fn add(&mut self, node: &DatanodeAddress, failure: impl Into<Failure>) {
        self.0.push((node.clone(), failure.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, node: &DatanodeAddress) -> bool {
        self.0.iter().any(|(failed, _)| failed == node)
    }

    pub fn are_all_corrupt(&self) -> bool {
        self.0.iter().all(|(_, failure)| failure.cause.kind() == ErrorKind::Corrupt)
    }

    /// Whether a datanode that the namenode still counts on has failed in a way that may pass.
    pub fn is_transient(&self, located: &LocatedBlock) -> bool {
        let mut failures = self.0.iter();
        failures
            .any(|(node, failure)| failure.verdict.is_transient() && located.holders.contains(node))
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(node, failure)| {
            write!(out, "\n  datanode {}: {}", node.address, failure.cause)
        })
    }
}
