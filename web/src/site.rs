//! What the handlers of all of one daemon's requests share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use verbline_access::Authority;
use verbline_client::{Client, ClusterReport, ErrorKind, Result};
use verbline_conf::Config;
use verbline_protocol::{GroupView, VolumeReport};
use verbline_rpc::Endpoint;

use crate::Daemon;
use crate::call_history::CallHistory;
use crate::call_metrics::CallMetrics;
use crate::cross_site::CrossSiteGuard;
use crate::redirected_uploads::RedirectedUploads;

/// Uploads and downloads at once. Each holds up to 7 MiB.
pub(crate) const MAX_TRANSFERS: usize = 128;
/// How long a transfer beyond [`MAX_TRANSFERS`] waits for another to end.
const TRANSFER_WAIT_TIME: Duration = Duration::from_secs(60);
const REPORT_TIME: Duration = Duration::from_secs(5);

/// Gives the present state of a datanode's volumes; none in a namenode.
pub(crate) type VolumeSource = Box<dyn Fn() -> Vec<VolumeReport> + Send + Sync>;

/// Gives what a namenode now knows of its group; `None` in a datanode.
pub(crate) type GroupViewSource = Box<dyn Fn() -> Option<GroupView> + Send + Sync>;

/// One daemon's web site, as the state of its router.
pub(crate) struct Site {
    pub daemon: Daemon,
    pub config: Config,
    pub endpoint: Endpoint,
    pub client: Client,
    /// Tries each call once, so that a failure comes soon and with its cause.
    pub client_without_retries: Client,
    pub volumes: VolumeSource,
    pub group_view: GroupViewSource,
    /// `None` under `ipc.auth=none`.
    pub authority: Option<Arc<Authority>>,
    pub cross_site: CrossSiteGuard,
    pub serves_webhdfs: bool,
    pub redirected_uploads: RedirectedUploads,
    pub calls: CallMetrics,
    pub call_history: CallHistory,
    /// One permit for each of [`MAX_TRANSFERS`].
    pub transfer_slots: Arc<Semaphore>,
    /// The tasks that a shutdown waits for.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

impl Site {
    /// An upload or a download holds the permit while it runs.
    pub async fn acquire_transfer_slot(&self) -> Result<OwnedSemaphorePermit> {
        let acquiring = Arc::clone(&self.transfer_slots).acquire_owned();
        match timeout(TRANSFER_WAIT_TIME, acquiring).await {
            Ok(Ok(slot)) => Ok(slot),
            _ => Err(ErrorKind::RetryLater.because(format_args!(
                "this datanode has {MAX_TRANSFERS} transfers over HTTP already"
            ))),
        }
    }

    /// Asks the active namenode, once.
    pub async fn fetch_cluster_report(&self) -> Result<ClusterReport> {
        let answer = timeout(REPORT_TIME, self.client_without_retries.cluster_report()).await;
        answer.map_err(|_| {
            ErrorKind::Unavailable
                .because(format_args!("the namenode has not answered within {REPORT_TIME:?}"))
        })?
    }
}
