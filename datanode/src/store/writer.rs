//! The async handle of a replica that is being written. It moves the replica into its volume's
//! queue for each step, and back, so that no disk call runs on a thread of the runtime.

use std::sync::Arc;

use tokio::task::JoinHandle;
use verbline_disk::{DiskError, Queue};
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{ErrorKind, FsResult, Packet};

use super::data_folder::DataFolder;
use super::errors::disk_failure;
use super::identity::Identity;
use super::open_replica::{OpenReplica, WriteResources};
use super::volume::Volume;

const TAKEN: &str = "only the end of a writer takes its replica";

/// A replica that is open for writing. A method that fails has closed it, unless the disk hangs.
///
/// An early sync runs beside the writes that follow it. Whatever syncs or closes the replica waits
/// for that first, and hands its outcome to the replica.
pub(crate) struct ReplicaWriter {
    /// `None` only once a job has taken it, and the writer with it.
    replica: Option<OpenReplica>,
    queue: Queue,
    /// With the position of the write's grant. The volume must have stored it before the replica
    /// counts as durable.
    identity: Identity,
    /// See [`OpenReplica::begin_early_sync`].
    early_sync: Option<JoinHandle<Result<(), DiskError>>>,
}

/// Stores `identity` for the sake of its position. A full disk must not keep a file from being
/// closed; the volume's next check tries again.
pub(super) async fn persist_position(
    volume: &Volume,
    folder: &Arc<DataFolder>,
    identity: Identity,
) -> FsResult<()> {
    match volume.persist_identity(folder, identity).await {
        Err(error) if !error.is_out_of_space() => Err(volume.note_failure(error)),
        _ => Ok(()),
    }
}

impl ReplicaWriter {
    pub(super) fn new(replica: OpenReplica, identity: Identity) -> Self {
        let queue = replica.volume().writes.clone();
        Self { queue, replica: Some(replica), identity, early_sync: None }
    }

    fn replica(&self) -> &OpenReplica {
        self.replica.as_ref().expect(TAKEN)
    }

    pub fn stored(&self) -> Prefix {
        self.replica().stored()
    }

    pub fn must_sync_at_end(&self) -> bool {
        self.replica().must_sync_at_end()
    }

    /// Lets other writes have the space that is kept for the block, until its next packet.
    pub fn give_up_space(&mut self) {
        self.replica.as_mut().expect(TAKEN).resources.promise.give_up();
    }

    /// Stores a packet that has been verified. Returns the writer unless the packet was its last.
    pub async fn write(mut self, packet: Packet) -> FsResult<Option<Self>> {
        if packet.sync || packet.last && self.must_sync_at_end() {
            let WriteResources { folder, promise, .. } = &self.replica().resources;
            if let Err(error) = persist_position(&promise.volume, folder, self.identity).await {
                self.close().await?;
                return Err(error);
            }
        }
        let syncs = packet.sync || packet.last;
        // An early sync that still runs stays out of this step, unless the step syncs too.
        let running_sync = self.early_sync.take_if(|sync| !syncs && !sync.is_finished());
        let identity = self.identity;
        let write = move |replica: OpenReplica| {
            Ok(replica.write(&packet)?.map(|next| Self::new(next, identity)))
        };
        let Some(mut next) = self.into_job(write).await? else { return Ok(None) };
        next.early_sync = running_sync.or_else(|| next.spawn_early_sync());
        Ok(Some(next))
    }

    fn spawn_early_sync(&mut self) -> Option<JoinHandle<Result<(), DiskError>>> {
        let file = self.replica.as_mut().expect(TAKEN).begin_early_sync()?;
        let queue = self.queue.clone();
        Some(tokio::spawn(async move { queue.run(move || file.sync()).await.flatten() }))
    }

    /// Ends the write unfinished. The replica keeps what it has.
    pub async fn close(self) -> FsResult<()> {
        self.into_job(|_| Ok(())).await
    }

    /// Gives up on a write that has had no packet, leaving no new replica behind.
    pub async fn withdraw(self) -> FsResult<()> {
        self.into_job(|replica| {
            replica.withdraw();
            Ok(())
        })
        .await
    }

    /// Hands the replica to `work`, in the volume's queue, once any early sync has ended well.
    pub(super) async fn into_job<T: Send + 'static>(
        mut self,
        work: impl FnOnce(OpenReplica) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        let queue = self.queue.clone();
        let early_sync = match self.early_sync.take() {
            Some(sync) => Some(sync.await.map_err(|error| ErrorKind::Other.because(error))?),
            None => None,
        };
        if let Some(Err(hang @ DiskError::Hung { .. })) = early_sync {
            return Err(disk_failure(hang));
        }
        let job = move || {
            let mut replica = self.take_replica();
            if let Some(outcome) = early_sync {
                replica.end_early_sync(outcome)?;
            }
            work(replica)
        };
        queue.run(job).await.map_err(disk_failure)?
    }

    fn take_replica(&mut self) -> OpenReplica {
        self.replica.take().expect(TAKEN)
    }
}

impl Drop for ReplicaWriter {
    fn drop(&mut self) {
        if let Some(replica) = self.replica.take() {
            self.queue.spawn(move || drop(replica));
        }
    }
}
