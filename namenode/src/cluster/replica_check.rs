//! A datanode's check of its replica against its checksums, which must pass before another replica
//! of the block is trimmed.

use std::time::Instant;

use verbline_protocol::Block;

pub(super) struct ReplicaCheck {
    pub block: Block,
    pub stage: CheckStage,
    pub since: Instant,
}

#[derive(PartialEq)]
pub(super) enum CheckStage {
    Unsent,
    Sent,
    Passed,
}
