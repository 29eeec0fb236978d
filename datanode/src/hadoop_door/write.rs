//! The first hop of a write by one of Hadoop's clients.
//!
//! The stamp, the block's size and the datanodes' addresses all come from the ticket. The client
//! only picks among those datanodes, so it cannot have this one dial elsewhere.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};
use verbline_hadoop::messages::transfer::{BlockOutcome, PacketAck, WriteBlock};
use verbline_hadoop::transfer::{self, Arrival, IncomingPackets, Receipt, Status};
use verbline_protocol::{
    BlockAccess, Chunks, DatanodeAddress, ErrorKind, FsResult, OpenWrite, OpenedWrite,
    PACKET_WINDOW, Packet, PipelineError, WriteEvent, WriteKind,
};

use super::{BUFFER, Credentials, HadoopDoor};

/// Of `BlockConstructionStage`.
const STREAMING_RECOVERY: i32 = 3;
const CLOSE_RECOVERY: i32 = 5;
const CREATE: i32 = 6;

/// The client would take a busy datanode for a broken one, so the door waits for it.
const BUSY_TIME: Duration = Duration::from_secs(20);
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// The door's end of a write at this datanode, which forwards it to the others.
struct OpenPipeline {
    write: OpenedWrite,
    packets: mpsc::Sender<FsResult<Packet>>,
    events: BoxStream<'static, WriteEvent>,
}

/// Translates Hadoop's request, with no datanode but those that the ticket names.
fn write_request(
    credentials: &Credentials,
    asked: &WriteBlock,
    timeout: Duration,
) -> FsResult<OpenWrite> {
    let denied = |problem| ErrorKind::PermissionDenied.because(problem);
    let BlockAccess::Write(scope) = &credentials.ticket.token.access else {
        return Err(denied("the block token is not for writing"));
    };
    let granted = |id| {
        let node = scope.pipeline.iter().find(|node| node.id == id).cloned();
        node.ok_or_else(|| denied("the block token names other datanodes"))
    };
    let mut pipeline = vec![granted(credentials.to.datanode)?];
    for target in &asked.targets {
        pipeline.push(granted(target.id.to_own()?)?);
    }
    let kind = match asked.stage {
        CREATE => WriteKind::New,
        STREAMING_RECOVERY | CLOSE_RECOVERY => {
            WriteKind::Resume { committed: credentials.block.stamp, length: asked.acknowledged }
        }
        _ => return Err(ErrorKind::Other.because("every append begins a new block in Verbline")),
    };
    Ok(OpenWrite {
        block: credentials.block.id,
        stamp: scope.stamp,
        block_size: scope.block_size,
        kind,
        position: scope.position,
        timeout,
        pipeline,
        token: Some(credentials.ticket.token.clone()),
    })
}

/// What has gone wrong, given an `event` that is not the one that was due.
fn failure_in(event: Option<WriteEvent>, here: &DatanodeAddress) -> PipelineError {
    match event {
        Some(WriteEvent::Failed(failure)) => failure,
        _ => PipelineError::new(here, ErrorKind::WriteEnded.because("the write has ended")),
    }
}

fn refusal(failure: PipelineError) -> BlockOutcome {
    let status = Status::of(failure.cause.kind());
    let outcome = BlockOutcome::failure(status, &failure);
    BlockOutcome { first_bad_link: Some(failure.node.address), ..outcome }
}

impl HadoopDoor {
    pub(super) async fn write(
        &self,
        stream: &mut super::Stream,
        credentials: Credentials,
        asked: WriteBlock,
    ) -> io::Result<()> {
        let planned = IncomingPackets::<&[u8]>::check_kind(&asked.checksum)
            .and_then(|()| write_request(&credentials, &asked, self.timeout));
        let open = match planned {
            Ok(open) => open,
            Err(error) => return self.answer(stream, error.into()).await,
        };
        let opened = match self.open_pipeline_patiently(&credentials, &open).await {
            Ok(opened) => opened,
            Err(failure) => return self.answer(stream, refusal(failure)).await,
        };
        if asked.stage == CLOSE_RECOVERY {
            let finished = opened.finish(&open.pipeline[0]).await;
            let outcome = finished.map_or_else(refusal, |()| BlockOutcome::success());
            return self.answer(stream, outcome).await;
        }
        self.answer(stream, BlockOutcome::success()).await?;

        let (input, mut output) = tokio::io::split(stream);
        let input = BufReader::with_capacity(BUFFER, input);
        let incoming =
            IncomingPackets::new(input, &self.gate, &asked.checksum, opened.write.stored)?;
        let (to_acknowledge, receipts) = mpsc::channel(2 * PACKET_WINDOW);
        let heartbeat = Notify::new();
        let receiving = async {
            self.receive(&credentials, incoming, opened.packets, to_acknowledge, &heartbeat).await;
            std::future::pending().await
        };
        let acknowledging =
            self.acknowledge(&mut output, &open.pipeline, opened.events, receipts, &heartbeat);
        tokio::select! {
            never = receiving => never,
            acknowledged = acknowledging => acknowledged,
        }
    }

