//! One write at one datanode: checks each packet, and then forwards and stores it from one buffer.
//!
//! Three loops run side by side, and each sees the packets in order:
//!
//! 1. `receive` checks a packet, sends it down the pipeline, and hands it to the other two.
//! 2. `store_packets` writes it. This loop is never cancelled, so the fence outlasts its I/O.
//! 3. `acknowledge` waits for that and for the rest of the pipeline. It then shows the bytes to readers,
//!    and tells the writer.

mod load;
mod progress;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tokio_util::task::TaskTracker;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Chunks, DatanodeAddress, ErrorKind, FsError, FsResult, OpenWrite, OpenedWrite, PACKET_SIZE,
    Packet, PipelineError, WriteEvent, WriteKind,
};
use verbline_transfer::{Acknowledgements, Packets, Peers, Pipeline};

pub(crate) use self::load::Load;
use self::progress::{Progress, events};
use crate::fence::Fence;
use crate::store::{Store, Writer};

/// After this long without a packet, others may have the disk space that was kept for the block.
const IDLE_TIME: Duration = Duration::from_secs(2);

/// A write that has been admitted.
pub(crate) struct Write {
    pub store: Arc<Store>,
    pub load: Arc<Load>,
    /// This datanode, as its writer knows it.
    pub here: DatanodeAddress,
    pub open: OpenWrite,
    pub fence: Fence,
    pub _admission: OwnedSemaphorePermit,
}

/// A packet on its way to the disk. The window bounds the queues of these and of the next.
struct Unstored {
    packet: Packet,
    stored: oneshot::Sender<FsResult<()>>,
}

struct Unacknowledged {
    /// The block up to the packet's end.
    end: Prefix,
    stored: oneshot::Receiver<FsResult<()>>,
    _memory: OwnedSemaphorePermit,
}

/// An end that is no fault of this datanode.
fn ended(why: impl std::fmt::Display) -> FsError {
    ErrorKind::WriteEnded.because(format_args!("the write has ended: {why}"))
}

impl Write {
    /// Has one of `tasks` open the replica and the rest of the pipeline, and see the write to its end.
    pub fn start<P>(
        self,
        peers: Arc<Peers>,
        tasks: &TaskTracker,
        packets: P,
    ) -> impl Stream<Item = WriteEvent> + use<P>
    where
        P: Stream<Item = FsResult<Packet>> + Send + 'static,
    {
        let (progress, news) = watch::channel(Progress::default());
        tasks.spawn(async move {
            match self.open_all(&peers).await {
                Ok((replica, next)) => self.run(replica, next, packets, progress).await,
                Err(failure) => {
                    // First, so that the writer's next try finds the room free.
                    drop(self);
                    progress.send_modify(|progress| progress.failure = Some(failure));
                }
            }
        });
        events(news)
    }

    /// This datanode comes first, so that a refusal anywhere leaves no new replica behind.
    async fn open_all(&self, peers: &Peers) -> Result<(Writer, Option<Pipeline>), PipelineError> {
        let failed_here = |cause| self.failed_here(cause);
        let replica = self.store.open_for_writing(&self.open).await.map_err(failed_here)?;
        let pipeline = self.open.pipeline.iter().skip(1).cloned().collect();
        let rest = OpenWrite { pipeline, token: None, ..self.open };
        match self.unless_stopped(Pipeline::open(peers, rest)).await {
            Ok(next) => Ok((replica, next)),
            Err(error) => replica.withdraw().await.map_err(failed_here).and(Err(error)),
        }
    }

    async fn run(
        self,
        replica: Writer,
        next: Option<Pipeline>,
        packets: impl Stream<Item = FsResult<Packet>>,
        progress: watch::Sender<Progress>,
    ) {
        let syncs_at_end =
            replica.must_sync_at_end() && next.as_ref().is_none_or(|next| next.opened.syncs_at_end);
        let opened = OpenedWrite { stored: replica.stored(), syncs_at_end };
        progress.send_modify(|progress| progress.opened = Some(opened));

        let (down, up) = next.map(|next| (next.packets, next.acknowledgements)).unzip();
        let (to_store, unstored) = unbounded_channel();
        let (to_acknowledge, unacknowledged) = unbounded_channel();
        let relay = async {
            let both = async {
                tokio::try_join!(
                    self.receive(packets, down, to_store, to_acknowledge, progress.subscribe()),
                    self.acknowledge(unacknowledged, up, &progress),
                )
            };
            if let Err(failure) = self.unless_stopped(both).await {
                tracing::warn!("the write of {} ended unfinished: {failure}", self.open.block);
                self.fence.stop.cancel();
                progress.send_modify(|progress| progress.failure = Some(failure));
            }
        };
        tokio::join!(relay, self.store_packets(replica, unstored));
    }

