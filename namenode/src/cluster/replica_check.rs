//! A datanode's check of its replica against its checksums, which must pass before another replica
//! of the block is trimmed.

use std::time::Instant;

use verbline_protocol::Block;

pub(super) struct Check {
    pub block: Block,
    pub progress: Progress,
    pub since: Instant,
}

#[derive(PartialEq)]
pub(super) enum Progress {
    Unsent,
    Sent,
    Passed,
}
