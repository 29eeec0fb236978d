//! One try at RDMA over one pair of ports. After each step the ends tell each other how it
//! went, so both give up together and for the same reason.
//!
//! The steps, in order: make the queues and swap their parameters; move them to RTR; send a small
//! message; send one of the full MTU; check that both have arrived. Neither end starts a step until
//! it has the other's report of the one before, so nothing is sent to a queue pair that is not
//! ready.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::attempt_channel::AttemptChannel;
use super::message::{HandshakeMessage, Proposal, StepReport};
use super::{Step, Trail};
use crate::blocking::{SlowToDrop, blocking};
use crate::endpoint_core::EndpointCore;
use crate::fabric::{Candidate, Pair, Side};
use crate::host::PortUse;
use crate::transport::rdma::{ProvenRail, QueueParameters, Reservation, Setup, Sizing};
use crate::verbs::{Queues, WatchedQueues};
use crate::{Error, ErrorKind};

const SMALL_MESSAGE: usize = 8;

pub(super) type ProvenPair = SlowToDrop<ProvenRail>;
type AllocatedSetup = SlowToDrop<Setup<Queues>>;
type ConnectedSetup = SlowToDrop<Setup<WatchedQueues>>;

pub(super) enum SearchError {
    /// This pair of ports will not do, or none will. The handshake goes on, perhaps with TCP.
    NoPath(Error),
    /// The socket has failed, or the peer has broken the protocol. The handshake ends.
    Fatal(Error),
}

impl From<Error> for SearchError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// How an attempt has ended, with its steps.
pub(super) struct AttemptEnd {
    pub outcome: Result<ProvenPair, SearchError>,
    pub trail: Trail,
}

/// One end's part in an attempt.
pub(super) struct Attempt<'a> {
    endpoint: &'a EndpointCore,
    pair: Pair,
    side: Side,
    deadline: Instant,
    sizing: Sizing,
    port_use: PortUse,
    /// Whether its handshake runs so many attempts that this one must wait for one of the
    /// endpoint's permits.
    is_one_of_many: bool,
    /// The thread that resolves the peer's address keeps a clone, since it cannot be stopped.
    permit: Option<Arc<OwnedSemaphorePermit>>,
    trail: Trail,
}

impl<'a> Attempt<'a> {
    /// It counts towards its port's load from now on.
    pub fn new(
        endpoint: &'a EndpointCore,
        pair: Pair,
        side: Side,
        sizing: Sizing,
        deadline: Instant,
    ) -> Self {
        Self {
            endpoint,
            port_use: endpoint.host.use_port(pair.at(side)),
            pair,
            side,
            deadline,
            sizing,
            is_one_of_many: false,
            permit: None,
            trail: Trail::default(),
        }
    }

    pub fn one_of_many(self, is_one_of_many: bool) -> Self {
        Self { is_one_of_many, ..self }
    }

    /// The client's part. `indexes` are those of the two candidates in their lists.
    pub async fn propose(
        mut self,
        mut channel: AttemptChannel,
        indexes: [u8; 2],
        is_trial: bool,
    ) -> AttemptEnd {
        let outcome = async {
            self.trail.begin(Step::Pairing);
            self.trail.pass(&self.pair);
            self.trail.begin(Step::ReadyToReceive);
            let setup = self.allocate().await.map_err(SearchError::NoPath)?;
            channel.send(HandshakeMessage::Attempt(Proposal {
                number: channel.number,
                indexes,
                is_trial,
                time_left: self.deadline.saturating_duration_since(Instant::now()),
                parameters: setup.parameters,
            }));
            match channel.receive().await {
                StepReport::Parameters(peer) => self.prove(&mut channel, setup, peer).await,
                StepReport::Failed(cause) => Err(SearchError::NoPath(cause)),
                StepReport::Done => Err(out_of_turn()),
            }
        };
        let outcome = outcome.await;
        self.end(outcome)
    }

    /// The server's part.
    pub async fn join(mut self, mut channel: AttemptChannel, peer: QueueParameters) -> AttemptEnd {
        let outcome = match self.allocate().await {
            Ok(setup) => {
                channel.report(StepReport::Parameters(setup.parameters));
                self.prove(&mut channel, setup, peer).await
            }
            Err(cause) => {
                channel.report(StepReport::Failed(cause.clone()));
                Err(SearchError::NoPath(cause))
            }
        };
        self.end(outcome)
    }

    fn end(
        mut self,
        outcome: Result<(ConnectedSetup, QueueParameters), SearchError>,
    ) -> AttemptEnd {
        if let Err(SearchError::NoPath(cause)) = &outcome {
            self.trail.fail(cause);
            // This end's idea of the port may be out of date.
            self.endpoint.host.note_change();
        }
        let Self { pair, port_use, trail, .. } = self;
        let proven = |(setup, peer): (ConnectedSetup, _)| {
            SlowToDrop::new(ProvenRail { setup: setup.into_inner(), peer, pair, port_use })
        };
        AttemptEnd { outcome: outcome.map(proven), trail }
    }

    async fn allocate(&mut self) -> Result<AllocatedSetup, Error> {
        if self.is_one_of_many {
            let permit = Arc::clone(&self.endpoint.search_permits).acquire_owned();
            let Ok(Ok(permit)) = timeout_at(self.deadline, permit).await else {
                let text = format!("the {} is trying too many pairs of ports at once", self.side);
                return Err(Error::new(ErrorKind::Overloaded, text));
            };
            self.permit = Some(Arc::new(permit));
        }
        let host = Arc::clone(&self.endpoint.host);
        let port = self.pair.at(self.side).clone();
        let sizing = self.sizing;
        let setup = blocking(move || Setup::allocate(&host, &port, sizing)).await;
        setup.map(SlowToDrop::new).map_err(|error| at_port(error, &self.pair, self.side))
    }

