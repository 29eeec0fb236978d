//! The datanode's side of membership: registers, reports and sends heartbeats, and after any
//! failure starts again from the registration. It never gives up on an absent namenode.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;
use verbline_protocol::{
    ErrorKind, FsError, FsResult, Introduction, MembershipClient, Orders, REPORT_PAGE, RPC_PORT,
    Registration, Report, Usage,
};
use verbline_rpc::Endpoint;

use crate::store::Store;
use crate::{disk_failure, on_disk};

const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Member {
    pub store: Arc<Store>,
    pub namenode: MembershipClient,
    pub endpoint: Endpoint,
    pub listening: SocketAddr,
    pub advertised_host: Option<String>,
    pub interval: Duration,
    /// Disk work that may outlast this task.
    pub disk_work: TaskTracker,
}

/// Orders that the disk has not got to. Each deletion is of a replica here, which bounds them.
#[derive(Default)]
struct Backlog {
    orders: Mutex<Orders>,
    added: Notify,
}

impl Backlog {
    fn add(&self, new: Orders) {
        let mut orders = self.orders.lock();
        orders.position = orders.position.max(new.position);
        orders.delete.extend(new.delete);
        self.added.notify_one();
    }

    async fn take(&self) -> Orders {
        self.added.notified().await;
        std::mem::take(&mut self.orders.lock())
    }
}

impl Member {
    /// Returns only if the namenode is of another cluster.
    pub async fn run(self) -> FsError {
        let (mut pause, mut last_complaint) = (FIRST_PAUSE, None);
        loop {
            let cause = match self.register().await {
                Ok(registration) => {
                    tracing::info!(
                        "registered with the namenode at {}",
                        self.namenode.connection().address()
                    );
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

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        // A tuple drops in order, so the store is let go before the work counts as done.
        let held = (Arc::clone(&self.store), self.disk_work.token());
        on_disk(move || {
            let held = held;
            work(&held.0)
        })
        .await
    }

    async fn usage(&self) -> FsResult<Usage> {
        let (space, used) = self.with_store(Store::space).await?;
        let traffic = self.endpoint.stats().traffic;
        Ok(Usage {
            capacity: space.capacity,
            used,
            remaining: space.available,
            bulk_bytes_received: traffic.bulk_bytes_received,
            bulk_bytes_sent: traffic.bulk_bytes_sent,
            frame_bytes_received: traffic.frame_bytes_received,
            frame_bytes_sent: traffic.frame_bytes_sent,
        })
    }

    async fn register(&self) -> FsResult<Registration> {
        let towards_namenode = self.namenode.connection().info().await?.local_addr.ip();
        let own_address = match Some(self.listening.ip())
            .filter(|ip| !ip.is_unspecified())
            .unwrap_or(towards_namenode)
        {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        };
        let knowledge = self.with_store(|store| Ok(store.identity.knowledge())).await?;
        let introduction = Introduction {
            id: self.store.identity.id,
            cluster: knowledge.cluster,
            position: knowledge.position,
            host_name: verbline_conf::host_name(),
            host: self.advertised_host.clone().unwrap_or(own_address),
            ports: vec![(RPC_PORT.into(), self.listening.port())],
            usage: self.usage().await?,
        };
        let (cluster, registration) = self.namenode.register(introduction).await?;
        self.with_store(move |store| store.identity.join(cluster).map_err(disk_failure)).await?;
        Ok(registration)
    }

    /// Three loops side by side, so that neither a long report nor a slow disk delays a heartbeat.
    async fn take_part(&self, registration: Registration) -> FsResult<Infallible> {
        let backlog = Backlog::default();
        tokio::select! {
            failure = self.send_heartbeats(registration, &backlog) => failure,
            failure = self.send_reports(registration) => failure,
            failure = self.obey(&backlog) => failure,
        }
    }

    async fn send_heartbeats(
        &self,
        registration: Registration,
        backlog: &Backlog,
    ) -> FsResult<Infallible> {
        loop {
            tokio::time::sleep(self.interval).await;
            backlog.add(self.namenode.heartbeat(registration, self.usage().await?).await?);
        }
    }

    async fn obey(&self, backlog: &Backlog) -> FsResult<Infallible> {
        loop {
            let Orders { position, delete } = backlog.take().await;
            self.with_store(move |store| {
                // On a full disk the position cannot be stored, and deleting is the way out.
                let deletions = delete.into_iter().map(|(id, stamp)| store.delete(id, stamp));
                for error in std::iter::once(store.identity.witness(position))
                    .chain(deletions)
                    .filter_map(Result::err)
                {
                    tracing::warn!("{error}");
                }
                Ok(())
            })
            .await?;
        }
    }

    /// One report at a time, each read just before it is sent, so none is older than the last.
    async fn send_reports(&self, registration: Registration) -> FsResult<Infallible> {
        let (mut full_report_at, mut full_report_done) = (None, false);
        let mut sequence = 0;
        loop {
            let mut report = Report::default();
            if full_report_done {
                (report.present, report.removed) = self.store.take_changes();
                if report.present.is_empty() && report.removed.is_empty() {
                    self.store.changed.notified().await;
                    continue;
                }
            } else {
                report.present = self.store.page(full_report_at);
                full_report_at = report.present.last().map(|replica| replica.block.id);
                full_report_done = report.present.len() < REPORT_PAGE;
                report.ends_full_report = full_report_done;
            }
            sequence += 1;
            self.namenode.report(registration, Report { sequence, ..report }).await?;
        }
    }
}
