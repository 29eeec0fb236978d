//! Turns a standby into the leader, and back.

use std::sync::Arc;

use verbline_protocol::{FsError, FsResult};

use super::{Core, Leadership, NamenodeState, Transaction};
use crate::edit::{self, Action};

impl Core {
    /// Waits until all earlier entries are applied, and then begins to serve. The first entry of
    /// `term` must be on its way. `None` if a later term has begun meanwhile.
    pub async fn begin_lead(&self, term: u64) -> FsResult<Option<Arc<Leadership>>> {
        self.wait_until(|state| state.applied.last.term >= term).await;
        self.storage.journal.reserve_space().await;
        let mut state = self.state.write();
        if state.applied.last.term > term || !state.is_settled() {
            return Ok(None);
        }
        debug_assert!(!state.is_leading(), "the lead of an earlier term has not been ended");
        self.end_catching_up(&mut state);
        let is_restart = state.planned_in.is_none() && state.is_alone();
        let leadership = Arc::new(Leadership::new(term));
        state.leadership = Some(Arc::clone(&leadership));
        state.planned_in = Some(term);
        let mut transaction = Transaction::begin(self, &mut state)?;
        transaction.begin_epoch(0, Action::BeginEpoch(edit::BeginEpoch {}))?;
        if is_restart && transaction.state.namespace.is_in_safe_mode() {
            // As in HDFS, an operator's safe mode ends with a restart.
            transaction
                .edit_in_any_mode(Action::SetSafeMode(edit::SetSafeMode { is_on: false }))?;
        }
        // In a group, one member's files may be outdated, so only `-refreshNodes` changes the
        // lists.
        let namespace = &transaction.state.namespace;
        if (is_restart || !namespace.has_had_hosts())
            && *namespace.hosts() != self.host_files.at_start
        {
            transaction.edit_in_any_mode(Action::SetHosts(self.host_files.at_start.clone()))?;
        }
        self.publish_revocations(&mut state);
        self.leases.renew_all();
        let NamenodeState { namespace, cluster, .. } = &mut *state;
        cluster.take_lead(namespace);
        self.progressed.notify_waiters();
        Ok(Some(leadership))
    }

    /// While there is `trouble`, calls fail with it. Their changes may still be committed later.
    pub fn note_trouble(&self, trouble: Option<FsError>) {
        if let Some(leadership) = &self.state.read().leadership {
            leadership.set_trouble(trouble);
        }
    }

    pub fn leadership(&self) -> Option<Arc<Leadership>> {
        self.state.read().leadership.clone()
    }

    /// Edits that are not committed stay in the namespace until the log shows what became of them.
    pub fn end_lead(&self) {
        let mut state = self.state.write();
        let Some(leadership) = state.leadership.take() else { return };
        // With other members, a caller does well to try those.
        let failure = self.storage.journal.failure().filter(|_| state.is_alone());
        leadership.set_trouble(Some(failure.unwrap_or_else(|| self.not_leader())));
        state.cluster.give_up_lead();
        self.storage.journal.end_promises(usize::MAX);
        self.reported.notify_waiters();
        self.leases.attempted.notify_waiters();
        self.progressed.notify_waiters();
    }
}