    async fn connect(
        &self,
        setup: AllocatedSetup,
        peer: QueueParameters,
    ) -> Result<ConnectedSetup, Error> {
        let settings = &self.endpoint.settings;
        let destination =
            self.pair.destination(self.side, settings.service_level, settings.traffic_class);
        let ack_timeout = settings.ack_timeout;
        let permit = self.permit.clone();
        let connecting = blocking(move || {
            let connected = setup.into_inner().connect(&destination, &peer, ack_timeout);
            drop(permit);
            connected.map(SlowToDrop::new).map_err(|error| Error::new(ErrorKind::NoRoute, error))
        });
        self.in_time(connecting, "the queue pair's move to RTR did not end in time")
            .await
            .map_err(|cause| self.pair.no_route(self.side, cause))
    }

    async fn send_small(&self, setup: &mut ConnectedSetup) -> Result<(), Error> {
        self.send(setup, SMALL_MESSAGE).await.map_err(|cause| self.pair.blocked(self.side, cause))
    }

    async fn send_full(&self, setup: &mut ConnectedSetup) -> Result<(), Error> {
        self.send(setup, self.pair.mtu().into())
            .await
            .map_err(|cause| self.pair.drops_large_packets(self.side, cause))
    }

    async fn send(&self, setup: &mut ConnectedSetup, length: usize) -> Result<(), Error> {
        // The card gives up at about the same time, and says the same.
        let unanswered = "the peer's card never acknowledged it within the handshake's time";
        self.in_time(setup.send_proof(length), unanswered).await
    }

    async fn check(&self, setup: &mut ConnectedSetup, peer: &QueueParameters) -> Result<(), Error> {
        let checking = setup.check_proofs(peer, [SMALL_MESSAGE, self.pair.mtu().into()]);
        self.in_time(checking, "a test message was acknowledged, but did not arrive")
            .await
            .map_err(|cause| self.pair.describe(cause))
    }

    async fn in_time<T>(
        &self,
        step: impl Future<Output = Result<T, Error>>,
        otherwise: &str,
    ) -> Result<T, Error> {
        timeout_at(self.deadline, step)
            .await
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::PathFailed, otherwise)))
    }

    /// Connects the queue pairs and proves the path in both directions.
    async fn prove(
        &mut self,
        channel: &mut AttemptChannel,
        setup: AllocatedSetup,
        peer: QueueParameters,
    ) -> Result<(ConnectedSetup, QueueParameters), SearchError> {
        let mut setup = self.swap_results(channel, self.connect(setup, peer).await).await?;
        self.trail.pass("the queue pairs at both ends are ready");

        self.trail.begin(Step::SmallMessage);
        self.swap_results(channel, self.send_small(&mut setup).await).await?;
        self.trail.pass(format_args!("{SMALL_MESSAGE} bytes passed each way"));

        self.trail.begin(Step::FullMessage);
        self.swap_results(channel, self.send_full(&mut setup).await).await?;
        self.swap_results(channel, self.check(&mut setup, &peer).await).await?;
        self.trail.pass(format_args!("{} bytes passed each way", self.pair.mtu()));
        Ok((setup, peer))
    }

    /// Swaps the results of a step. If both ends failed, both report the client's cause.
    async fn swap_results<T>(
        &self,
        channel: &mut AttemptChannel,
        own: Result<T, Error>,
    ) -> Result<T, SearchError> {
        channel.report(
            own.as_ref()
                .map_or_else(|cause| StepReport::Failed(cause.clone()), |_| StepReport::Done),
        );
        match channel.receive().await {
            StepReport::Failed(cause) if own.is_ok() || self.side == Side::Server => {
                Err(SearchError::NoPath(cause))
            }
            StepReport::Failed(_) | StepReport::Done => own.map_err(SearchError::NoPath),
            StepReport::Parameters(_) => Err(out_of_turn()),
        }
    }
}

fn out_of_turn() -> SearchError {
    Error::violation("a step of an attempt came out of turn").into()
}

pub(super) fn at_port(error: Error, pair: &Pair, side: Side) -> Error {
    error.within(format_args!("at the {side}'s port {}", pair.at(side).port_name()))
}

/// Gives the first of the `rails` the buffers that calls need.
pub(super) async fn add_call_buffers(
    endpoint: &EndpointCore,
    mut rails: Vec<ProvenPair>,
    reservation: Reservation,
    side: Side,
) -> Result<Vec<ProvenPair>, Error> {
    let budget = Arc::clone(&endpoint.host.budget);
    blocking(move || {
        let first = rails.first_mut().ok_or_else(|| Error::violation("it chose no rail"))?;
        first
            .setup
            .register_remaining_buffers(&budget, reservation)
            .map_err(|error| at_port(error, &first.pair, side))?;
        Ok(rails)
    })
    .await
}

/// Proves that a port can carry messages to itself.
pub(crate) async fn loop_back(endpoint: &EndpointCore, port: &Candidate) -> Result<(), Error> {
    let pair = Pair::new(port.clone(), port.clone())?;
    let deadline = Instant::now() + endpoint.settings.limits.handshake_time;
    let mut attempt = Attempt::new(endpoint, pair, Side::Client, Sizing::COMPACT, deadline);
    let setup = attempt.allocate().await?;
    let parameters = setup.parameters;
    let mut setup = attempt.connect(setup, parameters).await?;
    for length in [SMALL_MESSAGE, port.mtu.into()] {
        attempt.send(&mut setup, length).await?;
    }
    attempt.check(&mut setup, &parameters).await
}
