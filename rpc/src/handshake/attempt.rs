//! One try at RDMA over one pair of ports. After each step the ends tell each other how it
//! went, so both give up together and for the same reason.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::message::{Message, Progress, Proposal};
use super::switchboard::{Ended, Line};
use super::{Step, Trail};
use crate::blocking::{SlowToDrop, blocking};
use crate::endpoint::Shared;
use crate::fabric::{Candidate, Pair, Side};
use crate::host::PortUse;
use crate::transport::rdma::{ProvenRail, QueueParameters, Reservation, Setup, Sizing};
use crate::verbs::{Queues, WatchedQueues};
use crate::{Error, ErrorKind};

const SMALL_MESSAGE: usize = 8;

pub(super) type Proven = SlowToDrop<ProvenRail>;
type Allocated = SlowToDrop<Setup<Queues>>;
type Connected = SlowToDrop<Setup<WatchedQueues>>;

pub(super) enum Failure {
    /// This pair of ports will not do; the handshake goes on.
    Attempt(Error),
    Handshake(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Handshake(error)
    }
}

/// One end's part in an attempt.
pub(super) struct Attempt<'a> {
    endpoint: &'a Shared,
    pair: Pair,
    side: Side,
    deadline: Instant,
    sizing: Sizing,
    port_use: PortUse,
    /// Whether its handshake has so many others that it must wait for one of the endpoint's turns.
    is_one_of_many: bool,
    /// The thread that resolves the peer's address keeps a clone, since it cannot be stopped.
    turn: Option<Arc<OwnedSemaphorePermit>>,
    trail: Trail,
}

