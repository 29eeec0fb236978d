//! The sessions that a connection has, which of them takes the next call, and when to make more.
//! It has no I/O and no clock.
//!
//! A *round* resolves the names, and tries the addresses that have no session. One runs at a time:
//! whoever gets a plan from [`Servers::begin_round`] must call [`Servers::end_round`] once, however
//! the round ends. No two sessions have the same address.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::back_off::back_off;
use crate::Error;

/// While all servers are connected, their names are resolved again this often.
const REFRESH: Duration = Duration::from_secs(30);

/// Whether a [`Connection`](crate::Connection) can carry a call now.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Connectivity {
    /// It has no server, and will look for one at the next call.
    Idle,
    /// It is looking for one.
    Connecting,
    /// It is connected to this many servers, which take new calls.
    Ready(usize),
    /// The last attempt has failed, and no later one has succeeded. The next call tries again.
    Failing(Error),
}

/// Which of its servers a connection uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selection {
    FirstThatWorks,
    /// All of them, in turn.
    Spread,
}

/// Where a session leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SessionAddress {
    /// Which of the connection's names has resolved to the address.
    pub name_index: usize,
    pub address: SocketAddr,
}

/// `S` is a session, or what a test puts in its place.
pub(super) struct Servers<S> {
    /// The oldest first.
    sessions: Vec<(SessionAddress, S)>,
    /// The index of the session that was first in line for the last call.
    last_turn: usize,
    is_in_round: bool,
    /// Whether a session has been lost since the last round began.
    has_lost: bool,
    ended_rounds: u64,
    /// Rounds in a row in which an address has failed.
    failures: u32,
    /// The end of the back-off after the last of those.
    not_before: Option<Instant>,
    refresh_at: Option<Instant>,
    /// Why the last round has left no session.
    failure: Option<Error>,
}

impl<S> Servers<S> {
    pub fn new() -> Self {
        Self {
            sessions: Vec::new(),
            last_turn: 0,
            is_in_round: false,
            has_lost: false,
            ended_rounds: 0,
            failures: 0,
            not_before: None,
            refresh_at: None,
            failure: None,
        }
    }

    pub fn connectivity(&self) -> Connectivity {
        match (self.sessions.len(), &self.failure) {
            (count @ 1.., _) => Connectivity::Ready(count),
            (0, Some(failure)) => Connectivity::Failing(failure.clone()),
            (0, None) if self.is_in_round => Connectivity::Connecting,
            (0, None) => Connectivity::Idle,
        }
    }

    #[inline]
    pub fn first(&self) -> Option<&S> {
        self.sessions.first().map(|(_, session)| session)
    }

    /// The next in turn, unless the one after it has less `load`. The calls of a frozen server
    /// never end, so it soon gets none.
    pub fn choose(&mut self, load: impl Fn(&S) -> usize) -> Option<&S> {
        self.last_turn = (self.last_turn + 1).checked_rem(self.sessions.len())?;
        let candidates = [self.last_turn, (self.last_turn + 1) % self.sessions.len()];
        candidates.map(|index| &self.sessions[index].1).into_iter().min_by_key(|one| load(one))
    }

    pub fn has(&self, address: SocketAddr) -> bool {
        self.sessions.iter().any(|(server, _)| server.address == address)
    }

    pub fn add(&mut self, server: SessionAddress, session: S) {
        if !self.has(server.address) {
            self.sessions.push((server, session));
        }
        self.failure = None;
    }

    /// Drops the sessions that take no more calls; false if there was none.
    pub fn remove(&mut self, is_lost: impl Fn(&S) -> bool) -> bool {
        let before = self.sessions.len();
        self.sessions.retain(|(_, session)| !is_lost(session));
        let has_lost = self.sessions.len() < before;
        self.has_lost |= has_lost;
        has_lost
    }

    /// Drops the sessions at addresses that the name no longer has.
    pub fn on_resolved(&mut self, name_index: usize, addresses: &[SocketAddr]) {
        self.sessions.retain(|(server, _)| {
            server.name_index != name_index || addresses.contains(&server.address)
        });
    }

