//! Removes the file of a CREATE that has failed, as soon as the namenode allows.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use verbline_client::{Client, Error, ErrorKind};

use super::request::Request;
use crate::site::Site;

/// How long the removal of a broken upload is tried, in safe mode or with the namenode away.
const CLEAN_UP_TIME: Duration = Duration::from_secs(3600);
const CLEAN_UP_PAUSE: Duration = Duration::from_secs(1);

/// The file of an upload that has failed.
pub(super) enum Leftover {
    /// By its inode, since it or its directory may have been moved.
    Anywhere(u64),
    /// Only while it has this path.
    At(String),
}

impl Leftover {
    async fn remove(&self, client: &Client) -> verbline_client::Result<()> {
        match self {
            Self::Anywhere(inode) => client.remove_inode(*inode).await,
            Self::At(path) => client.remove(path).await,
        }
    }
}

/// Returns after the first try, so that the client is answered after that. A task makes any others.
pub(super) async fn discard(site: &Site, request: &Request, leftover: Leftover) {
    let client = request.clean_up_client.clone();
    let start = Instant::now();
    let stopping = site.stopping.clone();
    let is_transient = |error: &Error| {
        matches!(error.kind(), ErrorKind::SafeMode | ErrorKind::Unavailable | ErrorKind::RetryLater)
    };
    let mut outcome = leftover.remove(&client).await;
    site.tasks.spawn(async move {
        while outcome.as_ref().is_err_and(is_transient)
            && start.elapsed() < CLEAN_UP_TIME
            && stopping.run_until_cancelled(sleep(CLEAN_UP_PAUSE)).await.is_some()
        {
            outcome = leftover.remove(&client).await;
        }
        if let Err(error) = outcome
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove a broken upload: {error}");
        }
    });
}
