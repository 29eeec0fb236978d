//! The sending end of a chain, for a client, a datanode that forwards, and one that copies.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use verbline_protocol::{
    BlockId, BlocksClient, ChainError, DatanodeAddress, ErrorKind, Failure, OpenWrite, OpenedWrite,
    Packet, Stamp,
};
use verbline_rpc::CallError;

use crate::peers::WriteLane;
use crate::{Pause, Peers, RunningClock};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// A write that never hears of its end goes when its writer stays silent.
const ABORT_TIME: Duration = Duration::from_secs(1);

/// How long to wait for the first of a chain of `length` datanodes, if one alone gets `base`. It
/// shrinks down the chain, so the node next to a stalled one gives up first, and names it.
fn chain_timeout(base: Duration, length: usize) -> Duration {
    let step = (base / 2).min(Duration::from_secs(5));
    base.min(LONGEST_TIMEOUT) + step * length.saturating_sub(1) as u32
}

/// An open write. Dropping it before its last packet ends the write, as far as its nodes can be
/// reached, and their replicas keep what they have.
pub struct Chain {
    /// What its nodes said.
    pub opened: OpenedWrite,
    head: Head,
    clock: RunningClock,
}

/// The write at the first node.
struct Head {
    node: DatanodeAddress,
    block: BlockId,
    stamp: Stamp,
    client: BlocksClient,
    may_be_open: AtomicBool,
    _lane: WriteLane,
}

/// The word of a node of the chain, or else what the call says about `head`.
fn blame(head: &DatanodeAddress, error: CallError<ChainError>, pause: Pause) -> ChainError {
    let failure = match error {
        CallError::Service(error) => return error,
        CallError::Rpc(error) => pause.excuse(error),
        other => ErrorKind::Other.because(other).into(),
    };
    ChainError::new(head, failure)
}

impl Chain {
    /// `None` if the write names no datanode.
    pub async fn open(peers: &Peers, write: OpenWrite) -> Result<Option<Self>, ChainError> {
        let Some(node) = write.chain.first().cloned() else { return Ok(None) };
        let clock = peers.clock().clone();
        let timeout = chain_timeout(write.timeout, write.chain.len());

        let connecting = tokio::time::timeout(timeout, peers.writer(&node.address));
        let (lane, pause) = clock.watch(connecting).await;
        let silent =
            |_| Err(Failure::silence(format_args!("it did not answer within {timeout:?}")));
        let lane = lane
            .unwrap_or_else(silent)
            .map_err(|failure| ChainError::new(&node, pause.excuse(failure)))?;

        let head = Head {
            node,
            block: write.block,
            stamp: write.stamp,
            client: lane.client().with_timeout(timeout),
            may_be_open: true.into(),
            _lane: lane,
        };
        match clock.watch(head.client.open_write(write)).await {
            (Ok(opened), _) => Ok(Some(Self { opened, head, clock })),
            (Err(error), pause) => {
                // After a refusal, a write with this stamp could only be another's.
                let is_refused = matches!(error, CallError::Service(_));
                head.may_be_open.store(!is_refused, Ordering::Relaxed);
                Err(blame(&head.node, error, pause))
            }
        }
    }

    /// Returns once every node has every byte up to the packet's end.
    pub async fn send(&self, packet: Packet) -> Result<(), ChainError> {
        let Head { node, client, may_be_open, .. } = &self.head;
        let is_last = packet.last;
        let (sent, pause) = self.clock.watch(client.write_packet(node.addressee(), packet)).await;
        sent.map_err(|error| blame(node, error, pause))?;
        if is_last {
            may_be_open.store(false, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        if *self.may_be_open.get_mut()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let client = self.client.with_timeout(ABORT_TIME);
            let (to, block, stamp) = (self.node.addressee(), self.block, self.stamp);
            runtime.spawn(async move { client.abort_write(to, block, stamp).await });
        }
    }
}
