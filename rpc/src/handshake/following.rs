//! The server's part in the search for RDMA paths: it joins the client's attempts, and keeps those
//! that it is told to.

use std::collections::{HashMap, HashSet};

use tokio::time::Instant;

use super::Trail;
use super::attempt::{Attempt, AttemptEnd, ProvenPair, SearchError, add_call_buffers, at_port};
use super::channel::HandshakeChannel;
use super::message::{HandshakeMessage, Proposal, StepReport};
use super::settlement::ChosenRails;
use super::switchboard::{Switchboard, SwitchboardEvent};
use crate::Error;
use crate::endpoint_core::EndpointCore;
use crate::fabric::{MAX_ATTEMPTS, MOST_AT_ONCE, Offering, Pair, Remark, SECOND_WAVE, Side};
use crate::transport::rdma::Reservation;

pub(super) struct Follower<'a> {
    endpoint: &'a EndpointCore,
    own: &'a Offering,
    peer: &'a Offering,
    deadline: Instant,
    /// Made at the first attempt.
    reservation: Option<Reservation>,
    /// The number of every attempt so far.
    numbers: HashSet<u16>,
    /// Those of them that are not to be kept, even if they work.
    trials: HashSet<u16>,
    proven: HashMap<u16, ProvenPair>,
}

/// How the client has ended its search.
enum ClientDecision {
    Use(RailChoice),
    UseTcp(Error),
}

struct RailChoice {
    /// Their numbers, in the order of the rails.
    attempts: Vec<u16>,
    remark: Option<Remark>,
}

impl<'a> Follower<'a> {
    pub fn new(
        endpoint: &'a EndpointCore,
        own: &'a Offering,
        peer: &'a Offering,
        deadline: Instant,
    ) -> Self {
        Self {
            endpoint,
            own,
            peer,
            deadline,
            reservation: None,
            numbers: HashSet::new(),
            trials: HashSet::new(),
            proven: HashMap::new(),
        }
    }

    /// The rails, or else the client's reason for using TCP.
    pub async fn follow(
        mut self,
        channel: &mut HandshakeChannel,
    ) -> Result<Result<ChosenRails, Error>, Error> {
        let RailChoice { attempts, remark } = match self.join_attempts(channel).await? {
            ClientDecision::Use(choice) => choice,
            ClientDecision::UseTcp(cause) => return Ok(Err(cause)),
        };
        let rails_wanted = self.rails();
        let rails: Option<Vec<_>> =
            attempts.iter().map(|number| self.proven.remove(number)).collect();
        let rails = rails.filter(|rails| rails.len() <= rails_wanted.into());
        let rails = rails.ok_or_else(|| Error::violation("it chose rails that it cannot have"))?;
        self.proven.clear();
        let with_buffers = match self.reservation.take() {
            Some(reservation) => {
                add_call_buffers(self.endpoint, rails, reservation, Side::Server).await
            }
            None => Err(Error::violation("it chose no rail")),
        };
        match with_buffers {
            Ok(rails) => {
                channel.send(&HandshakeMessage::Ready).await?;
                Ok(Ok(ChosenRails { rails, rails_wanted, remark }))
            }
            Err(cause) => {
                channel.send(&HandshakeMessage::NotReady(cause)).await?;
                expect_tcp(channel).await.map(Err)
            }
        }
    }

    fn rails(&self) -> u8 {
        self.own.rails.max(self.peer.rails)
    }

    async fn join_attempts(
        &mut self,
        channel: &mut HandshakeChannel,
    ) -> Result<ClientDecision, Error> {
        let mut board = Switchboard::new(channel);
        let mut chosen: Option<RailChoice> = None;
        loop {
            // The client's choice can be read before its last step has been.
            let have_ended = |choice: &mut RailChoice| {
                !choice.attempts.iter().any(|&number| board.is_running(number))
            };
            if let Some(choice) = chosen.take_if(have_ended) {
                return Ok(ClientDecision::Use(choice));
            }
            match board.next(None).await? {
                SwitchboardEvent::Progressed(_) | SwitchboardEvent::TimeHasCome => {}
                SwitchboardEvent::Ended(number, outcome, _) => {
                    if let Ok(proven) = *outcome
                        && !self.trials.contains(&number)
                    {
                        self.proven.insert(number, proven);
                    }
                }
                SwitchboardEvent::Message(HandshakeMessage::Attempt(proposal)) => {
                    self.join(&mut board, proposal)?
                }
                SwitchboardEvent::Message(HandshakeMessage::Use { attempts, remark }) => {
                    chosen = Some(RailChoice { attempts, remark });
                }
                SwitchboardEvent::Message(HandshakeMessage::UseTcp(cause)) => {
                    return Ok(ClientDecision::UseTcp(cause));
                }
                SwitchboardEvent::Message(other) => return Err(other.unexpected()),
            }
        }
    }

    fn join<'b>(&mut self, board: &mut Switchboard<'b>, proposal: Proposal) -> Result<(), Error>
    where
        'a: 'b,
    {
        let Proposal { number, indexes: [client, server], is_trial, time_left, parameters } =
            proposal;
        // Twice the client's own limits, since an attempt ends there a moment earlier.
        let is_too_many =
            self.numbers.len() >= 2 * MAX_ATTEMPTS || board.running() >= 2 * MOST_AT_ONCE;
        if is_too_many || !self.numbers.insert(number) {
            return Err(Error::violation("it tried too many pairs of ports"));
        }
        if is_trial {
            self.trials.insert(number);
        }
        let port = |offering: &Offering, index: u8| {
            let port = offering.candidates.get(usize::from(index)).cloned();
            port.ok_or_else(|| Error::violation("it chose a port that was not offered"))
        };
        let pair = Pair::new(port(self.peer, client)?, port(self.own, server)?)?;
        let reservation = match self.reservation.take() {
            Some(reservation) => Ok(reservation),
            None => Reservation::new(&self.endpoint.host.budget),
        };
        match reservation {
            Ok(reservation) => {
                let sizing = self.reservation.insert(reservation).sizing;
                let deadline = self.deadline.min(Instant::now() + time_left);
                let attempt = Attempt::new(self.endpoint, pair, Side::Server, sizing, deadline)
                    .one_of_many(board.running() >= usize::from(self.rails()) + SECOND_WAVE);
                board.start(number, |channel| attempt.join(channel, parameters));
            }
            Err(cause) => board.start(number, |channel| async move {
                let cause = at_port(cause, &pair, Side::Server);
                channel.report(StepReport::Failed(cause.clone()));
                AttemptEnd { outcome: Err(SearchError::NoPath(cause)), trail: Trail::default() }
            }),
        }
        Ok(())
    }
}

/// The client's reason for using TCP, where nothing else can follow.
pub(super) async fn expect_tcp(channel: &mut HandshakeChannel) -> Result<Error, Error> {
    match channel.receive().await? {
        HandshakeMessage::UseTcp(cause) => Ok(cause),
        other => Err(other.unexpected()),
    }
}
