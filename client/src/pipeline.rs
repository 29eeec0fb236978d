//! The task behind a writer: gets each block from the namenode and sends it down its chain.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use verbline_protocol::{
    Block, BlocksClient, ChainError, Chunks, DatanodeAddress, DatanodeId, Grant, Lease, OpenWrite,
    PACKET_WINDOW, Packet, WRITE_IDLE_LIMIT, WriteLane, chain_timeout, checksum,
};
use verbline_rpc::Bulk;

use crate::client::Shared;
use crate::{ErrorKind, Result};

/// How long a writer avoids a datanode that has failed it.
const EXCLUSION_TIME: Duration = Duration::from_secs(30);

/// One packet's data, which never crosses a block's end.
pub(crate) struct Segment {
    pub data: Bulk,
    pub ends_file: bool,
}

pub(crate) struct Pipeline {
    pub client: Arc<Shared>,
    pub lease: Lease,
    pub block_size: u64,
    pub replication: u16,
}

impl Pipeline {
    /// Writes the file and closes it. If the writer is dropped first, the file stays open.
    pub async fn run(self, mut segments: mpsc::Receiver<Segment>) -> Result<()> {
        let abandoned = || ErrorKind::Other.because("the writer was dropped");
        let (mut previous, mut excluded) = (None, HashMap::new());
        loop {
            let first = segments.recv().await.ok_or_else(abandoned)?;
            if first.data.is_empty() {
                break;
            }
            let mut chain = self.open_block(previous, &mut excluded).await?;
            let written = chain.write(first, &mut segments, self.block_size).await;
            let Ok(Some(ends_file)) = written else {
                chain.abort();
                return Err(written
                    .err()
                    .unwrap_or_else(abandoned)
                    .within(format_args!("cannot write {}", chain.block.id)));
            };
            previous = Some(chain.block);
            if ends_file {
                break;
            }
        }
        self.client
            .patience()
            .call(&[ErrorKind::SafeMode], || {
                self.client.files.complete(self.lease.clone(), previous)
            })
            .await
    }

    /// Adds a block and opens its chain. A datanode that fails is left out for a while;
    /// one that is only busy is asked again.
    async fn open_block(
        &self,
        previous: Option<Block>,
        excluded: &mut HashMap<DatanodeId, Instant>,
    ) -> Result<Chain> {
        excluded.retain(|_, since| since.elapsed() < EXCLUSION_TIME);
        let (files, lease) = (&self.client.files, &self.lease);
        let (mut patience, mut last_failure) = (self.client.patience(), None::<ChainError>);
        loop {
            let grant = self
                .client
                .patience()
                .call(&[ErrorKind::SafeMode], || {
                    files.add_block(lease.clone(), previous, excluded.keys().copied().collect())
                })
                .await;
            let grant = grant.map_err(|error| match &last_failure {
                Some(failure) => {
                    error.kind().because(format_args!("{error}\n  the last to fail was {failure}"))
                }
                None => error,
            })?;
            let head = grant.chain.first().ok_or_else(|| {
                ErrorKind::Other.because("the namenode granted a block with no datanode")
            })?;
            let failure = match Chain::open(&self.client, head, &grant, self.block_size).await {
                Ok(chain) => {
                    let (replicas, wanted) = (grant.chain.len(), self.replication);
                    if replicas < wanted.into()
                        && !self.client.warned_of_short_chain.swap(true, Ordering::Relaxed)
                    {
                        tracing::warn!(
                            "writing {replicas} of {wanted} replicas, because no more datanodes can take a block"
                        );
                    }
                    return Ok(chain);
                }
                Err(failure) => failure,
            };
            self.client
                .patience()
                .call(&[ErrorKind::SafeMode], || files.abandon_block(lease.clone(), grant.block.id))
                .await?;
            if failure.cause.kind() == ErrorKind::RetryLater
                || excluded.contains_key(&failure.node.id)
            {
                patience.pause_or(failure.into()).await?;
            } else {
                tracing::warn!("writing without {failure}");
                excluded.insert(failure.node.id, Instant::now());
                last_failure = Some(failure);
            }
        }
    }
}

/// One block's write.
struct Chain {
    /// With the length sent so far.
    block: Block,
    head: DatanodeAddress,
    client: BlocksClient,
    /// Each task keeps its packet until it is acknowledged.
    unacknowledged: VecDeque<AbortOnDropHandle<Result<()>>>,
    /// Whether the newest packet is empty.
    kept_alive: bool,
    _lane: WriteLane,
}

impl Chain {
    async fn open(
        shared: &Shared,
        head: &DatanodeAddress,
        grant: &Grant,
        block_size: u64,
    ) -> std::result::Result<Self, ChainError> {
        let lane = shared
            .datanodes
            .writer(&head.address)
            .await
            .map_err(|cause| ChainError { node: head.clone(), cause })?;
        let client = lane.client().with_timeout(chain_timeout(grant.chain.len()));
        let Grant { block, chain, position } = grant.clone();
        let open = OpenWrite {
            block: block.id,
            stamp: block.stamp,
            block_size,
            is_copy: false,
            position,
            chain,
        };
        client.open_write(open).await.map_err(|error| ChainError::from_call(head, error))?;
        Ok(Self {
            block,
            head: head.clone(),
            client,
            unacknowledged: VecDeque::new(),
            kept_alive: false,
            _lane: lane,
        })
    }

    /// Sends segments until the block or the file ends, and says which; `None` if they stop coming.
    async fn write(
        &mut self,
        mut segment: Segment,
        segments: &mut mpsc::Receiver<Segment>,
        block_size: u64,
    ) -> Result<Option<bool>> {
        loop {
            let last =
                segment.ends_file || self.block.length + segment.data.len() as u64 == block_size;
            // Nothing marks an empty packet as earlier than the last, so none may be in flight with it.
            let in_flight = if self.kept_alive { 0 } else { PACKET_WINDOW - 1 };
            self.wait_until_at_most(in_flight).await?;
            self.kept_alive = segment.data.is_empty();
            self.send(segment.data, last);
            if last {
                return self.wait_until_at_most(0).await.map(|()| Some(segment.ends_file));
            }
            segment = match tokio::time::timeout(WRITE_IDLE_LIMIT / 4, segments.recv()).await {
                Ok(Some(segment)) => segment,
                Ok(None) => return Ok(None),
                // An empty packet tells the chain that its writer is alive.
                Err(_) => Segment { data: Bulk::new(), ends_file: false },
            };
        }
    }

    fn send(&mut self, data: Bulk, last: bool) {
        let Block { id: block, stamp, length: offset } = self.block;
        self.block.length += data.len() as u64;
        let (client, head) = (self.client.clone(), self.head.clone());
        self.unacknowledged.push_back(AbortOnDropHandle::new(tokio::spawn(async move {
            let chunks = Chunks { checksums: checksum::compute(&data).into(), data };
            let packet = Packet { block, stamp, offset, chunks, sync: false, last };
            client
                .write_packet(packet)
                .await
                .map_err(|error| ChainError::from_call(&head, error).into())
        })));
    }

    async fn wait_until_at_most(&mut self, count: usize) -> Result<()> {
        while self.unacknowledged.len() > count
            && let Some(oldest) = self.unacknowledged.pop_front()
        {
            oldest.await.unwrap_or_else(|error| Err(ErrorKind::Other.because(error)))?;
        }
        Ok(())
    }

    /// Frees the chain's reservations sooner than its writer's silence would.
    fn abort(&self) {
        let (client, block) = (self.client.clone(), self.block);
        tokio::spawn(async move { client.abort_write(block.id, block.stamp).await });
    }
}
