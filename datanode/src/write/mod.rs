//! One write at one datanode: checks each packet, and then forwards and stores it from one buffer.
//!
//! The caller has checked the writer's rights, and holds the block's fence. The writer gets
//! `Opened`, then one `Acknowledged` for each packet, in order. `Failed` may take the place of any
//! of those, and comes last. A packet is acknowledged only once this datanode and all after it have
//! stored it, and while the write lasts, only then do readers see it.
//!
//! The replica is opened first, and then the rest of the pipeline. After that, three loops run side
//! by side, and each sees the packets in order:
//!
//! 1. `receive` checks a packet, sends it downstream, and hands it to the other two.
//! 2. `store_packets` writes it. This loop is never cancelled, so the fence outlasts its I/O.
//! 3. `acknowledge` waits for that and for the datanodes downstream. It then makes the bytes
//!    visible before it tells the writer, so that whoever reads after an `hflush` finds them.
//!
//! A failure or a stop cancels the first and the third. The replica keeps what it has stored.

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
    PACKET_WINDOW, Packet, PipelineError, WriteEvent, WriteKind,
};
use verbline_transfer::{Acknowledgements, Packets, Peers, Pipeline};

pub(crate) use self::load::Load;
use self::progress::{Progress, events};
use crate::fence::Fence;
use crate::store::{ReplicaWriter, Store};

/// After this long without a packet, others may have the disk space that was kept for the block.
const IDLE_TIME: Duration = Duration::from_secs(2);

/// A write that has been admitted.
pub(crate) struct Write {
    pub store: Arc<Store>,
    pub load: Arc<Load>,
    /// This datanode, as its writer knows it.
    pub here: DatanodeAddress,
    /// The writer's request. Its pipeline starts with `here`.
    pub open: OpenWrite,
    pub fence: Fence,
    /// Counts it among the datanode's open writes.
    pub _admission: OwnedSemaphorePermit,
}

/// A packet on its way to the disk. The window bounds the queue of these.
struct Unstored {
    packet: Packet,
    stored: oneshot::Sender<FsResult<()>>,
}

/// A packet that waits for the disk and for the datanodes downstream. The window bounds these too.
struct Unacknowledged {
    /// The block up to the packet's end.
    end: Prefix,
    stored: oneshot::Receiver<FsResult<()>>,
    _memory: OwnedSemaphorePermit,
}

/// An end that is no fault of this datanode.
fn write_ended(why: impl std::fmt::Display) -> FsError {
    ErrorKind::WriteEnded.because(format_args!("the write has ended: {why}"))
}

impl Write {
    /// Runs the whole write as one of `tasks`, and returns what its writer is to be told.
    pub fn start<P>(
        self,
        peers: Arc<Peers>,
        tasks: &TaskTracker,
        packets: P,
    ) -> impl Stream<Item = WriteEvent> + use<P>
    where
        P: Stream<Item = FsResult<Packet>> + Send + 'static,
    {
        debug_assert!(
            self.fence.is_for(self.open.block, self.open.stamp),
            "a write needs the fence of its own block and stamp"
        );
        debug_assert_eq!(
            self.open.pipeline.first(),
            Some(&self.here),
            "a write's pipeline starts with this datanode"
        );
        let (progress, updates) = watch::channel(Progress::default());
        tasks.spawn(async move {
            match self.open_all(&peers).await {
                Ok((replica, downstream)) => self.run(replica, downstream, packets, progress).await,
                Err(failure) => {
                    // First, so that the writer's next try finds the fence and the admission free.
                    drop(self);
                    progress.send_modify(|progress| progress.note_failure(failure));
                }
            }
        });
        events(updates)
    }

    /// Opens the replica, and then the rest of the pipeline, if there is any. In that order, a
    /// refusal anywhere leaves no new replica behind.
    async fn open_all(
        &self,
        peers: &Peers,
    ) -> Result<(ReplicaWriter, Option<Pipeline>), PipelineError> {
        let failed_here = |cause| self.failed_here(cause);
        let replica = self.store.open_for_writing(&self.open).await.map_err(failed_here)?;
        let later_nodes = self.open.pipeline.iter().skip(1).cloned().collect();
        let forwarded = OpenWrite { pipeline: later_nodes, token: None, ..self.open };
        match self.unless_stopped(Pipeline::open(peers, forwarded)).await {
            Ok(downstream) => Ok((replica, downstream)),
            Err(error) => {
                replica.withdraw().await.map_err(failed_here)?;
                Err(error)
            }
        }
    }

