//! The sending end of a pipeline, for a client, a datanode that forwards, and one that copies.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use verbline_protocol::{
    Acknowledgement, BlocksClient, DatanodeAddress, ErrorKind, Failure, OpenWrite, OpenedWrite,
    PACKET_MESSAGE_SIZE, PACKET_WINDOW, Packet, PipelineError, WriteEvent,
};
use verbline_rpc::{CallError, Streaming};

use crate::{Peers, RunningClock};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// How long to wait for the first of a pipeline of `length` datanodes, if one alone gets `base`. It
/// shrinks down the pipeline, so the node next to a stalled one gives up first, and names it.
fn pipeline_timeout(base: Duration, length: usize) -> Duration {
    let step = (base / 2).min(Duration::from_secs(5));
    base.min(LONGEST_TIMEOUT) + step * length.saturating_sub(1) as u32
}

/// An open write to the first of a list of datanodes, which forwards it to the rest. Dropping it
/// before its last packet ends the write, and the replicas keep what they have.
///
/// The caller may have at most [`PACKET_WINDOW`] packets unacknowledged, and must keep any that it
/// wants to send again. After a failure, it must open a new pipeline.
pub struct Pipeline {
    /// What its nodes said when it opened.
    pub opened: OpenedWrite,
    /// Towards the datanodes.
    pub packets: Packets,
    /// Back from them.
    pub acknowledgements: Acknowledgements,
}

/// Takes a pipeline's packets.
pub struct Packets(mpsc::Sender<Packet>);

/// Gives one acknowledgement for each of a pipeline's packets, in order.
pub struct Acknowledgements {
    head: Head,
    stream: Streaming<WriteEvent>,
    /// Keeps the connection open, even if the pool drops it.
    _connection: BlocksClient,
}

/// The first node of a pipeline.
struct Head {
    node: DatanodeAddress,
    timeout: Duration,
    clock: RunningClock,
}

impl Head {
    /// Waits for `answer`, and blames this node for its silence or failure.
    async fn wait_for<T>(
        &self,
        answer: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, PipelineError> {
        let timeout = self.timeout;
        let (outcome, pause) = self.clock.watch(tokio::time::timeout(timeout, answer)).await;
        let silent =
            |_| Err(Failure::silence(format_args!("it did not answer within {timeout:?}")));
        let outcome = outcome.unwrap_or_else(silent);
        outcome.map_err(|failure| PipelineError::new(&self.node, pause.excuse(failure)))
    }
}

async fn check_packets_fit(datanode: &BlocksClient) -> Result<(), Failure> {
    if datanode.connection().info().await?.message_size >= PACKET_MESSAGE_SIZE {
        return Ok(());
    }
    let text = format!(
        "writing needs ipc.limits.message-size of at least {PACKET_MESSAGE_SIZE} at both ends"
    );
    Err(ErrorKind::InvalidArgument.because(text).into())
}

impl Pipeline {
    /// `None` if the write names no datanode.
    pub async fn open(peers: &Peers, write: OpenWrite) -> Result<Option<Self>, PipelineError> {
        let Some(node) = write.pipeline.first().cloned() else { return Ok(None) };
        let timeout = pipeline_timeout(write.timeout, write.pipeline.len());
        let datanode = peers.datanode(&node.address).with_timeout(timeout);
        let head = Head { node, timeout, clock: peers.clock().clone() };

        let (packets, mut unsent) = mpsc::channel(PACKET_WINDOW);
        let unsent = Streaming::new(stream::poll_fn(move |context| unsent.poll_recv(context)));
        let answer = async {
            check_packets_fit(&datanode).await?;
            let mut stream = match datanode.write(write, unsent).await {
                Ok(stream) => stream,
                Err(CallError::Service(refusal)) => return Ok(Err(refusal)),
                Err(CallError::Rpc(error)) => return Err(error.into()),
                Err(other) => return Err(ErrorKind::Other.because(other).into()),
            };
            match next_event(&mut stream).await? {
                WriteEvent::Opened(opened) => Ok(Ok((opened, stream))),
                WriteEvent::Failed(refusal) => Ok(Err(refusal)),
                WriteEvent::Acknowledged => Err(out_of_turn()),
            }
        };
        // The outer error blames the first node. The inner one is its report, and names any node.
        let (opened, stream) = head.wait_for(answer).await??;
        let acknowledgements = Acknowledgements { head, stream, _connection: datanode };
        Ok(Some(Self { opened, packets: Packets(packets), acknowledgements }))
    }
}

impl Packets {
    /// At most [`PACKET_WINDOW`] packets may be unacknowledged, so this never waits.
    pub fn send(&self, packet: Packet) {
        // If the write has ended, the acknowledgements say why.
        let _ = self.0.try_send(packet);
    }
}

fn out_of_turn() -> Failure {
    ErrorKind::Other.because("it answered out of turn").into()
}

async fn next_event(stream: &mut Streaming<WriteEvent>) -> Result<WriteEvent, Failure> {
    match stream.next().await {
        Some(item) => Ok(item?),
        None => Err(ErrorKind::WriteEnded.because("the write has ended").into()),
    }
}

async fn next_acknowledgement(
    stream: &mut Streaming<WriteEvent>,
) -> Result<Acknowledgement, Failure> {
    match next_event(stream).await? {
        WriteEvent::Acknowledged => Ok(Ok(())),
        WriteEvent::Failed(error) => Ok(Err(error)),
        WriteEvent::Opened(_) => Err(out_of_turn()),
    }
}

impl Acknowledgements {
    /// Waits until every node has the oldest packet that is not acknowledged yet. Cancel-safe.
    pub async fn next(&mut self) -> Acknowledgement {
        self.head.wait_for(next_acknowledgement(&mut self.stream)).await?
    }

    /// Waits, with no limit, until a pipeline that has no packet in flight fails. Cancel-safe.
    pub async fn failure(&mut self) -> PipelineError {
        let failure = match next_acknowledgement(&mut self.stream).await {
            Ok(Err(error)) => return error,
            Ok(Ok(())) => out_of_turn(),
            Err(failure) => failure,
        };
        PipelineError::new(&self.head.node, failure)
    }
}
