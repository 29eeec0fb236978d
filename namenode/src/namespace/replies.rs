//! The outcomes of recent changes, so that a retry takes effect once. Being part of the state,
//! they survive a restart.

use std::collections::{HashMap, VecDeque};

use verbline_protocol::{InodeId, RequestId};

/// By edit time; twice the longest that a client retries.
const LIFETIME_MS: u64 = 10 * 60 * 1000;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Replies {
    /// The inode that each change concerned.
    by_request: HashMap<RequestId, InodeId>,
    oldest_first: VecDeque<(u64, RequestId)>,
}

impl Replies {
    pub fn get(&self, request: RequestId) -> Option<InodeId> {
        self.by_request.get(&request).copied()
    }

    pub(super) fn remember(&mut self, time_ms: u64, request: RequestId, inode: InodeId) {
        while let Some(&(then, old)) = self.oldest_first.front()
            && time_ms.saturating_sub(then) > LIFETIME_MS
        {
            self.oldest_first.pop_front();
            self.by_request.remove(&old);
        }
        self.by_request.insert(request, inode);
        self.oldest_first.push_back((time_ms, request));
    }
}
