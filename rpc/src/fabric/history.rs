//! What an endpoint remembers of the paths that its connections have tried.

use std::collections::HashMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use super::{Candidate, GidKind, Quality};
use crate::Error;

/// A pair that has failed is left alone for this long, and twice as long after each further
/// failure.
const FIRST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(120);
/// A failure that has not been seen again for this long counts no more.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// A path that has not been matched for this long is taken to have been given up on purpose.
const BEST_PATH_MISSED_FOR: Duration = Duration::from_secs(24 * 3600);
/// With this many entries of one kind, that memory starts afresh.
const MOST_ENTRIES: usize = 16_384;

#[derive(PartialEq, Eq, Hash)]
struct PairKey {
    gids: [Ipv6Addr; 2],
    kind: GidKind,
    partition_key: u16,
}

impl PairKey {
    fn new(client: &Candidate, server: &Candidate) -> Self {
        Self {
            gids: [client.gid.value, server.gid.value],
            kind: client.gid.kind,
            partition_key: client.partition_key,
        }
    }
}

enum Verdict {
    Worked,
    Failed { cause: Error, time: Instant, rest: Duration },
}

pub(super) enum Recollection {
    Worked,
    /// It should not be tried yet, unless nothing else works.
    FailedLately(Error),
    FailedEarlier(Error),
}

struct BestPath {
    quality: Quality,
    description: String,
    /// When a connection first had a worse one.
    missed_since: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct History {
    verdicts: HashMap<PairKey, Verdict>,
    /// The best path that each server has been reached by.
    best: HashMap<SocketAddr, BestPath>,
}

impl History {
    pub(super) fn recall(
        &self,
        client: &Candidate,
        server: &Candidate,
        now: Instant,
    ) -> Option<Recollection> {
        let Verdict::Failed { cause, time, rest } =
            self.verdicts.get(&PairKey::new(client, server))?
        else {
            return Some(Recollection::Worked);
        };
        match now.saturating_duration_since(*time) {
            age if age < *rest => Some(Recollection::FailedLately(cause.clone())),
            age if age < FORGOTTEN_AFTER => Some(Recollection::FailedEarlier(cause.clone())),
            _ => None,
        }
    }

    pub(super) fn record(
        &mut self,
        client: &Candidate,
        server: &Candidate,
        outcome: Result<(), Error>,
        now: Instant,
    ) {
        let key = PairKey::new(client, server);
        let rest = match self.verdicts.get(&key) {
            // Connections that are made together see one failure, not several in a row.
            Some(Verdict::Failed { time, rest, .. }) if now < *time + *rest => *rest,
            Some(Verdict::Failed { rest, .. }) => (*rest * 2).min(LONGEST_REST),
            Some(Verdict::Worked) | None => FIRST_REST,
        };
        if self.verdicts.len() >= MOST_ENTRIES {
            self.verdicts.clear();
        }
        let failed = |cause| Verdict::Failed { cause, time: now, rest };
        self.verdicts.insert(key, outcome.map_or_else(failed, |()| Verdict::Worked));
    }

    /// Notes that a connection to `server` has only `quality`, where `None` stands for TCP. Returns
    /// the description of an earlier, better path, until that has been missed for a day.
    pub fn miss_better_path(
        &mut self,
        server: SocketAddr,
        quality: Option<Quality>,
        now: Instant,
    ) -> Option<&str> {
        let best = self.best.get_mut(&server).filter(|best| Some(best.quality) > quality)?;
        let missed_since = *best.missed_since.get_or_insert(now);
        (now < missed_since + BEST_PATH_MISSED_FOR).then_some(&*best.description)
    }

    pub(super) fn record_path(
        &mut self,
        server: SocketAddr,
        quality: Quality,
        description: String,
        now: Instant,
    ) {
        if self.miss_better_path(server, Some(quality), now).is_some() {
            return;
        }
        if self.best.len() >= MOST_ENTRIES {
            self.best.clear();
        }
        self.best.insert(server, BestPath { quality, description, missed_since: None });
    }
}
