//! Recent changes that made no edit. A copy of such a call may still be on its way over an old
//! connection, and must not take effect after its client has moved on. A leader takes no change
//! over a connection that is older than its lead, so this need not outlast the lead.

use std::collections::HashMap;

use verbline_protocol::{ErrorKind, RequestId};

/// It remembers at least this many, and at most twice as many.
const GENERATION: usize = 16_384;

/// Only the kind of a refusal is kept, since its text can hold a long path.
type EarlierResult = Result<(), ErrorKind>;

#[derive(Default)]
pub(crate) struct Refusals {
    newer: HashMap<RequestId, EarlierResult>,
    older: HashMap<RequestId, EarlierResult>,
}

impl Refusals {
    pub fn get(&self, request: RequestId) -> Option<EarlierResult> {
        self.newer.get(&request).or_else(|| self.older.get(&request)).copied()
    }

    pub fn remember(&mut self, request: RequestId, outcome: EarlierResult) {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(request, outcome);
    }
}