    async fn run(
        self,
        replica: ReplicaWriter,
        downstream: Option<Pipeline>,
        packets: impl Stream<Item = FsResult<Packet>>,
        progress: watch::Sender<Progress>,
    ) {
        let syncs_at_end = replica.must_sync_at_end()
            && downstream.as_ref().is_none_or(|rest| rest.opened.syncs_at_end);
        let opened = OpenedWrite { stored: replica.stored(), syncs_at_end };
        progress.send_modify(|progress| progress.note_opened(opened));

        let (to_downstream, from_downstream) =
            downstream.map(|rest| (rest.packets, rest.acknowledgements)).unzip();
        let (to_store, unstored) = unbounded_channel();
        let (to_acknowledge, unacknowledged) = unbounded_channel();
        let relay = async {
            let updates = progress.subscribe();
            let receiving = self.receive(packets, to_downstream, to_store, to_acknowledge, updates);
            let acknowledging = self.acknowledge(unacknowledged, from_downstream, &progress);
            let both = async { tokio::try_join!(receiving, acknowledging) };
            if let Err(failure) = self.unless_stopped(both).await {
                tracing::warn!("the write of {} ended unfinished: {failure}", self.open.block);
                self.fence.stop.cancel();
                progress.send_modify(|progress| progress.note_failure(failure));
            }
        };
        tokio::join!(relay, self.store_packets(replica, unstored));
    }

    async fn receive(
        &self,
        packets: impl Stream<Item = FsResult<Packet>>,
        to_downstream: Option<Packets>,
        to_store: UnboundedSender<Unstored>,
        to_acknowledge: UnboundedSender<Unacknowledged>,
        mut progress: watch::Receiver<Progress>,
    ) -> Result<(), PipelineError> {
        let failed_here = |cause| self.failed_here(cause);
        let mut packets = pin!(packets);
        for received in 0_u64.. {
            // The sender outlives this loop.
            let _ =
                progress.wait_for(|now| received < now.acknowledged() + self.load.window()).await;
            debug_assert!(
                received - progress.borrow().acknowledged() < PACKET_WINDOW as u64,
                "downstream would drop a packet beyond the window"
            );
            let packet = match packets.next().await {
                Some(Ok(packet)) => packet,
                Some(Err(cause)) => return Err(failed_here(write_ended(cause))),
                None => return Err(failed_here(write_ended("its writer has left"))),
            };
            self.check_packet(&packet).map_err(failed_here)?;
            let Chunks { data, checksums } = &packet.chunks;
            let memory = self.load.admit_packet(data.len() as u32).map_err(failed_here)?;
            let end = packet.after.extended(data.len(), checksums);
            let is_last = packet.last;

            if let Some(to_downstream) = &to_downstream {
                to_downstream.send(packet.clone());
            }
            // A send fails only once the replica has failed or is stopped, which ends the write
            // by way of `acknowledge`.
            let (report_stored, stored) = oneshot::channel();
            let _ = to_store.send(Unstored { packet, stored: report_stored });
            let _ = to_acknowledge.send(Unacknowledged { end, stored, _memory: memory });
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn check_packet(&self, packet: &Packet) -> FsResult<()> {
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
    async fn store_packets(
        &self,
        mut replica: ReplicaWriter,
        mut unstored: UnboundedReceiver<Unstored>,
    ) {
        let stop = &self.fence.stop;
        while let Some(Some(Unstored { packet, stored })) =
            stop.run_until_cancelled(next_to_store(&mut replica, &mut unstored)).await
        {
            let written = replica.write(packet).await;
            // Nobody listens if the write has failed elsewhere.
            let _ = stored.send(written.as_ref().map(|_| ()).map_err(FsError::clone));
            // The last packet has finalised the replica, or a failure has closed it.
            let Ok(Some(still_open)) = written else { return };
            replica = still_open;
        }
        // A hang is logged for the whole volume.
        let _ = replica.close().await;
    }

    /// Runs until it has acknowledged all that `receive` has taken, once that has ended.
    async fn acknowledge(
        &self,
        mut unacknowledged: UnboundedReceiver<Unacknowledged>,
        mut from_downstream: Option<Acknowledgements>,
        progress: &watch::Sender<Progress>,
    ) -> Result<(), PipelineError> {
        loop {
            let idle_failure = async { Some(from_downstream.as_mut()?.failure().await) };
            let oldest = tokio::select! {
                biased;
                oldest = unacknowledged.recv() => oldest,
                Some(failure) = idle_failure => return Err(failure),
            };
            let Some(Unacknowledged { end, stored, _memory: memory }) = oldest else {
                return Ok(());
            };
            let stored_here = async {
                let outcome = stored.await.unwrap_or_else(|_| Err(write_ended("it was stopped")));
                outcome.map_err(|cause| self.failed_here(cause))
            };
            let stored_downstream = async {
                let Some(from_downstream) = &mut from_downstream else { return Ok(()) };
                from_downstream.next().await
            };
            tokio::try_join!(stored_here, stored_downstream)?;
            drop(memory);
            self.store.make_visible(self.open.block, self.open.stamp, end);
            progress.send_modify(Progress::note_acknowledged);
        }
    }

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, PipelineError>>,
    ) -> Result<T, PipelineError> {
        let outcome = self.fence.stop.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(self.failed_here(write_ended("it was stopped"))))
    }

    fn failed_here(&self, cause: FsError) -> PipelineError {
        PipelineError::new(&self.here, cause)
    }
}

/// Waits for the next packet. If that takes long, other writes may have the space of this one.
async fn next_to_store(
    replica: &mut ReplicaWriter,
    unstored: &mut UnboundedReceiver<Unstored>,
) -> Option<Unstored> {
    if let Ok(next) = tokio::time::timeout(IDLE_TIME, unstored.recv()).await {
        return next;
    }
    replica.give_up_space();
    unstored.recv().await
}
