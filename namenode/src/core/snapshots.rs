//! Takes the state for an image, which must end with an entry that is committed.

use verbline_protocol::{ErrorKind, FsResult};

use super::{Core, between_slices};
use crate::log_entry::Applied;
use crate::namespace::Snapshot;
use crate::storage::{Image, RescueSnapshot, stopped};

impl Core {
    /// Saves an image of the namespace.
    pub async fn checkpoint(&self) -> FsResult<Image> {
        self.storage.checkpoint(self.take_snapshot()).await
    }

    /// The namespace as of a committed entry. It first clears all debris away, and on a leader
    /// waits until the edits in the snapshot are committed.
    pub async fn take_snapshot(&self) -> FsResult<(Snapshot, Applied)> {
        let (snapshot, barrier, applied) = loop {
            {
                let state = self.state.read();
                if let Some(snapshot) = state.namespace.snapshot() {
                    if state.is_settled() && state.applied.last.index > 0 {
                        return Ok((snapshot, state.applied.clone()));
                    }
                    let leadership = state.leadership.as_ref().ok_or_else(|| {
                        ErrorKind::RetryLater.because("the namenode awaits word from a leader")
                    })?;
                    break (snapshot, state.commit_barrier(), leadership.mark_boundary());
                }
            }
            self.clear_debris();
            between_slices().await;
        };
        barrier.pass().await?;
        Ok((snapshot, applied.await.map_err(|_| stopped())?))
    }

    /// For a namenode that has stopped serving: all that it has, committed or not.
    pub fn take_rescue_snapshot(&self) -> Option<RescueSnapshot> {
        while self.clear_debris() {}
        let state = self.state.read();
        let snapshot = state.namespace.snapshot().filter(|_| state.last_edit() > 0)?;
        let founder = self.settings.group.new_member();
        Some(RescueSnapshot { snapshot, founder, has_other_members: !state.is_alone() })
    }
}
