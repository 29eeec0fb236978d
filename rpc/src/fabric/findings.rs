//! What has come of a [`Search`]: for the history, for a diagnosis, and for `devices`.

use std::time::Instant;

use serde::Serialize;

use super::search::{Search, State, is_lack_of_room};
use super::{History, Pair, Rate};
use crate::{Error, ErrorKind};

/// A diagnosis names this many failures after the first.
const MOST_LISTED: usize = 3;

/// Whether a port of the client reaches one of the server.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PairReport {
    /// Such as `mlx5_0:1`.
    pub local_port: String,
    /// The port at the server.
    pub peer_port: String,
    /// That of the slower port.
    pub rate: Rate,
    /// Whether messages have passed both ways.
    pub works: bool,
    /// If not, why.
    pub cause: Option<String>,
}

impl Search<'_> {
    /// Why the choice at `place` is not in use, if it has been given a fair try.
    pub(super) fn failure(&self, place: usize, now: Instant) -> Option<Error> {
        match &self.states[place] {
            State::Failed(cause) => Some(cause.clone()),
            State::Running(since) if now < *since + self.head_start => None,
            State::Running(_) | State::Outrun => Some(self.pair(place).stalled()),
            State::Untried | State::Worked => None,
        }
    }

    pub fn remember(&self, history: &mut History, now: Instant) {
        for &place in &self.started {
            let outcome = match self.failure(place, now) {
                None if self.has_worked(place) => Ok(()),
                Some(cause) if !is_lack_of_room(&cause) => Err(cause),
                _ => continue,
            };
            let Pair { client, server } = self.pair(place);
            history.record(&client, &server, outcome, now);
        }
    }

    /// Why nothing has worked. The cause of the first failure leads.
    pub fn diagnosis(&self, now: Instant) -> Error {
        let mut failures =
            self.started.iter().filter_map(|&place| Some((place, self.failure(place, now)?)));
        let Some((_, mut diagnosis)) = failures.next() else {
            return Error::new(ErrorKind::Other, "no pair of RDMA ports was tried");
        };
        for (place, _) in failures.by_ref().take(MOST_LISTED) {
            diagnosis = diagnosis.fact(format_args!("also failed: {}", self.pair(place)));
        }
        let untried = self.states.iter().filter(|state| **state == State::Untried).count();
        match (failures.count(), untried) {
            (0, 0) => diagnosis,
            (failed, untried) => diagnosis
                .fact(format_args!("{failed} more pairs failed, and {untried} were not tried")),
        }
    }

    /// One for each pair of ports, by the best of its GIDs that works.
    pub fn reports(&self, now: Instant) -> Vec<PairReport> {
        let mut places: Vec<_> = (0..self.choices.len()).collect();
        places.sort_by_key(|&place| (self.choices[place].ports, !self.has_worked(place)));
        places.dedup_by_key(|place| self.choices[*place].ports);
        let report = |place| {
            let Pair { client, server } = self.pair(place);
            let cause = self.failure(place, now);
            let cause = cause.as_ref().map_or("there was no time to try it", Error::headline);
            PairReport {
                local_port: client.port_name(),
                peer_port: server.port_name(),
                rate: self.choices[place].class.rate(),
                works: self.has_worked(place),
                cause: (!self.has_worked(place)).then(|| cause.to_owned()),
            }
        };
        places.into_iter().map(report).collect()
    }
}
