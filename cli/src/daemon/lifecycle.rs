//! The steps that both daemons take between their start and their stop.

use anyhow::Result;

use super::pid::{Phase, PidFile};
use crate::process::StopSignals;

/// A start may wait long for disks and devices, and a signal ends that wait.
pub async fn unless_stopped<T, E>(
    signals: &mut StopSignals,
    starting: impl Future<Output = Result<T, E>>,
) -> Result<Option<T>, E> {
    let started = signals.unless_received(starting).await;
    if started.is_none() {
        tracing::info!("stopping, before the start is complete");
    }
    started.transpose()
}

/// Does nothing for a daemon in the foreground, which has no pid file.
pub fn announce(pid_file: Option<&PidFile>, phase: &Phase) -> Result<()> {
    pid_file.map_or(Ok(()), |file| file.announce(phase))
}

/// Waits for `end`, and then announces the stop. Meanwhile it runs `announcing`, which writes the
/// daemon's phases to the pid file, and whose failure ends the wait too.
pub async fn serve_until<T>(
    pid_file: Option<&PidFile>,
    announcing: impl Future<Output = Result<()>>,
    end: impl Future<Output = T>,
) -> Result<T> {
    let failure_to_announce = async {
        announcing.await?;
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = end => Ok(outcome),
        failure = failure_to_announce => failure,
    };
    tracing::info!("stopping");
    // On a full disk, it stops all the same.
    let _ = announce(pid_file, &Phase::Stopping);
    outcome
}
