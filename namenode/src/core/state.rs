//! All that lies under the namenode's one lock.

use std::sync::Arc;

use super::leadership::{Barrier, Leadership};
use crate::cluster::Cluster;
use crate::log_entry::Applied;
use crate::namespace::{Namespace, RecentChanges};

/// The namespace, and where its blocks are: what HDFS calls the namesystem.
pub(crate) struct NamenodeState {
    /// On a leader, and for a while on one that was, it has edits beyond `applied`.
    pub namespace: Namespace,
    pub recent: RecentChanges,
    pub cluster: Cluster,
    /// As far as the log is committed and applied.
    pub applied: Applied,
    /// The term in which this process has last led. It has applied that term's edits already.
    pub(super) planned_in: Option<u64>,
    pub(super) leadership: Option<Arc<Leadership>>,
    pub(super) catch_up: CatchUp,
}

/// A member lets datanodes register only once its namespace is about as new as the leader's. It
/// then awaits the reports of that namespace's blocks, as after any start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CatchUp {
    GoalUnknown,
    /// The index of an entry that the leader has committed.
    Until(u64),
    Done,
}

impl NamenodeState {
    /// As far as this member knows.
    pub fn is_leading(&self) -> bool {
        self.leadership.is_some()
    }

    /// Whether there is no other member, not even one that is about to get a vote.
    pub fn is_alone(&self) -> bool {
        self.applied.roster.members.len() == 1
    }

    pub(super) fn last_edit(&self) -> u64 {
        self.namespace.history().last().index
    }

    /// Whether the namespace has just the edits that are committed.
    pub(super) fn is_settled(&self) -> bool {
        self.last_edit() == self.applied.last_edit
    }

    /// What an answer that has made no edit must wait for.
    pub(super) fn read_barrier(&self) -> Barrier {
        self.barrier(!self.is_alone())
    }

    /// Waits for the commit of the last edit. If that edit is new, its commit proves the lead too.
    pub(super) fn commit_barrier(&self) -> Barrier {
        self.barrier(false)
    }

    fn barrier(&self, needs_confirmation: bool) -> Barrier {
        match &self.leadership {
            Some(leadership) if needs_confirmation || !self.is_settled() => {
                leadership.request_barrier(self.last_edit(), needs_confirmation)
            }
            _ => Barrier::NONE,
        }
    }
}
