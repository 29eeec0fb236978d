//! Tries again, for a bounded time, what may well succeed later.

use std::time::Duration;

use tokio::time::Instant;
use verbline_rpc::{CallError, ErrorKind as Rpc};

use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { deadline: Instant::now() + limit, pause: FIRST_PAUSE }
    }

    /// Pauses before another try, or returns `cause` if the time is up.
    pub async fn pause_or(&mut self, cause: Error) -> Result<()> {
        if Instant::now() + self.pause > self.deadline {
            return Err(cause);
        }
        tracing::debug!("trying again in {:?}: {cause}", self.pause);
        tokio::time::sleep(self.pause).await;
        self.pause = MAX_PAUSE.min(self.pause * 2);
        Ok(())
    }

    /// Makes a call to the namenode, all of whose methods are safe to repeat. Its own refusals
    /// are tried again only if it is busy, or if their kind is in `also`.
    pub async fn call<T, F>(mut self, also: &[ErrorKind], mut call: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, CallError<Error>>>,
    {
        loop {
            let error = match call().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let is_passing = match &error {
                CallError::Service(error) => {
                    error.kind() == ErrorKind::RetryLater || also.contains(&error.kind())
                }
                CallError::Rpc(error) => !matches!(
                    error.kind(),
                    Rpc::UnknownMethod
                        | Rpc::BadMessage
                        | Rpc::TooLarge
                        | Rpc::HandlerPanicked
                        | Rpc::AuthenticationFailed
                        | Rpc::VersionMismatch
                ),
                _ => false,
            };
            if !is_passing {
                return Err(error.into());
            }
            self.pause_or(error.into()).await?;
        }
    }
}
