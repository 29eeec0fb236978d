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
            let (error, is_passing) = match call().await {
                Ok(value) => return Ok(value),
                Err(CallError::Rpc(error)) => (from_rpc(&error), lasting_kind(&error).is_none()),
                Err(refusal) => {
                    let error = Error::from(refusal);
                    let is_passing =
                        error.kind() == ErrorKind::RetryLater || also.contains(&error.kind());
                    (error, is_passing)
                }
            };
            if !is_passing {
                return Err(error);
            }
            self.pause_or(error).await?;
        }
    }
}

/// `None` if another try may fare better.
fn lasting_kind(error: &verbline_rpc::Error) -> Option<ErrorKind> {
    match error.kind() {
        Rpc::AuthenticationFailed => Some(ErrorKind::PermissionDenied),
        Rpc::TooLarge | Rpc::InvalidSetting => Some(ErrorKind::InvalidArgument),
        Rpc::UnknownMethod | Rpc::BadMessage | Rpc::HandlerPanicked | Rpc::VersionMismatch => {
            Some(ErrorKind::Other)
        }
        _ => None,
    }
}

/// Only what may pass is [`ErrorKind::Unavailable`], so that callers can retry by that.
pub(crate) fn from_rpc(error: &verbline_rpc::Error) -> Error {
    lasting_kind(error).unwrap_or(ErrorKind::Unavailable).because(error)
}
