//! The link to one namenode: registers, reports and sends heartbeats. It never gives up on an
//! absent namenode, and registers again only with one that does not know it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use verbline_protocol::{
    BlockReport, ErrorKind, Failure, FsError, FsResult, GroupClient, Heartbeat, Introduction,
    LeaderInfo, MembershipClient, Orders, REPORT_PAGE, Registration, Welcome,
};
use verbline_rpc::CallError;

use super::member::Member;
use super::namenodes::Registered;
use super::retries::Retries;
use crate::copies::Copies;
use crate::orders::Backlog;

pub(super) struct Link {
    member: Arc<Member>,
    namenode: MembershipClient,
}

/// Gives the cause of a failure that may pass, and fails with any other.
fn transient_cause(error: CallError<FsError>) -> FsResult<FsError> {
    let Failure { verdict, cause } = error.into();
    if verdict.is_transient() { Ok(cause) } else { Err(cause) }
}

/// Whether no later registration can fare better: the namenode is of another cluster, another
/// datanode has this one's id or address, its host is not allowed, or there is no address to
/// announce.
fn is_final(refusal: &FsError) -> bool {
    matches!(
        refusal.kind(),
        ErrorKind::WrongCluster | ErrorKind::AlreadyExists | ErrorKind::InvalidArgument
    )
}

impl Link {
    pub fn new(member: &Arc<Member>, address: &str) -> Self {
        let namenode = MembershipClient::new(member.endpoint.connect_lazy(address));
        Self { member: Arc::clone(member), namenode }
    }

    fn address(&self) -> &str {
        self.namenode.connection().address()
    }

    /// Returns only once every namenode has refused this datanode for good.
    pub async fn run(self) -> FsError {
        let mut retries = Retries::new(self.member.interval);
        loop {
            let mut was_registered = false;
            let Err(cause) = self.register_and_serve(&mut was_registered).await else {
                // Another link leads to the same namenode.
                sleep(self.member.interval).await;
                continue;
            };
            if was_registered {
                retries = Retries::new(self.member.interval);
            }
            let refuses = !was_registered && is_final(&cause);
            if self.member.namenodes.note_refusal(self.address(), refuses) {
                return cause;
            }
            retries.warn_if_new(self.address(), cause);
            sleep(retries.next_pause()).await;
        }
    }

    /// Returns `Ok` at once if another link leads to this namenode, and otherwise runs until it
    /// fails. Its loops run side by side, so that no long report, slow disk or copy delays a
    /// heartbeat.
    async fn register_and_serve(&self, was_registered: &mut bool) -> FsResult<()> {
        let Member { namenodes, store, scanner, registered, .. } = &*self.member;
        let view = GroupClient::new(self.namenode.connection().clone()).view().await?;
        let Some(permit) = namenodes.try_link(view.id) else { return Ok(()) };
        // This host's end of the connection, which the announced address follows from.
        let route = self.namenode.connection().info().await?.local_addr.ip();
        let registration = self.register(route).await?;
        tracing::info!("registered with the namenode at {}", self.address());
        *was_registered = true;
        namenodes.note_refusal(self.address(), false);
        permit.note_registered(Registered { namenode: self.namenode.clone(), registration });
        registered.cancel();
        let backlog = Arc::new(Backlog::new(store));
        let Err(cause) = tokio::select! {
            failure = self.send_heartbeats(registration, route, &backlog) => failure,
            failure = self.send_reports(registration, &backlog) => failure,
            never = backlog.carry_out(scanner) => Ok(never),
        };
        Err(cause)
    }

    async fn register(&self, route: IpAddr) -> FsResult<Registration> {
        let member = &self.member;
        let announced = member.announcer.announce(route)?;
        let identity = member.store.identity();
        let introduction = Introduction {
            id: identity.id,
            run: member.run,
            cluster: identity.cluster,
            position: identity.position,
            host_name: verbline_conf::host_name(),
            address: announced.rpc,
            web: announced.web,
            usage: member.usage(),
        };
        let Welcome { cluster, registration, leader } =
            self.namenode.register(introduction).await?;
        member.store.join_cluster(cluster, leader.as_ref().map(|leader| leader.last_block)).await?;
        let epoch = member.namenodes.epoch.lock();
        if let Some(word) = leader.filter(|word| word.epoch >= *epoch) {
            self.follow(&word);
        }
        Ok(registration)
    }

