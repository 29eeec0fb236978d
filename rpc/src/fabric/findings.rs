//! What has come of a [`Search`]: for the history, for a diagnosis, and for `devices`.

use std::time::Instant;

use serde::Serialize;

use super::search::{ChoiceState, Search, is_out_of_resources};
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
    /// The rate of the slower port.
    pub rate: Rate,
    /// Whether messages have passed both ways.
    pub works: bool,
    /// If not, why.
    pub cause: Option<String>,
}

impl Search<'_> {
    /// Why the choice at `index` is not in use, if it has been given a fair try.
    pub(super) fn failure(&self, index: usize, now: Instant) -> Option<Error> {
        match &self.states[index] {
            ChoiceState::Failed(cause) => Some(cause.clone()),
            ChoiceState::Running(since) if now < *since + self.head_start => None,
            ChoiceState::Running(_) | ChoiceState::Outrun => Some(self.pair(index).stalled()),
            ChoiceState::Untried | ChoiceState::Worked => None,
        }
    }

    pub fn record_in(&self, history: &mut History, now: Instant) {
        for &index in &self.started {
            let outcome = match self.failure(index, now) {
                None if self.has_worked(index) => Ok(()),
                Some(cause) if !is_out_of_resources(&cause) => Err(cause),
                _ => continue,
            };
            let Pair { client, server } = self.pair(index);
            history.record(&client, &server, outcome, now);
        }
    }

    /// Why nothing has worked. The cause of the first failure leads.
    pub fn diagnosis(&self, now: Instant) -> Error {
        let mut failures =
            self.started.iter().filter_map(|&index| Some((index, self.failure(index, now)?)));
        let Some((_, mut diagnosis)) = failures.next() else {
            return Error::new(ErrorKind::Other, "no pair of RDMA ports was tried");
        };
        for (index, _) in failures.by_ref().take(MOST_LISTED) {
            diagnosis = diagnosis.fact(format_args!("also failed: {}", self.pair(index)));
        }
        let untried = self.states.iter().filter(|state| **state == ChoiceState::Untried).count();
        match (failures.count(), untried) {
            (0, 0) => diagnosis,
            (failed, untried) => diagnosis
                .fact(format_args!("{failed} more pairs failed, and {untried} were not tried")),
        }
    }

    /// One for each pair of ports, by the best of its GIDs that works.
    pub fn reports(&self, now: Instant) -> Vec<PairReport> {
        let mut indexes: Vec<_> = (0..self.choices.len()).collect();
        indexes.sort_by_key(|&index| (self.choices[index].ports, !self.has_worked(index)));
        indexes.dedup_by_key(|index| self.choices[*index].ports);
        let report = |index| {
            let Pair { client, server } = self.pair(index);
            let cause = self.failure(index, now);
            let cause = cause.as_ref().map_or("there was no time to try it", Error::headline);
            PairReport {
                local_port: client.port_name(),
                peer_port: server.port_name(),
                rate: self.choices[index].class.rate(),
                works: self.has_worked(index),
                cause: (!self.has_worked(index)).then(|| cause.to_owned()),
            }
        };
        indexes.into_iter().map(report).collect()
    }
}
