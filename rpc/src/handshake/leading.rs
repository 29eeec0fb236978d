//! The client's search for RDMA paths: runs the attempts that a [`Search`] asks for, and tells the
//! server which to keep.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

use super::attempt::{Attempt, ProvenPair, SearchError, add_call_buffers, at_port};
use super::channel::HandshakeChannel;
use super::message::HandshakeMessage;
use super::settlement::ChosenRails;
use super::switchboard::{Switchboard, SwitchboardEvent};
use super::{Step, Trail};
use crate::Error;
use crate::endpoint_core::EndpointCore;
use crate::fabric::{
    self, Candidate, Goal, Hints, History, MOST_AT_ONCE, Offering, PairReport, Quality,
    SECOND_WAVE, Search, SearchAction, Side,
};
use crate::host::route_source;
use crate::transport::now;
use crate::transport::rdma::{Reservation, Sizing};

/// Which pairs of ports a connection may use.
#[derive(Clone, Copy)]
pub(crate) enum Aim<'a> {
    Best,
    /// Just this one, whatever is known of it.
    Only(&'a PairReport),
}

pub(super) struct Leader<'a> {
    pub endpoint: &'a EndpointCore,
    pub own: &'a Offering,
    pub peer: &'a Offering,
    pub server: SocketAddr,
    pub deadline: Instant,
}

/// What the attempts have left, by the indexes of their choices.
#[derive(Default)]
struct AttemptResults {
    /// Each with its attempt's number.
    proven: HashMap<usize, (u16, ProvenPair)>,
    trails: HashMap<usize, Trail>,
    /// The choice that was tried first.
    first: Option<usize>,
}

impl AttemptResults {
    /// Adds the steps of the first choice, and of those that are used.
    fn write_to(&mut self, trail: &mut Trail, used: &[usize]) {
        let steps = self.first.iter().chain(used).filter_map(|index| self.trails.remove(index));
        trail.entries.extend(steps.flat_map(|steps| steps.entries));
    }
}

impl<'a> Leader<'a> {
    /// Finds the rails, and readies both ends for calls on them.
    pub async fn lead(
        &self,
        channel: &mut HandshakeChannel,
        aim: Aim<'_>,
        trail: &mut Trail,
    ) -> Result<(ChosenRails, Option<Quality>), SearchError> {
        let mut failed = |cause| {
            trail.fail(&cause);
            SearchError::NoPath(cause)
        };
        let rails = self.own.rails.max(self.peer.rails);
        let mut search = match aim {
            Aim::Best => {
                self.search(Goal::Rails(rails.into()), &self.endpoint.history.lock(), None)
            }
            Aim::Only(pair) => self.search(Goal::Rails(1), &History::default(), Some(pair)),
        }
        .map_err(&mut failed)?;
        let reservation = Reservation::new(&self.endpoint.host.budget)
            .map_err(|cause| failed(at_port(cause, &search.pair(0), Side::Client)))?;

        trail.has_several_pairs = search.has_several_pairs();
        let (used, mut results) = self.run(channel, &mut search, reservation.sizing).await?;
        results.write_to(trail, &used);
        search.record_in(&mut self.endpoint.history.lock(), now());
        if used.is_empty() {
            return Err(SearchError::NoPath(search.diagnosis(now())));
        }
        let kept = used.iter().filter_map(|index| results.proven.remove(index));
        let (attempts, proven): (Vec<_>, Vec<_>) = kept.unzip();
        drop(results);
        let (quality, remark) = match aim {
            Aim::Best => {
                let down = [&self.own.down[..], &self.peer.down];
                let history = &mut self.endpoint.history.lock();
                let (quality, remark) =
                    search.judge_and_record(&used, down, history, self.server, now());
                (Some(quality), remark)
            }
            Aim::Only(_) => (None, None),
        };

        trail.begin(Step::Buffers);
        let with_buffers = add_call_buffers(self.endpoint, proven, reservation, Side::Client).await;
        // With none to use, this still has the server give up the attempts that it is in.
        let attempts = if with_buffers.is_ok() { attempts } else { Vec::new() };
        channel.send(&HandshakeMessage::Use { attempts, remark: remark.clone() }).await?;
        let ready = await_answer(channel).await?;
        let proven = with_buffers.and_then(|proven| ready.map(|()| proven));
        let proven = proven.inspect_err(|cause| trail.fail(cause)).map_err(SearchError::NoPath)?;
        Ok((ChosenRails { rails: proven, rails_wanted: rails, remark }, quality))
    }