impl<'a> Attempt<'a> {
    /// It counts towards its port's load from now on.
    pub fn new(
        endpoint: &'a Shared,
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
            turn: None,
            trail: Trail::default(),
        }
    }

    pub fn one_of_many(self, is_one_of_many: bool) -> Self {
        Self { is_one_of_many, ..self }
    }

    /// The client's part. `places` are those of the two candidates in their lists.
    pub async fn propose(mut self, mut line: Line, places: [u8; 2], is_trial: bool) -> Ended {
        let outcome = async {
            self.trail.begin(Step::Pairing);
            self.trail.pass(&self.pair);
            self.trail.begin(Step::ReadyToReceive);
            let setup = self.allocate().await.map_err(Failure::Attempt)?;
            line.send(Message::Attempt(Proposal {
                number: line.number,
                places,
                is_trial,
                time_left: self.deadline.saturating_duration_since(Instant::now()),
                parameters: setup.parameters,
            }));
            match line.receive().await {
                Progress::Parameters(peer) => self.prove(&mut line, setup, peer).await,
                Progress::Failed(cause) => Err(Failure::Attempt(cause)),
                Progress::Done => Err(out_of_turn()),
            }
        };
        let outcome = outcome.await;
        self.end(outcome)
    }

    /// The server's part.
    pub async fn join(mut self, mut line: Line, peer: QueueParameters) -> Ended {
        let outcome = match self.allocate().await {
            Ok(setup) => {
                line.report(Progress::Parameters(setup.parameters));
                self.prove(&mut line, setup, peer).await
            }
            Err(cause) => {
                line.report(Progress::Failed(cause.clone()));
                Err(Failure::Attempt(cause))
            }
        };
        self.end(outcome)
    }

    fn end(mut self, outcome: Result<(Connected, QueueParameters), Failure>) -> Ended {
        if let Err(Failure::Attempt(cause)) = &outcome {
            self.trail.fail(cause);
            // This end's idea of the port may be out of date.
            self.endpoint.host.note_change();
        }
        let Self { pair, port_use, trail, .. } = self;
        let proven = |(setup, peer): (Connected, _)| {
            SlowToDrop::new(ProvenRail { setup: setup.into_inner(), peer, pair, port_use })
        };
        (outcome.map(proven), trail)
    }

    async fn allocate(&mut self) -> Result<Allocated, Error> {
        if self.is_one_of_many {
            let turn = Arc::clone(&self.endpoint.search_turns).acquire_owned();
            let Ok(Ok(turn)) = timeout_at(self.deadline, turn).await else {
                let text = format!("the {} is trying too many pairs of ports at once", self.side);
                return Err(Error::new(ErrorKind::Overloaded, text));
            };
            self.turn = Some(Arc::new(turn));
        }
        let host = Arc::clone(&self.endpoint.host);
        let port = self.pair.at(self.side).clone();
        let sizing = self.sizing;
        let setup = blocking(move || Setup::allocate(&host, &port, sizing)).await;
        setup.map(SlowToDrop::new).map_err(|error| at_port(error, &self.pair, self.side))
    }

    async fn connect(&self, setup: Allocated, peer: QueueParameters) -> Result<Connected, Error> {
        let settings = &self.endpoint.settings;
        let destination =
            self.pair.destination(self.side, settings.service_level, settings.traffic_class);
        let ack_timeout = settings.ack_timeout;
        let turn = self.turn.clone();
        let connecting = blocking(move || {
            let connected = setup.into_inner().connect(&destination, &peer, ack_timeout);
            drop(turn);
            connected.map(SlowToDrop::new).map_err(|error| Error::new(ErrorKind::NoRoute, error))
        });
        self.in_time(connecting, "the queue pair's move to RTR did not end in time")
            .await
            .map_err(|cause| self.pair.no_route(self.side, cause))
    }

    async fn send_small(&self, setup: &mut Connected) -> Result<(), Error> {
        self.send(setup, SMALL_MESSAGE).await.map_err(|cause| self.pair.blocked(self.side, cause))
    }

    async fn send_full(&self, setup: &mut Connected) -> Result<(), Error> {
        self.send(setup, self.pair.mtu().into())
            .await
            .map_err(|cause| self.pair.drops_large_packets(self.side, cause))
    }

    async fn send(&self, setup: &mut Connected, length: usize) -> Result<(), Error> {
        // The card gives up at about the same time, and says the same.
        let unanswered = "the peer's card never acknowledged it within the handshake's time";
        self.in_time(setup.send_proof(length), unanswered).await
    }

    async fn check(&self, setup: &mut Connected, peer: &QueueParameters) -> Result<(), Error> {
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
        line: &mut Line,
        setup: Allocated,
        peer: QueueParameters,
    ) -> Result<(Connected, QueueParameters), Failure> {
        let mut setup = self.agree(line, self.connect(setup, peer).await).await?;
        self.trail.pass("the queue pairs at both ends are ready");

        self.trail.begin(Step::SmallMessage);
        self.agree(line, self.send_small(&mut setup).await).await?;
        self.trail.pass(format_args!("{SMALL_MESSAGE} bytes passed each way"));

        self.trail.begin(Step::FullMessage);
        self.agree(line, self.send_full(&mut setup).await).await?;
        self.agree(line, self.check(&mut setup, &peer).await).await?;
        self.trail.pass(format_args!("{} bytes passed each way", self.pair.mtu()));
        Ok((setup, peer))
    }

    /// Swaps the results of a step. If both ends failed, both report the client's cause.
    async fn agree<T>(&self, line: &mut Line, own: Result<T, Error>) -> Result<T, Failure> {
        line.report(
            own.as_ref().map_or_else(|cause| Progress::Failed(cause.clone()), |_| Progress::Done),
        );
        match line.receive().await {
            Progress::Failed(cause) if own.is_ok() || self.side == Side::Server => {
                Err(Failure::Attempt(cause))
            }
            Progress::Failed(_) | Progress::Done => own.map_err(Failure::Attempt),
            Progress::Parameters(_) => Err(out_of_turn()),
        }
    }
}

fn out_of_turn() -> Failure {
    Error::violation("a step of an attempt came out of turn").into()
}

pub(super) fn at_port(error: Error, pair: &Pair, side: Side) -> Error {
    error.within(format_args!("at the {side}'s port {}", pair.at(side).port_name()))
}

/// Gives the first of the `rails` the buffers that calls need.
pub(super) async fn furnish(
    endpoint: &Shared,
    mut rails: Vec<Proven>,
    reservation: Reservation,
    side: Side,
) -> Result<Vec<Proven>, Error> {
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
pub(crate) async fn loop_back(endpoint: &Shared, port: &Candidate) -> Result<(), Error> {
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
