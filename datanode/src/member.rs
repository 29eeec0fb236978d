//! The datanode's side of membership: registers, reports and sends heartbeats, and after any
//! failure starts again from the registration. It never gives up on an absent namenode.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use verbline_protocol::{
    BlockId, ErrorKind, FsError, FsResult, HTTP_PORT, Introduction, MembershipClient, Orders,
    Position, REPORT_PAGE, RPC_PORT, Registration, Report, Stamp, Usage,
};
use verbline_rpc::Endpoint;

use crate::copier::Copier;
use crate::store::Store;
use crate::worker::Worker;

const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Member {
    /// Signals the first registration.
    pub registered: CancellationToken,
    pub worker: Worker,
    pub copier: Arc<Copier>,
    pub namenode: MembershipClient,
    pub endpoint: Endpoint,
    pub listening: SocketAddr,
    pub http: Option<SocketAddr>,
    pub advertised_host: Option<String>,
    pub interval: Duration,
    /// As last measured, since measuring may hang on a disk.
    pub space: Mutex<Usage>,
    /// Held while replicas are being deleted.
    pub deleting: Arc<tokio::sync::Mutex<()>>,
}

type Deletions = Vec<(BlockId, Stamp)>;

/// One registration's unfinished business. Each deletion is of a replica here, which bounds them.
#[derive(Default)]
struct Backlog {
    deletions: Mutex<(Position, Deletions)>,
    added: Notify,
    failed_copies: Arc<Mutex<Vec<BlockId>>>,
}

impl Backlog {
    fn add(&self, position: Position, more: Deletions) {
        let (highest, deletions) = &mut *self.deletions.lock();
        *highest = position.max(*highest);
        deletions.extend(more);
        self.added.notify_one();
    }

    async fn take(&self) -> (Position, Deletions) {
        self.added.notified().await;
        std::mem::take(&mut self.deletions.lock())
    }
}

impl Member {
    /// Returns only if the namenode is of another cluster, or too many volumes have failed.
    pub async fn run(self) -> FsError {
        let store = &self.worker.store;
        let refusal = store.broken.run_until_cancelled(self.stay_registered()).await;
        refusal
            .or_else(|| store.check_enough_volumes().err())
            .unwrap_or_else(|| ErrorKind::Other.because("the volumes have failed"))
    }

    async fn stay_registered(&self) -> FsError {
        let (mut pause, mut last_complaint) = (FIRST_PAUSE, None);
        loop {
            let cause = match self.register().await {
                Ok(registration) => {
                    tracing::info!(
                        "registered with the namenode at {}",
                        self.namenode.connection().address()
                    );
                    self.registered.cancel();
                    (pause, last_complaint) = (FIRST_PAUSE, None);
                    let Err(cause) = self.take_part(registration).await;
                    cause
                }
                Err(cause) if cause.kind() == ErrorKind::WrongCluster => return cause,
                Err(cause) => cause,
            };
            if last_complaint.as_ref() != Some(&cause) {
                tracing::warn!(
                    "no contact with the namenode; keeping all replicas and trying again: {cause}"
                );
                last_complaint = Some(cause);
            }
            tokio::time::sleep(pause).await;
            pause = self.interval.min(pause * 2);
        }
    }

    async fn measure_space(&self) -> FsResult<()> {
        let space = self.worker.run(|store| Ok(store.usage())).await?;
        *self.space.lock() = space;
        Ok(())
    }

    async fn keep_measuring(&self) -> FsResult<Infallible> {
        loop {
            tokio::time::sleep(self.interval / 2).await;
            self.measure_space().await?;
        }
    }

    fn usage(&self) -> Usage {
        let traffic = self.endpoint.stats().traffic;
        Usage {
            bulk_bytes_received: traffic.bulk_bytes_received,
            bulk_bytes_sent: traffic.bulk_bytes_sent,
            bulk_bytes_copied: traffic.bulk_bytes_copied,
            frame_bytes_received: traffic.frame_bytes_received,
            frame_bytes_sent: traffic.frame_bytes_sent,
            ..*self.space.lock()
        }
    }

    fn ports(&self) -> Vec<(String, String)> {
        let http = self.http.map(|http| {
            match http.ip().is_unspecified() || http.ip() == self.listening.ip() {
                true => (HTTP_PORT.into(), format!(":{}", http.port())),
                false => (HTTP_PORT.into(), http.to_string()),
            }
        });
        [(RPC_PORT.into(), format!(":{}", self.listening.port()))].into_iter().chain(http).collect()
    }

