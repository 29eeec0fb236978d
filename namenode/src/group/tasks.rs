//! Starts what every member does in the background, whatever its role.

use std::sync::Arc;

use tokio::task::JoinSet;
use verbline_protocol::{FsError, FsResult};

use super::{Group, leading, unavailable, view};

impl Group {
    /// Each of these tasks ends only with a reason for the namenode to stop.
    pub async fn start(self: &Arc<Self>, tasks: &mut JoinSet<FsError>) -> FsResult<()> {
        tasks.spawn(leading::lead_when_elected(Arc::clone(self)));
        tasks.spawn(view::keep_in_touch(Arc::clone(self)));
        tasks.spawn(Arc::clone(self).follow_images());
        if self.core.peek(|state| state.is_alone()) {
            // It has nobody to wait for.
            self.raft.trigger().elect(false).await.map_err(unavailable)?;
        }
        Ok(())
    }

    /// Tells Raft of each new image. It keeps the entries since the one before, as the folder does.
    async fn follow_images(self: Arc<Self>) -> FsError {
        let mut images = self.core.storage.image.subscribe();
        let mut previous = self.core.storage.image_index();
        while images.changed().await.is_ok() {
            let trigger = self.raft.trigger();
            let purged = match previous.checked_sub(1) {
                Some(last) => trigger.purge_log(last).await,
                None => Ok(()),
            };
            if purged.and(trigger.snapshot().await).is_err() {
                break;
            }
            previous = self.core.storage.image_index();
        }
        self.why_stopped()
    }
}
