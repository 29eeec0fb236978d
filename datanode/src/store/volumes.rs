//! The volumes together: which of them work, and the identity that they all store.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use verbline_protocol::{
    BlockId, ClusterId, ErrorKind, FsResult, JournalPosition, VolumeFault, VolumeReport,
};

use super::Store;
use super::identity::Identity;
use super::volume::Volume;

impl Store {
    pub fn volume_count(&self) -> usize {
        self.volumes.len()
    }

    /// Fails if more volumes have failed than are tolerated. One that only hangs does not count,
    /// since it may answer again.
    pub fn check_enough_volumes(&self) -> FsResult<()> {
        let cause_of = |report: VolumeReport| match report.fault? {
            VolumeFault::Failed(cause) => Some(cause),
            VolumeFault::Hung => None,
        };
        let failures: Vec<_> =
            self.volumes.iter().map(|volume| volume.report()).filter_map(cause_of).collect();
        let total = self.volumes.len();
        let tolerated =
            self.settings.tolerated_failures.unwrap_or(usize::MAX).min(total.saturating_sub(1));
        match &failures[..] {
            _ if failures.len() <= tolerated => Ok(()),
            [only] if total == 1 => Err(ErrorKind::Unavailable
                .because(format_args!("the datanode's only volume has failed: {only}"))),
            _ => Err(ErrorKind::Unavailable.because(format_args!(
                "{} of the datanode's {total} volumes have failed, and \
                 dfs.datanode.failed.volumes.tolerated allows {tolerated}\n  {}",
                failures.len(),
                failures.join("\n  ")
            ))),
        }
    }

    /// Closes a volume, or gives a closed one a newer reason.
    pub(super) fn give_up_on(&self, volume: &Volume, why: VolumeFault) {
        if volume.close(why) {
            let lost = self.catalog.lock().drop_volume(volume.index);
            drop(std::mem::take(&mut *volume.removals.lock()));
            tracing::error!(
                "{}; its {lost} replicas count as lost until it works again",
                volume.report()
            );
        }
        if self.check_enough_volumes().is_err() {
            self.broken.cancel();
        }
    }

    /// Waits for the disk calls that are under way, except those that hang.
    pub async fn await_disk_calls(&self) {
        for queue in self.volumes.iter().flat_map(|volume| volume.queues()) {
            queue.settled().await;
        }
    }

    pub fn identity(&self) -> Identity {
        *self.identity.lock()
    }

    /// `None` until the first registration.
    pub fn cluster(&self) -> Option<ClusterId> {
        self.cluster.get().copied()
    }

    /// Notes, in memory, that the cluster's journal has come as far as `position`. Returns the
    /// identity with just that position, which a volume must store before it syncs a replica for
    /// it.
    pub fn note_position(&self, position: JournalPosition) -> Identity {
        let mut identity = self.identity.lock();
        identity.position = identity.position.max(position);
        Identity { position, ..*identity }
    }

    /// After its set of volumes has changed, any replica that this datanode lacks may have been
    /// lost. This narrows that to the blocks up to the leader's `last_block`, since later ones are
    /// newer than the change.
    pub fn bound_possible_losses(&self, last_block: BlockId) {
        let mut identity = self.identity.lock();
        if identity.volumes.changes > 0 {
            identity.volumes.last_block_before_change.get_or_insert(last_block);
        }
        *self.last_possibly_lost_block.lock() = identity.volumes.last_possibly_lost_block();
    }

    /// Durably notes what a registration has told. Only a leader tells its `last_block`.
    pub async fn join_cluster(
        &self,
        cluster: ClusterId,
        last_block: Option<BlockId>,
    ) -> FsResult<()> {
        if let Some(last_block) = last_block {
            self.bound_possible_losses(last_block);
        }
        let news = {
            let mut identity = self.identity.lock();
            let own = *identity.cluster.get_or_insert(cluster);
            if own != cluster {
                return Err(ErrorKind::WrongCluster.because(format_args!(
                    "that namenode is of cluster {cluster}, but another has taken it into {own}"
                )));
            }
            *identity
        };
        // On a full disk the position cannot be stored, and registering leads to deletions.
        self.store_on_any_volume(Identity { position: JournalPosition::default(), ..news }).await?;
        self.cluster.get_or_init(|| news.cluster.unwrap_or(cluster));
        Ok(())
    }

    /// Succeeds as soon as one volume has stored `news`, and otherwise gives the last failure.
    async fn store_on_any_volume(&self, news: Identity) -> FsResult<()> {
        let mut stores = FuturesUnordered::new();
        for volume in &self.volumes {
            stores.push(async move {
                volume
                    .persist_identity(&volume.folder()?, news)
                    .await
                    .map_err(|error| volume.note_failure(error))
            });
        }
        let mut outcome = Ok(());
        while let Some(stored) = stores.next().await {
            outcome = stored;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
