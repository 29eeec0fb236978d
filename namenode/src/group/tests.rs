//! openraft's own suite for log stores and state machines, on a simulated disk.

use std::io;
use std::sync::Arc;

use futures_util::Stream;
use openraft::StorageError;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use verbline_conf::Config;
use verbline_disk::simulation::SimulatedDisk;
use verbline_protocol::ClusterId;

use super::log_store::LogStore;
use super::state_machine::{ImageFinder, StateMachine};
use super::types::RaftTypes;
use crate::core::Core;
use crate::environment::Host;
use crate::settings::Settings;
use crate::storage::{Image, JournalOwner, NewFolder};

struct JoiningMember;

/// The suite hands one member's image straight to another. This carries it over, as the network
/// would.
struct Connected(StateMachine);

impl StoreBuilder<RaftTypes, LogStore, Connected> for JoiningMember {
    async fn build(&self) -> Result<((), LogStore, Connected), StorageError<RaftTypes>> {
        let host = Host::new(SimulatedDisk::new().disk(), std::time::SystemTime::now);
        let config = Config::new();
        let settings = Settings::from_config(&config).unwrap();
        let owner = JournalOwner { cluster_id: ClusterId(uuid::Uuid::nil()), member_id: 0 };
        NewFolder::open(&host.disk, &settings.folder, false)
            .unwrap()
            .prepare_to_join(owner)
            .unwrap();
        let core = Arc::new(Core::open(&host, &config, settings, None).await.unwrap());
        Ok(((), LogStore(core.storage.journal.clone()), Connected(StateMachine(core))))
    }
}

impl RaftStateMachine<RaftTypes> for Connected {
    type SnapshotData = Image;
    type SnapshotBuilder = ImageFinder;

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<RaftTypes>,
        image: Image,
    ) -> io::Result<()> {
        let storage = &self.0.0.storage;
        let received = storage.receive(image.applied.clone(), storage.stream_image(&image)).await?;
        self.0.install_snapshot(meta, received).await
    }

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<RaftTypes>>, StoredMembershipOf<RaftTypes>)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> ImageFinder {
        self.0.get_snapshot_builder().await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<RaftTypes, Image>>> {
        self.0.get_current_snapshot().await
    }
}

#[tokio::test(start_paused = true)]
async fn the_journal_and_the_namespace_pass_openrafts_suite() {
    Suite::test_all(JoiningMember).await.unwrap();
}
