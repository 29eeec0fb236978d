//! What the namenode does by the clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::core::{Core, NamenodeState, between_slices};
use crate::edit::{Action, PassTime};

/// Leaves the lock to calls between two rounds of repair, while more blocks are waiting.
const BACKLOG_PAUSE: Duration = Duration::from_millis(50);
const CHECKPOINT_POLL: Duration = Duration::from_millis(500);
const LONGEST_CHECKPOINT_BACKOFF: Duration = Duration::from_secs(60);
const EXPIRY_POLL: Duration = Duration::from_secs(10);
/// How often the name folder is checked for files that have been deleted.
const FOLDER_CHECK: Duration = Duration::from_secs(1);
/// The pause after an image could not be saved in place of those files.
const FOLDER_RETRY: Duration = Duration::from_secs(30);

/// Plans repairs. Their orders leave with the answers to heartbeats.
pub(crate) async fn plan_repairs(core: Arc<Core>) -> Infallible {
    loop {
        let has_backlog =
            core.update_cluster(|cluster, namespace| cluster.plan_repairs(namespace, core.now()));
        sleep(if has_backlog { BACKLOG_PAUSE } else { core.settings.heartbeat }).await;
    }
}

pub(crate) async fn save_images(core: Arc<Core>) -> Infallible {
    let mut images = core.storage.image.subscribe();
    let mut saved = Instant::now();
    let mut pause = CHECKPOINT_POLL;
    loop {
        sleep(pause).await;
        if images.has_changed().unwrap_or(false) {
            saved = Instant::now();
            pause = CHECKPOINT_POLL;
        }
        let in_image =
            images.borrow_and_update().as_ref().map_or(0, |image| image.applied.last_edit);
        let edits = core.peek(|state| state.applied.last_edit).saturating_sub(in_image);
        let is_due = edits >= core.settings.checkpoint_edits
            || edits > 0 && saved.elapsed() >= core.settings.checkpoint_period;
        if is_due && let Err(error) = core.checkpoint().await {
            tracing::warn!(
                "{error}; nothing is lost, and the journal grows until an image can be saved"
            );
            pause = (2 * pause).min(LONGEST_CHECKPOINT_BACKOFF);
        }
    }
}

pub(crate) async fn expire_replies(core: Arc<Core>) -> Infallible {
    let plan = |state: &NamenodeState| {
        let has_expired = state.namespace.replies().has_expired(core.host.now_ms());
        Ok(has_expired.then_some(Action::PassTime(PassTime {})))
    };
    loop {
        sleep(EXPIRY_POLL).await;
        // In safe mode or on a full disk they stay a while longer, and a standby leaves it to
        // others.
        let _ = core.write(|transaction| transaction.change(None, plan)).await;
    }
}

pub(crate) async fn clear_debris(core: Arc<Core>) -> Infallible {
    loop {
        core.debris_left.notified().await;
        while core.clear_debris() {
            between_slices().await;
        }
    }
}

pub(crate) async fn watch_folder(core: Arc<Core>) -> Infallible {
    loop {
        sleep(FOLDER_CHECK).await;
        if let Err(error) = core.storage.replace_lost_files(core.take_snapshot()).await {
            tracing::error!("{error}; a crash now would lose the namespace");
            sleep(FOLDER_RETRY).await;
        }
    }
}
