//! The namespace, as openraft's state machine. Its snapshots are the images.
//!
//! openraft takes any failure here for fatal. So the namenode saves its images by itself, where a
//! full disk is not, and openraft only learns of them.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, Snapshot};

use super::types::RaftTypes;
use crate::core::Core;
use crate::log_entry::LogEntry;
use crate::storage::Image;

pub(super) struct StateMachine(pub Arc<Core>);

pub(super) struct ImageFinder {
    core: Arc<Core>,
    /// Whether the newest image will not do.
    must_save: bool,
}

pub(super) fn as_snapshot(image: Image) -> io::Result<SnapshotOf<RaftTypes, Image>> {
    Ok(Snapshot { meta: image.applied.to_raft()?, snapshot: image })
}

impl RaftSnapshotBuilder<RaftTypes> for ImageFinder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<RaftTypes, Image>> {
        let newest = self.core.storage.image.borrow().clone();
        match newest.filter(|_| !self.must_save) {
            Some(image) => as_snapshot(image),
            None => as_snapshot(self.core.checkpoint().await?),
        }
    }
}

impl RaftStateMachine<RaftTypes> for StateMachine {
    type SnapshotData = Image;
    type SnapshotBuilder = ImageFinder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<RaftTypes>>, StoredMembershipOf<RaftTypes>)> {
        self.0.peek(|state| Ok((state.applied.last.to_raft(), state.applied.membership()?)))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.0.apply(&LogEntry::of(entry)).await?;
            if let Some(responder) = responder {
                responder.send(());
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<ImageFinder> {
        Some(ImageFinder { core: Arc::clone(&self.0), must_save: force })
    }

    async fn get_snapshot_builder(&mut self) -> ImageFinder {
        ImageFinder { core: Arc::clone(&self.0), must_save: true }
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<RaftTypes>,
        image: Image,
    ) -> io::Result<()> {
        Ok(self.0.install(image).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<RaftTypes, Image>>> {
        self.0.storage.image.borrow().clone().map(as_snapshot).transpose()
    }
}