    /// Tries every pair of ports, and keeps none.
    pub async fn try_every_pair(
        &self,
        channel: &mut HandshakeChannel,
    ) -> Result<Vec<PairReport>, Error> {
        let mut search = self.search(Goal::EveryPair, &History::default(), None)?;
        self.run(channel, &mut search, Sizing::COMPACT).await?;
        Ok(search.reports(now()))
    }

    fn search(
        &self,
        goal: Goal,
        history: &History,
        only: Option<&PairReport>,
    ) -> Result<Search<'a>, Error> {
        let clients = &self.own.candidates[..];
        let servers = &self.peer.candidates[..];
        let hints = Hints { history, now: now(), route_sources: &route_sources(clients, servers) };
        let is_wanted = |client: &Candidate, server: &Candidate| {
            only.is_none_or(|pair| {
                client.port_name() == pair.local_port && server.port_name() == pair.peer_port
            })
        };
        let choices = fabric::rank(clients, servers, &hints, is_wanted)?;
        let most_at_once = MOST_AT_ONCE.min(self.endpoint.most_search_permits() + SECOND_WAVE);
        Ok(Search::new((clients, servers), choices, goal, most_at_once, (now(), self.deadline)))
    }

    /// Returns the indexes of the choices to use, which are none if it has given up.
    async fn run(
        &self,
        channel: &mut HandshakeChannel,
        search: &mut Search<'_>,
        sizing: Sizing,
    ) -> Result<(Vec<usize>, AttemptResults), Error> {
        let mut board = Switchboard::new(channel);
        let mut results = AttemptResults::default();
        // By an attempt's number, the index of its choice.
        let mut indexes = Vec::new();
        loop {
            let until = match search.next_action(now()) {
                SearchAction::Use(used) => return Ok((used, results)),
                SearchAction::GiveUp => return Ok((Vec::new(), results)),
                SearchAction::Wait(until) => until,
                SearchAction::Start(index, deadline) => {
                    let pair = search.pair(index);
                    let attempt =
                        Attempt::new(self.endpoint, pair, Side::Client, sizing, deadline.into())
                            .one_of_many(board.running() >= search.rails() + SECOND_WAVE);
                    let candidates = search.candidates_of(index);
                    let is_trial = search.goal() == Goal::EveryPair;
                    board.start(indexes.len() as u16, |channel| {
                        attempt.propose(channel, candidates, is_trial)
                    });
                    indexes.push(index);
                    results.first.get_or_insert(index);
                    continue;
                }
            };
            match board.next(until).await? {
                SwitchboardEvent::TimeHasCome => {}
                SwitchboardEvent::Message(other) => return Err(other.unexpected()),
                SwitchboardEvent::Progressed(number) => {
                    search.on_progress(indexes[usize::from(number)], now())
                }
                SwitchboardEvent::Ended(number, outcome, trail) => {
                    let index = indexes[usize::from(number)];
                    results.trails.insert(index, trail);
                    let outcome = outcome.map(|proven| {
                        if search.goal() != Goal::EveryPair {
                            results.proven.insert(index, (number, proven));
                        }
                    });
                    search.on_ended(index, outcome, now());
                }
            }
        }
    }
}

/// For each of the server's candidates, the address that the kernel would send from. With one port
/// at each end there is nothing to choose.
fn route_sources(clients: &[Candidate], servers: &[Candidate]) -> Vec<Option<IpAddr>> {
    let has_one_port = |ends: &[Candidate]| ends.iter().all(|end| end.is_on_port_of(&ends[0]));
    if has_one_port(clients) && has_one_port(servers) {
        return Vec::new();
    }
    let source = |end: &Candidate| {
        if end.gid.can_be_routed() { route_source(end.gid.address()) } else { None }
    };
    servers.iter().map(source).collect()
}

/// Passes over what the server has said of other attempts, up to its answer to the choice.
async fn await_answer(channel: &mut HandshakeChannel) -> Result<Result<(), Error>, Error> {
    loop {
        match channel.receive().await? {
            HandshakeMessage::Progress(..) => {}
            HandshakeMessage::Ready => return Ok(Ok(())),
            HandshakeMessage::NotReady(cause) => return Ok(Err(cause)),
            other => return Err(other.unexpected()),
        }
    }
}