    /// Takes in the leader's revocations and its list of namenodes.
    fn follow(&self, word: &LeaderInfo) {
        if let Some(authority) = &self.member.authority
            && let Some(revocations) = &word.revocations
        {
            authority.set_revocations(revocations.clone());
        }
        self.member.namenodes.learnt.send_if_modified(|learnt| {
            std::mem::replace(learnt, word.namenodes.clone()) != word.namenodes
        });
    }

    /// Accepts all orders but the copies. False if they are from a leader that has been deposed.
    fn accept_orders(&self, orders: &Orders, backlog: &Backlog) -> bool {
        let mut epoch = self.member.namenodes.epoch.lock();
        if let Some(word) = &orders.leader {
            if word.epoch < *epoch {
                tracing::warn!(
                    "ignoring the namenode at {}, which has been deposed, and its {} deletions",
                    self.address(),
                    orders.delete.len()
                );
                return false;
            }
            self.follow(word);
        }
        *epoch = orders.position.epoch.max(*epoch);
        backlog.add(orders);
        true
    }

    /// A datanode that is repairing sends them as often as it needs more to copy.
    async fn send_heartbeats(
        &self,
        registration: Registration,
        route: IpAddr,
        backlog: &Arc<Backlog>,
    ) -> FsResult<Infallible> {
        let Member { copier, interval, store, .. } = &*self.member;
        let mut copies = Copies::new(copier, backlog);
        let mut retries = Retries::new(*interval);
        let mut heartbeat = Heartbeat::default();
        let mut pause = *interval;
        loop {
            copies.run_for(pause).await;
            heartbeat.sequence += 1;
            heartbeat.copy_room = copies.free_slots();
            heartbeat.usage = self.member.usage();
            let orders = match self.namenode.heartbeat(registration, heartbeat).await {
                Ok(orders) => orders,
                Err(error) => {
                    retries.warn_if_new(self.address(), transient_cause(error)?);
                    pause = retries.next_pause();
                    continue;
                }
            };
            retries = Retries::new(*interval);
            pause = *interval;
            if !self.accept_orders(&orders, backlog) {
                // `last_answered` stays, so the namenode takes these orders for lost.
                continue;
            }
            heartbeat.last_answered = heartbeat.sequence;
            copies.start(orders.copy, orders.position);
            if let Some(moves) = orders.moves {
                copies.start_moves(moves, orders.position);
            }
            if let Some(word) = orders.leader {
                store.bound_possible_losses(word.last_block);
                if let Some(revocations) = word.revocations {
                    heartbeat.revocations = revocations.version;
                    // An administrator waits to hear that they are in force.
                    pause = Duration::ZERO;
                }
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
        let store = &self.member.store;
        let mut sequence = 0;
        let mut after = None;
        loop {
            let present = store.page(after);
            after = present.last().map(|replica| replica.block.id);
            let ends_full_report = present.len() < REPORT_PAGE;
            sequence += 1;
            let report =
                BlockReport { sequence, present, ends_full_report, ..BlockReport::default() };
            self.send_report(registration, report).await?;
            if ends_full_report {
                break;
            }
        }
        loop {
            sequence += 1;
            self.send_report(
                registration,
                BlockReport { sequence, ..backlog.next_report().await? },
            )
            .await?;
        }
    }

    async fn send_report(
        &self,
        registration: Registration,
        mut report: BlockReport,
    ) -> FsResult<()> {
        // It is read last, so that it covers the edits behind all that the report tells.
        report.position = self.member.store.identity().position;
        let mut retries = Retries::new(self.member.interval);
        while let Err(error) = self.namenode.report(registration, report.clone()).await {
            transient_cause(error)?;
            sleep(retries.next_pause()).await;
        }
        Ok(())
    }
}
