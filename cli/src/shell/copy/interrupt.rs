//! A signal ends a copy, which first has a little time to clean up.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use crate::process::StopSignals;
use crate::shell::errors::Interrupted;

/// How long a step that must not be cut short may go on after a signal.
const GRACE_TIME: Duration = Duration::from_secs(10);

/// A signal does not drop the copies. So each step of theirs that can wait must run in
/// [`Self::at_once`] or [`Self::after_grace`], and all of them in [`Self::watch`].
#[derive(Default)]
pub(super) struct Interrupt(CancellationToken);

impl Interrupt {
    /// Runs all the copies of a command. Signals are looked at first, and in the same task: a
    /// signal often ends the writer of a pipe too, and that end must not pass for a whole input.
    pub async fn watch(&self, copies: impl Future<Output = Result<()>>) -> Result<()> {
        let mut signals = StopSignals::catch_all()?;
        let mut copies = std::pin::pin!(copies);
        if let Some(outcome) = signals.unless_received(&mut copies).await {
            return outcome;
        }
        self.0.cancel();
        copies.await
    }

    /// Drops `work` at a signal.
    pub async fn at_once<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.0.cancelled() => Err(anyhow!(Interrupted)),
            outcome = work => outcome,
        }
    }

    /// For work that would leave something behind if it were dropped.
    pub async fn after_grace<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let given_up = async {
            self.0.cancelled().await;
            tokio::time::sleep(GRACE_TIME).await;
        };
        tokio::select! {
            outcome = work => outcome,
            () = given_up => Err(anyhow!(Interrupted)),
        }
    }
}