    async fn receive(
        &self,
        packets: impl Stream<Item = FsResult<Packet>>,
        down: Option<Packets>,
        to_store: UnboundedSender<Unstored>,
        to_acknowledge: UnboundedSender<Unacknowledged>,
        mut progress: watch::Receiver<Progress>,
    ) -> Result<(), PipelineError> {
        let failed_here = |cause| self.failed_here(cause);
        let mut packets = pin!(packets);
        for received in 0_u64.. {
            // The sender outlives this loop.
            let _ = progress.wait_for(|now| received < now.acknowledged + self.load.window()).await;
            let packet = match packets.next().await {
                Some(Ok(packet)) => packet,
                Some(Err(cause)) => return Err(failed_here(ended(cause))),
                None => return Err(failed_here(ended("its writer has left"))),
            };
            self.check(&packet).map_err(failed_here)?;
            let Chunks { data, checksums } = &packet.chunks;
            let memory = self.load.admit_packet(data.len() as u32).map_err(failed_here)?;
            let end = packet.after.extended(data.len(), checksums);
            let is_last = packet.last;

            if let Some(down) = &down {
                down.send(packet.clone());
            }
            // If the replica has failed, the earlier packet that has met that ends the write.
            let (tell, stored) = oneshot::channel();
            let _ = to_store.send(Unstored { packet, stored: tell });
            let _ = to_acknowledge.send(Unacknowledged { end, stored, _memory: memory });
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn check(&self, packet: &Packet) -> FsResult<()> {
        let OpenWrite { block, block_size, kind, .. } = self.open;
        let Packet { after, chunks: Chunks { data, checksums }, last, .. } = packet;
        let end = after.length.saturating_add(data.len() as u64);
        let is_short_copy = kind == WriteKind::Copy && *last && end < block_size;
        if data.len() > PACKET_SIZE || end > block_size || is_short_copy {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "a packet of {} bytes at offset {} does not fit {block}",
                data.len(),
                after.length
            )));
        }
        after.verify(block, data, checksums)
    }

    /// Runs until the last packet, a failure or a stop, and lets go of the replica.
    async fn store_packets(&self, mut replica: Writer, mut unstored: UnboundedReceiver<Unstored>) {
        let stop = &self.fence.stop;
        while let Some(Some(Unstored { packet, stored })) =
            stop.run_until_cancelled(next_to_store(&mut replica, &mut unstored)).await
        {
            let (rest, outcome) = match replica.write(packet).await {
                Ok(rest) => (rest, Ok(())),
                Err(cause) => (None, Err(cause)),
            };
            // The write may have failed elsewhere.
            let _ = stored.send(outcome);
            let Some(rest) = rest else { return };
            replica = rest;
        }
        // A hang is logged for the whole volume.
        let _ = replica.close().await;
    }

    /// Runs until it has acknowledged all that `receive` has taken, once that has ended.
    async fn acknowledge(
        &self,
        mut unacknowledged: UnboundedReceiver<Unacknowledged>,
        mut up: Option<Acknowledgements>,
        progress: &watch::Sender<Progress>,
    ) -> Result<(), PipelineError> {
        loop {
            let oldest = tokio::select! {
                biased;
                oldest = unacknowledged.recv() => oldest,
                Some(failure) = async { Some(up.as_mut()?.failure().await) } => return Err(failure),
            };
            let Some(Unacknowledged { end, stored, _memory: memory }) = oldest else {
                return Ok(());
            };
            let stored_here = async {
                let outcome = stored.await.unwrap_or_else(|_| Err(ended("it was stopped")));
                outcome.map_err(|cause| self.failed_here(cause))
            };
            let stored_below = async {
                let Some(up) = &mut up else { return Ok(()) };
                up.next().await
            };
            tokio::try_join!(stored_here, stored_below)?;
            drop(memory);
            self.store.reveal(self.open.block, self.open.stamp, end);
            progress.send_modify(|progress| progress.acknowledged += 1);
        }
    }

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, PipelineError>>,
    ) -> Result<T, PipelineError> {
        let outcome = self.fence.stop.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(self.failed_here(ended("it was stopped"))))
    }

    fn failed_here(&self, cause: FsError) -> PipelineError {
        PipelineError::new(&self.here, cause)
    }
}

async fn next_to_store(
    replica: &mut Writer,
    unstored: &mut UnboundedReceiver<Unstored>,
) -> Option<Unstored> {
    if let Ok(next) = tokio::time::timeout(IDLE_TIME, unstored.recv()).await {
        return next;
    }
    replica.give_up_space();
    unstored.recv().await
}
