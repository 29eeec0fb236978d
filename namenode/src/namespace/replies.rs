//! The outcomes of recent changes, so that a retry takes effect once. Being part of the state,
//! they survive a restart. They expire in periods, by the time of later edits.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use uuid::Uuid;
use verbline_protocol::{InodeId, RequestId};

/// Twice the longest that a client retries.
const LIFETIME_MS: u64 = 10 * 60 * 1000;
const PERIOD_MS: u64 = 2 * 60 * 1000;
/// At 16 bytes each. It allows 90,000 changes a second for ever.
const MAX_REPLIES: usize = 64 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Replies {
    /// Oldest first.
    pub(super) periods: VecDeque<Arc<Period>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Period {
    /// No change in it is later than this.
    pub end_ms: u64,
    /// Each client's calls in order, with the inode that each concerned.
    pub by_client: BTreeMap<Uuid, Vec<(u64, InodeId)>>,
    count: usize,
}

impl Replies {
    pub fn get(&self, request: RequestId) -> Option<InodeId> {
        self.periods.iter().find_map(|period| {
            let calls = period.by_client.get(&request.client)?;
            let index = calls.binary_search_by_key(&request.call, |(call, _)| *call).ok()?;
            let (_, inode) = calls[index];
            Some(inode)
        })
    }

    pub fn is_full(&self) -> bool {
        self.periods.iter().map(|period| period.count).sum::<usize>() >= MAX_REPLIES
    }

    /// Whether an edit at this time would forget some.
    pub fn has_expired(&self, time_ms: u64) -> bool {
        self.periods
            .front()
            .is_some_and(|oldest| time_ms.saturating_sub(oldest.end_ms) > LIFETIME_MS)
    }

    pub(super) fn expire(&mut self, time_ms: u64) {
        while self.has_expired(time_ms) {
            self.periods.pop_front();
        }
        // Replies that were dated by a clock far ahead are dated anew. They would otherwise stay
        // until that time, and so would all that follow them.
        let is_plausible =
            |period: &Arc<Period>| period.end_ms.saturating_sub(time_ms) <= LIFETIME_MS;
        let misdated = self.periods.split_off(self.periods.partition_point(is_plausible));
        for (&client, calls) in misdated.iter().flat_map(|period| &period.by_client) {
            for &(call, inode) in calls {
                self.remember(time_ms, RequestId { client, call }, inode);
            }
        }
    }

    pub(super) fn remember(&mut self, time_ms: u64, request: RequestId, inode: InodeId) {
        if self.periods.back().is_none_or(|newest| newest.end_ms < time_ms) {
            let end_ms = time_ms.checked_next_multiple_of(PERIOD_MS).unwrap_or(time_ms);
            self.periods.push_back(Arc::new(Period { end_ms, ..Period::default() }));
        }
        if let Some(period) = self.periods.back_mut().map(Arc::make_mut) {
            let calls = period.by_client.entry(request.client).or_default();
            calls.insert(
                calls.partition_point(|(call, _)| *call < request.call),
                (request.call, inode),
            );
            period.count += 1;
        }
    }
}
