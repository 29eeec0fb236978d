//! Few of Hadoop's clients try a call again by themselves, so the door does that for them.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use verbline_protocol::{ErrorKind, FsResult};

/// How long the door keeps trying.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// Tries again while `attempt` fails in a way that is `passing`.
async fn retry_on<T, F>(passing: &[ErrorKind], attempt: impl Fn() -> F) -> FsResult<T>
where
    F: Future<Output = FsResult<T>>,
{
    let mut deadline = None;
    loop {
        match attempt().await {
            Err(error) if passing.contains(&error.kind()) => {
                if Instant::now() >= *deadline.get_or_insert(Instant::now() + PATIENCE) {
                    return Err(error);
                }
                sleep(PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

pub(super) async fn with_retries<T, F>(attempt: impl Fn() -> F) -> FsResult<T>
where
    F: Future<Output = FsResult<T>>,
{
    retry_on(&[ErrorKind::RetryLater], attempt).await
}

/// An open file waits out safe mode too, as after a restart.
pub(super) async fn with_writer_retries<T, F>(attempt: impl Fn() -> F) -> FsResult<T>
where
    F: Future<Output = FsResult<T>>,
{
    retry_on(&[ErrorKind::RetryLater, ErrorKind::SafeMode], attempt).await
}