    pub fn ended_rounds(&self) -> u64 {
        self.ended_rounds
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub fn is_backing_off(&self, now: Instant) -> bool {
        self.not_before.is_some_and(|end| now < end)
    }

    /// For a connection that spreads its calls: whether there may be servers to add or to drop.
    pub fn is_round_due(&self, now: Instant) -> bool {
        let may_lack_one =
            self.has_lost || self.failures > 0 || self.refresh_at.is_none_or(|time| now >= time);
        may_lack_one && !self.is_in_round && !self.is_backing_off(now)
    }

    /// `None` if a round is under way.
    pub fn begin_round(&mut self) -> Option<RoundPlan> {
        if std::mem::replace(&mut self.is_in_round, true) {
            return None;
        }
        self.has_lost = false;
        Some(RoundPlan { not_before: self.not_before, follows_failure: self.failures > 0 })
    }

    pub fn end_round(&mut self, outcome: Result<(), Error>, now: Instant) {
        debug_assert!(self.is_in_round, "a round ends once, after it has begun");
        self.is_in_round = false;
        self.ended_rounds += 1;
        self.refresh_at = Some(now + REFRESH);
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        self.not_before = outcome.is_err().then(|| now + back_off(self.failures));
        // The round has not tried the address of a session that was lost meanwhile.
        self.failure = outcome.err().filter(|_| self.sessions.is_empty() && !self.has_lost);
    }
}

pub(super) struct RoundPlan {
    pub not_before: Option<Instant>,
    /// If so, the addresses that fail have been warned of.
    pub follows_failure: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(name_index: usize, port: u16) -> SessionAddress {
        SessionAddress { name_index, address: ([127, 0, 0, 1], port).into() }
    }

    /// Each session is its port.
    fn connected(addresses: &[SessionAddress], now: Instant) -> Servers<u16> {
        let mut servers = Servers::new();
        servers.begin_round();
        addresses.iter().for_each(|&server| servers.add(server, server.address.port()));
        servers.end_round(Ok(()), now);
        servers
    }

    fn down() -> Error {
        Error::new(ErrorKind::Unreachable, "down")
    }

    #[test]
    fn calls_go_in_turn_but_not_to_a_server_with_more_in_flight() {
        let mut servers = connected(&[at(0, 1), at(0, 2), at(1, 3)], Instant::now());
        let mut choose = |load: fn(&u16) -> usize| [(); 6].map(|()| *servers.choose(load).unwrap());
        assert_eq!(choose(|_| 0), [2, 3, 1, 2, 3, 1]);
        assert_eq!(choose(|&port| usize::from(port == 2)), [3, 3, 1, 3, 3, 1]);
    }

    #[test]
    fn names_are_resolved_again_and_addresses_that_have_gone_are_dropped() {
        let now = Instant::now();
        let mut servers = connected(&[at(0, 1), at(0, 2), at(1, 3), at(1, 1)], now);
        assert_eq!(servers.connectivity(), Connectivity::Ready(3));
        assert!(!servers.is_round_due(now + 29 * SECOND));
        assert!(servers.is_round_due(now + 30 * SECOND));
        servers.on_resolved(0, &[at(0, 2).address, at(0, 4).address]);
        assert_eq!([1, 2, 3].map(|port| servers.has(at(0, port).address)), [false, true, true]);
    }

    #[test]
    fn a_lost_server_is_tried_at_once_and_then_after_each_back_off() {
        let now = Instant::now();
        let mut servers = connected(&[at(0, 1), at(1, 2)], now);
        assert!(servers.remove(|&port| port == 1) && servers.is_round_due(now));
        assert!(servers.begin_round().is_some() && servers.begin_round().is_none());
        servers.end_round(Err(down()), now);
        assert_eq!(servers.connectivity(), Connectivity::Ready(1));
        assert!(!servers.is_round_due(now) && servers.is_round_due(now + SECOND));
    }

    #[test]
    fn a_round_fails_callers_only_if_it_has_tried_every_server() {
        let now = Instant::now();
        let mut servers = connected(&[at(0, 1)], now);
        servers.begin_round();
        servers.remove(|_| true);
        servers.end_round(Err(down()), now);
        assert_eq!(servers.connectivity(), Connectivity::Idle);
        servers.begin_round();
        servers.end_round(Err(down()), now);
        assert_eq!(servers.connectivity(), Connectivity::Failing(down()));
    }
}
