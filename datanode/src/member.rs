//! The datanode's side of membership: registers, reports and sends heartbeats. It never gives up on
//! an absent namenode, and registers again only with one that does not know it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use verbline_access::Authority;
use verbline_protocol::{
    ErrorKind, Failure, FsError, FsResult, Heartbeat, Introduction, MembershipClient, REPORT_PAGE,
    Registration, Report, Revocations, RunId, Usage, Welcome,
};
use verbline_rpc::{CallError, Endpoint};

use crate::address::Announcer;
use crate::copier::{Copier, Copies};
use crate::orders::Backlog;
use crate::scanner::Scanner;
use crate::store::Store;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How long a stop waits for the namenode to hear of it.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Member {
    pub run: RunId,
    /// Signals the first registration.
    pub registered: CancellationToken,
    /// The present one, until the namenode is told of the stop.
    pub registration: Mutex<Option<Registration>>,
    pub store: Arc<Store>,
    pub copier: Arc<Copier>,
    pub scanner: Scanner,
    pub namenode: MembershipClient,
    pub endpoint: Endpoint,
    pub announcer: Announcer,
    pub authority: Option<Arc<Authority>>,
    pub interval: Duration,
}

/// A run of failed calls.
struct Retries {
    pause: Duration,
    longest_pause: Duration,
    last_complaint: Option<FsError>,
}

impl Retries {
    fn new(longest_pause: Duration) -> Self {
        Self { pause: FIRST_PAUSE, longest_pause, last_complaint: None }
    }

    fn next_pause(&mut self) -> Duration {
        let next = self.longest_pause.min(self.pause * 2);
        std::mem::replace(&mut self.pause, next)
    }

    fn complain(&mut self, cause: FsError) {
        if self.last_complaint.as_ref() != Some(&cause) {
            tracing::warn!(
                "no contact with the namenode; keeping all replicas and trying again: {cause}"
            );
            self.last_complaint = Some(cause);
        }
    }
}

/// Gives the cause of a failure that may pass, and fails with any other.
fn passing(error: CallError<FsError>) -> FsResult<FsError> {
    let Failure { verdict, cause } = error.into();
    if verdict.may_pass() { Ok(cause) } else { Err(cause) }
}

/// Whether no later registration can fare better: the namenode is of another cluster, another
/// datanode has this one's id or address, or there is no address to announce.
fn is_final(refusal: &FsError) -> bool {
    matches!(
        refusal.kind(),
        ErrorKind::WrongCluster | ErrorKind::AlreadyExists | ErrorKind::InvalidArgument
    )
}

impl Member {
    /// Returns only if it is refused for good, or too many volumes have failed.
    pub async fn run(self: Arc<Self>) -> FsError {
        let store = &self.store;
        let refusal = store.broken.run_until_cancelled(self.stay_registered()).await;
        refusal
            .or_else(|| store.check_enough_volumes().err())
            .unwrap_or_else(|| ErrorKind::Other.because("the volumes have failed"))
    }

    pub async fn announce_stop(&self) {
        let Some(registration) = self.registration.lock().take() else { return };
        // A namenode that does not hear this finds out by the silence.
        let _ =
            tokio::time::timeout(FAREWELL_TIME, self.namenode.announce_stop(registration)).await;
    }

    async fn stay_registered(&self) -> FsError {
        let mut retries = Retries::new(self.interval);
        loop {
            let cause = match self.register().await {
                Ok((registration, route)) => {
                    tracing::info!(
                        "registered with the namenode at {}",
                        self.namenode.connection().address()
                    );
                    *self.registration.lock() = Some(registration);
                    self.registered.cancel();
                    retries = Retries::new(self.interval);
                    let Err(cause) = self.take_part(registration, route).await;
                    *self.registration.lock() = None;
                    cause
                }
                Err(cause) if is_final(&cause) => return cause,
                Err(cause) => cause,
            };
            retries.complain(cause);
            sleep(retries.next_pause()).await;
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
            ..self.store.usage()
        }
    }

