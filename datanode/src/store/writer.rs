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
use super::open_replica::{OpenReplica, Place};
use super::volume::Volume;

const TAKEN: &str = "only the end of a writer takes its replica";

/// A replica that is open for writing. A method that fails has closed it, unless the disk hangs.
pub(crate) struct Writer {
    replica: Option<OpenReplica>,
    queue: Queue,
    /// What the volume must have stored before the replica counts as durable.
    grant: Identity,
    /// See [`OpenReplica::begin_early_sync`].
    early_sync: Option<JoinHandle<Result<(), DiskError>>>,
}

/// Stores the grant's position. A full disk must not keep a file from being closed; the volume's
/// next check tries again.
pub(super) async fn store_grant(
    volume: &Volume,
    folder: &Arc<DataFolder>,
    grant: Identity,
) -> FsResult<()> {
    match volume.learn(folder, grant).await {
        Err(error) if !error.is_out_of_space() => Err(volume.failure(error)),
        _ => Ok(()),
    }
}

impl Writer {
    pub(super) fn new(replica: OpenReplica, grant: Identity) -> Self {
        let queue = replica.place.promise.volume.writes.clone();
        Self { queue, replica: Some(replica), grant, early_sync: None }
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
        self.replica.as_mut().expect(TAKEN).place.promise.give_up();
    }

    /// Stores a packet that has been verified. Returns the writer unless the packet was its last.
    pub async fn write(mut self, packet: Packet) -> FsResult<Option<Self>> {
        if packet.sync || packet.last && self.must_sync_at_end() {
            let Place { folder, promise, .. } = &self.replica().place;
            if let Err(error) = store_grant(&promise.volume, folder, self.grant).await {
                return self.close().await.and(Err(error));
            }
        }
        let syncs = packet.sync || packet.last;
        let running_sync = self.early_sync.take_if(|sync| !syncs && !sync.is_finished());
        let grant = self.grant;
        let write = move |replica: OpenReplica| {
            Ok(replica.write(&packet)?.map(|rest| Self::new(rest, grant)))
        };
        let Some(mut rest) = self.end_with(write).await? else { return Ok(None) };
        rest.early_sync = running_sync.or_else(|| rest.sync_early());
        Ok(Some(rest))
    }

    fn sync_early(&mut self) -> Option<JoinHandle<Result<(), DiskError>>> {
        let file = self.replica.as_mut().expect(TAKEN).begin_early_sync()?;
        let queue = self.queue.clone();
        Some(tokio::spawn(async move { queue.run(move || file.sync()).await.flatten() }))
    }

    /// Keeps what it has.
    pub async fn close(self) -> FsResult<()> {
        self.end_with(|_| Ok(())).await
    }

    /// Gives up on a write that has had no packet, leaving no new replica behind.
    pub async fn withdraw(self) -> FsResult<()> {
        self.end_with(|replica| {
            replica.withdraw();
            Ok(())
        })
        .await
    }

    /// Hands the replica to `work`, in the volume's queue, once any early sync has ended well.
    pub(super) async fn end_with<T: Send + 'static>(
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

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(replica) = self.replica.take() {
            self.queue.spawn(move || drop(replica));
        }
    }
}
