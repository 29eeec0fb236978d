//! One open write: stores each packet here, and passes it down the chain.

use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use verbline_protocol::{
    ChainError, Chunks, DatanodeAddress, ErrorKind, FsError, FsResult, OpenWrite, OpenedWrite,
    PACKET_SIZE, PACKET_WINDOW, Packet, WriteKind,
};
use verbline_transfer::{Chain, Peers};

use crate::owner::{Delivery, Owner, ended};
use crate::store::{Store, Writer};
use crate::turns::Turn;

pub(crate) struct Write {
    store: Arc<Store>,
    /// This datanode, as its writer knows it.
    here: DatanodeAddress,
    block_size: u64,
    is_copy: bool,
    window: Semaphore,
    owner: mpsc::Sender<Delivery>,
    next: Option<Chain>,
    stop: CancellationToken,
    /// Why it ended unfinished.
    cause: OnceLock<FsError>,
    _reservation: OwnedSemaphorePermit,
}

/// A write that has been admitted.
pub(crate) struct Opening {
    pub store: Arc<Store>,
    pub peers: Arc<Peers>,
    pub here: DatanodeAddress,
    pub open: OpenWrite,
    pub turn: Turn,
    pub reservation: OwnedSemaphorePermit,
}

impl Opening {
    /// Opens the replica and the rest of the chain, tells `opened`, and sees the write to its end.
    pub async fn run(self, opened: oneshot::Sender<Result<OpenedWrite, ChainError>>) {
        let (replica, next) = match self.open_all().await {
            Ok(both) => both,
            Err(error) => {
                // The writer may try again at once.
                drop(self);
                let _ = opened.send(Err(error));
                return;
            }
        };
        let Self { store, here, open, turn, reservation, .. } = self;
        let syncs_at_end =
            replica.must_sync_at_end() && next.as_ref().is_none_or(|next| next.opened.syncs_at_end);
        let ((sender, packets), stop) = (mpsc::channel(PACKET_WINDOW), turn.slot.stop.clone());
        let write = Write {
            store,
            here,
            block_size: open.block_size,
            is_copy: open.kind == WriteKind::Copy,
            window: Semaphore::new(PACKET_WINDOW),
            owner: sender,
            next,
            stop: stop.clone(),
            cause: OnceLock::new(),
            _reservation: reservation,
        };
        let write = Arc::clone(turn.slot.write.get_or_init(|| Arc::new(write)));
        if opened.send(Ok(OpenedWrite { stored: replica.stored(), syncs_at_end })).is_err() {
            stop.cancel();
        }
        let mut owner = Owner::new(packets);
        let Err(cause) = owner.run(replica, &stop).await else { return };
        tracing::warn!("the write of {} ended unfinished: {cause}", open.block);
        write.cause.get_or_init(|| cause);
        stop.cancel();
        // Its packets fail now, and the chain ends with the last of them.
        drop(owner);
    }

    /// This datanode comes first, so that a refusal anywhere leaves no new replica behind.
    async fn open_all(&self) -> Result<(Writer, Option<Chain>), ChainError> {
        let failed_here = |cause: FsError| ChainError::new(&self.here, cause);
        let replica = self.store.open_for_writing(&self.open).await.map_err(failed_here)?;
        let chain = self.open.chain.iter().skip(1).cloned().collect();
        let rest = OpenWrite { chain, token: None, ..self.open };
        let next = self.turn.slot.stop.run_until_cancelled(Chain::open(&self.peers, rest)).await;
        match next.unwrap_or_else(|| Err(failed_here(ended("it was stopped")))) {
            Ok(next) => Ok((replica, next)),
            Err(error) => replica.withdraw().await.map_err(failed_here).and(Err(error)),
        }
    }
}

impl Write {
    fn check(&self, packet: &Packet) -> FsResult<()> {
        let Packet { block, after, chunks: Chunks { data, checksums }, last, .. } = packet;
        let end = after.length.saturating_add(data.len() as u64);
        if data.len() > PACKET_SIZE
            || end > self.block_size
            || self.is_copy && *last && end < self.block_size
        {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "a packet of {} bytes at offset {} does not fit {block}",
                data.len(),
                after.length
            )));
        }
        after.verify(*block, data, checksums)
    }

    fn failed_here(&self, cause: FsError) -> ChainError {
        ChainError::new(&self.here, cause)
    }

    fn has_ended(&self) -> ChainError {
        self.failed_here(
            self.cause.get().cloned().unwrap_or_else(|| ended("its replica is closed")),
        )
    }

    pub async fn take(&self, packet: Packet) -> Result<(), ChainError> {
        let overrun = |_| {
            self.failed_here(
                ErrorKind::InvalidArgument
                    .because("the writer has more packets in flight than its window"),
            )
        };
        let _in_window = self.window.try_acquire().map_err(overrun)?;
        self.check(&packet).map_err(|cause| self.failed_here(cause))?;
        let (block, stamp, end) = (
            packet.block,
            packet.stamp,
            packet.after.extended(packet.chunks.data.len(), &packet.chunks.checksums),
        );
        // Both take the same buffer, and forwarding does not wait for earlier packets.
        tokio::try_join!(self.store(packet.clone()), self.forward(packet))?;
        self.store.reveal(block, stamp, end);
        Ok(())
    }

    async fn store(&self, packet: Packet) -> Result<(), ChainError> {
        let (reply, written) = oneshot::channel();
        // If the owner has ended, this drops `reply`, which says so.
        let _ = self.owner.send((packet, reply)).await;
        written.await.map_err(|_| self.has_ended())
    }

    async fn forward(&self, packet: Packet) -> Result<(), ChainError> {
        let Some(next) = &self.next else { return Ok(()) };
        self.stop
            .run_until_cancelled(next.send(packet))
            .await
            .unwrap_or_else(|| Err(self.has_ended()))
    }
}