    /// This host's end of its connection to the namenode.
    async fn route(&self) -> FsResult<IpAddr> {
        Ok(self.namenode.connection().info().await?.local_addr.ip())
    }

    /// Also returns the route that the announced address follows from.
    async fn register(&self) -> FsResult<(Registration, IpAddr)> {
        let route = self.route().await?;
        let announced = self.announcer.announce(route)?;
        let identity = self.store.identity();
        let introduction = Introduction {
            id: identity.id,
            run: self.run,
            cluster: identity.cluster,
            position: identity.position,
            host_name: verbline_conf::host_name(),
            address: announced.rpc,
            web: announced.web,
            usage: self.usage(),
        };
        let Welcome { cluster, registration, last_block, revocations } =
            self.namenode.register(introduction).await?;
        self.store.join(cluster, last_block).await?;
        self.follow(revocations);
        Ok((registration, route))
    }

    fn follow(&self, revocations: Revocations) {
        if let Some(authority) = &self.authority {
            authority.learn(revocations);
        }
    }

    /// Loops side by side, so that no long report, slow disk or copy delays a heartbeat.
    async fn take_part(&self, registration: Registration, route: IpAddr) -> FsResult<Infallible> {
        let backlog = Arc::new(Backlog::new(&self.store));
        tokio::select! {
            failure = self.send_heartbeats(registration, route, &backlog) => failure,
            failure = self.send_reports(registration, &backlog) => failure,
            never = backlog.work(&self.scanner) => Ok(never),
        }
    }

    /// A datanode that is repairing sends them as often as it needs more to copy.
    async fn send_heartbeats(
        &self,
        registration: Registration,
        route: IpAddr,
        backlog: &Arc<Backlog>,
    ) -> FsResult<Infallible> {
        let mut copies = Copies::new(&self.copier, backlog);
        let mut retries = Retries::new(self.interval);
        let mut heartbeat = Heartbeat::default();
        let mut pause = self.interval;
        loop {
            copies.run_for(pause).await;
            heartbeat.sequence += 1;
            heartbeat.copy_room = copies.room();
            heartbeat.usage = self.usage();
            let orders = match self.namenode.heartbeat(registration, heartbeat).await {
                Ok(orders) => orders,
                Err(error) => {
                    retries.complain(passing(error)?);
                    pause = retries.next_pause();
                    continue;
                }
            };
            heartbeat.last_answered = heartbeat.sequence;
            backlog.add(&orders);
            copies.start(orders.copy, orders.position);
            retries = Retries::new(self.interval);
            pause = self.interval;
            if let Some(revocations) = orders.revocations {
                heartbeat.revocations = revocations.version;
                self.follow(revocations);
                // An administrator waits to hear that they are in force.
                pause = Duration::ZERO;
            }
            if let Some(connection) = self.namenode.connection().stats()
                && connection.info.local_addr.ip() != route
            {
                return Err(ErrorKind::NotRegistered.because("this host's address has changed"));
            }
        }
    }

    /// One report at a time, each read just before it is sent, so none is older than the last.
    async fn send_reports(
        &self,
        registration: Registration,
        backlog: &Backlog,
    ) -> FsResult<Infallible> {
        let store = &self.store;
        let (mut full_report_at, mut full_report_done) = (None, false);
        let mut sequence = 0;
        loop {
            let mut report = Report::default();
            if full_report_done {
                report = backlog.take_outcomes(REPORT_PAGE / 4);
                (report.present, report.removed) = store.take_changes(REPORT_PAGE - report.items());
                if report.items() == 0 {
                    store.changed().notified().await;
                    continue;
                }
            } else {
                report.present = store.page(full_report_at);
                full_report_at = report.present.last().map(|replica| replica.block.id);
                full_report_done = report.present.len() < REPORT_PAGE;
                report.ends_full_report = full_report_done;
            }
            sequence += 1;
            report.sequence = sequence;
            let mut retries = Retries::new(self.interval);
            while let Err(error) = self.namenode.report(registration, report.clone()).await {
                passing(error)?;
                sleep(retries.next_pause()).await;
            }
        }
    }
}