    async fn open_pipeline(
        &self,
        credentials: &Credentials,
        open: &OpenWrite,
    ) -> Result<OpenPipeline, PipelineError> {
        let (packets, mut unsent) = mpsc::channel(1);
        let unsent = stream::poll_fn(move |context| unsent.poll_recv(context));
        let mut events =
            self.replicas.write(credentials.ticket.user(), open.clone(), unsent).await?.boxed();
        match events.next().await {
            Some(WriteEvent::Opened(write)) => Ok(OpenPipeline { write, packets, events }),
            other => Err(failure_in(other, &open.pipeline[0])),
        }
    }

    async fn open_pipeline_patiently(
        &self,
        credentials: &Credentials,
        open: &OpenWrite,
    ) -> Result<OpenPipeline, PipelineError> {
        let deadline = Instant::now() + BUSY_TIME;
        let is_transient = |failure: &PipelineError| {
            // A write that resumes has spent its stamp once it has got past this datanode.
            let can_repeat =
                open.kind == WriteKind::New || failure.node.id == credentials.to.datanode;
            can_repeat && failure.cause.kind() == ErrorKind::RetryLater
        };
        loop {
            match self.open_pipeline(credentials, open).await {
                Err(failure) if is_transient(&failure) && Instant::now() < deadline => {
                    sleep(BUSY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Reads a packet only once the pipeline has taken the one before, so that those which wait are
    /// merged.
    async fn receive(
        &self,
        credentials: &Credentials,
        mut incoming: IncomingPackets<'_, impl AsyncBufRead + Unpin>,
        packets: mpsc::Sender<FsResult<Packet>>,
        to_acknowledge: mpsc::Sender<Receipt>,
        heartbeat: &Notify,
    ) {
        while let Ok(slot) = packets.reserve().await {
            let arrival = incoming.next().await;
            match credentials.ticket.check_holder(&self.gate).and(arrival) {
                Ok(Arrival::Heartbeat) => heartbeat.notify_one(),
                Ok(Arrival::Packet(packet, receipt)) => {
                    let is_last = packet.last;
                    // The receiver outlives this loop.
                    let _ = to_acknowledge.send(receipt).await;
                    slot.send(Ok(packet));
                    if is_last {
                        return;
                    }
                }
                Err(error) => {
                    slot.send(Err(error));
                    return;
                }
            }
        }
    }

    /// Runs until the write has ended.
    async fn acknowledge(
        &self,
        output: &mut (impl AsyncWrite + Unpin),
        pipeline: &[DatanodeAddress],
        mut events: BoxStream<'static, WriteEvent>,
        mut receipts: mpsc::Receiver<Receipt>,
        heartbeat: &Notify,
    ) -> io::Result<()> {
        loop {
            let answered = tokio::select! {
                () = heartbeat.notified() => vec![PacketAck::HEARTBEAT],
                event = events.next() => match event {
                    Some(WriteEvent::Acknowledged) => {
                        receipts.recv().await.map(|receipt| receipt.numbers).unwrap_or_default()
                    }
                    Some(WriteEvent::Failed(failure)) => {
                        let ack = self.blame(pipeline, &failure);
                        return transfer::send(output, [ack], self.timeout).await;
                    }
                    Some(WriteEvent::Opened(_)) | None => return Ok(()),
                },
            };
            let acks =
                answered.into_iter().map(|number| PacketAck::success(number, pipeline.len()));
            transfer::send(output, acks, self.timeout).await?;
        }
    }

    /// Hadoop's acknowledgement of a failure, which names the datanode by its index in the
    /// pipeline.
    fn blame(&self, pipeline: &[DatanodeAddress], failure: &PipelineError) -> PacketAck {
        if self.replicas.fences.stopping.is_cancelled() {
            return PacketAck::failure(0, Status::Restarting);
        }
        let index = pipeline.iter().position(|node| node.id == failure.node.id);
        PacketAck::failure(index.unwrap_or(0), Status::Error)
    }
}

impl OpenPipeline {
    /// Ends a block of which every datanode has every byte.
    async fn finish(mut self, here: &DatanodeAddress) -> Result<(), PipelineError> {
        let last =
            Packet { after: self.write.stored, chunks: Chunks::default(), sync: false, last: true };
        // If the write has ended, the events say why.
        let _ = self.packets.send(Ok(last)).await;
        match self.events.next().await {
            Some(WriteEvent::Acknowledged) => Ok(()),
            other => Err(failure_in(other, here)),
        }
    }
}
