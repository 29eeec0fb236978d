//! How long the server waits for a client, and for running requests when it stops.

use std::time::Duration;

/// For a request's head, and so also for an idle connection, and for a client to take any answer
/// but a download or a listing.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(30);
/// For a client that neither sends more of its upload nor takes more of its download. A job may
/// keep a file open while it computes.
pub(crate) const STALL_TIME: Duration = Duration::from_secs(600);
/// How long a daemon that is stopping lets transfers run on.
pub(crate) const DRAIN_TIME: Duration = Duration::from_secs(30);
/// How long the transfers that are broken off after [`DRAIN_TIME`] have to clean up and answer.
const GRACE_TIME: Duration = Duration::from_secs(5);
/// The longest that a shutdown takes.
pub(crate) const SHUTDOWN_TIME: Duration = DRAIN_TIME.saturating_add(GRACE_TIME);