    async fn register(&self) -> FsResult<Registration> {
        // A replica that is about to go must not be reported: the namenode could then delete
        // another as the excess, and both would be gone.
        drop(self.deleting.lock().await);
        let towards_namenode = self.namenode.connection().info().await?.local_addr.ip();
        let own_address = match Some(self.listening.ip())
            .filter(|ip| !ip.is_unspecified())
            .unwrap_or(towards_namenode)
        {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        };
        self.measure_space().await?;
        let identity = self.worker.run(|store| Ok(store.identity())).await?;
        let introduction = Introduction {
            id: identity.id,
            cluster: identity.cluster,
            position: identity.position,
            host_name: verbline_conf::host_name(),
            host: self.advertised_host.clone().unwrap_or(own_address),
            ports: self.ports(),
            usage: self.usage(),
        };
        let (cluster, registration) = self.namenode.register(introduction).await?;
        self.worker.run(move |store| store.learn(Some(cluster), Position::default())).await?;
        Ok(registration)
    }

    /// Loops side by side, so that no long report, slow disk or copy delays a heartbeat.
    async fn take_part(&self, registration: Registration) -> FsResult<Infallible> {
        let backlog = Backlog::default();
        tokio::select! {
            failure = self.send_heartbeats(registration, &backlog) => failure,
            failure = self.send_reports(registration, &backlog) => failure,
            failure = self.keep_measuring() => failure,
            failure = self.delete(&backlog) => failure,
        }
    }

    /// Also owns the copies, which thus end with their registration. The namenode bounds them.
    async fn send_heartbeats(
        &self,
        registration: Registration,
        backlog: &Backlog,
    ) -> FsResult<Infallible> {
        let mut copies = JoinSet::new();
        loop {
            tokio::time::sleep(self.interval).await;
            let Orders { position, delete, copy } =
                self.namenode.heartbeat(registration, self.usage()).await?;
            backlog.add(position, delete);
            while copies.try_join_next().is_some() {}
            for (block, chain) in copy {
                let (copier, failed) =
                    (Arc::clone(&self.copier), Arc::clone(&backlog.failed_copies));
                copies.spawn(async move {
                    if let Err(cause) = copier.copy(block, chain, position).await {
                        tracing::warn!("cannot copy {}: {cause}", block.id);
                        failed.lock().push(block.id);
                        copier.worker.store.changed.notify_one();
                    }
                });
            }
        }
    }

    async fn delete(&self, backlog: &Backlog) -> FsResult<Infallible> {
        loop {
            let (position, delete) = backlog.take().await;
            let deleting = Arc::clone(&self.deleting).lock_owned().await;
            let work = move |store: &Arc<Store>| {
                let _deleting = deleting;
                // On a full disk the position cannot be stored, and deleting is the way out.
                let deletions = delete.into_iter().map(|(id, stamp)| store.delete(id, stamp));
                for error in std::iter::once(store.learn(None, position))
                    .chain(deletions)
                    .filter_map(Result::err)
                {
                    tracing::warn!("{error}");
                }
                Ok(())
            };
            self.worker.run(work).await?;
        }
    }

    /// One report at a time, each read just before it is sent, so none is older than the last.
    async fn send_reports(
        &self,
        registration: Registration,
        backlog: &Backlog,
    ) -> FsResult<Infallible> {
        let store = &self.worker.store;
        let (mut full_report_at, mut full_report_done) = (None, false);
        let mut sequence = 0;
        loop {
            let mut report = Report::default();
            if full_report_done {
                report.failed_copies = std::mem::take(&mut backlog.failed_copies.lock());
                (report.present, report.removed) =
                    store.take_changes(REPORT_PAGE.saturating_sub(report.failed_copies.len()));
                if report.present.is_empty()
                    && report.removed.is_empty()
                    && report.failed_copies.is_empty()
                {
                    store.changed.notified().await;
                    continue;
                }
            } else {
                report.present = store.page(full_report_at);
                full_report_at = report.present.last().map(|replica| replica.block.id);
                full_report_done = report.present.len() < REPORT_PAGE;
                report.ends_full_report = full_report_done;
            }
            sequence += 1;
            self.namenode.report(registration, Report { sequence, ..report }).await?;
        }
    }
}
