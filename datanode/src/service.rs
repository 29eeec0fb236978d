//! Calls from clients, and from the datanode before this one in a chain.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use verbline_protocol::checksum::{self, CHUNK};
use verbline_protocol::{
    Block, BlockId, Blocks, BlocksClient, ChainError, Chunks, DatanodeAddress, ErrorKind, FsError,
    FsResult, MAX_REPLICATION, OpenWrite, PACKET_SIZE, PACKET_WINDOW, Packet, Peers, Stamp,
    WINDOW_BYTES, WriteLane, chain_timeout,
};
use verbline_rpc::{Context, Endpoint};

use crate::on_disk;
use crate::read::Reader;
use crate::scanner::Suspects;
use crate::store::Store;
use crate::write::{self, Delivery, Owner};

/// Reads that may be at the disk at once; others wait their turn.
const MAX_READS: usize = 64;
/// For each step of passing on the end of an unfinished write; a shutdown waits for that.
const ABORT_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Service {
    store: Arc<Store>,
    endpoint: Endpoint,
    peers: Arc<Peers>,
    suspects: Arc<Suspects>,
    /// One for each window that the server's buffered bytes can hold.
    windows: Arc<Semaphore>,
    reads: Semaphore,
    writes: Arc<Mutex<HashMap<BlockId, Arc<Write>>>>,
    owners: TaskTracker,
    stopping: CancellationToken,
}

/// An open write.
struct Write {
    /// This datanode, as its writer knows it.
    here: DatanodeAddress,
    stamp: Stamp,
    block_size: u64,
    window: Semaphore,
    owner: mpsc::Sender<Delivery>,
    stop: CancellationToken,
    next: Option<Downstream>,
    _reservation: OwnedSemaphorePermit,
}

struct Downstream {
    node: DatanodeAddress,
    client: BlocksClient,
    _lane: WriteLane,
}

fn invalid(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::InvalidArgument.because(problem)
}

impl Service {
    pub fn new(
        store: Arc<Store>,
        endpoint: Endpoint,
        peers: Arc<Peers>,
        suspects: Arc<Suspects>,
    ) -> Self {
        Self {
            store,
            peers,
            suspects,
            windows: Arc::new(Semaphore::new(endpoint.limits().buffered_bytes / WINDOW_BYTES)),
            endpoint,
            reads: Semaphore::new(MAX_READS),
            writes: Arc::default(),
            owners: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    pub async fn end_writes(&self) {
        self.stopping.cancel();
        self.owners.close();
        self.owners.wait().await;
    }

    fn find(&self, block: BlockId, stamp: Stamp) -> Option<Arc<Write>> {
        self.writes.lock().get(&block).filter(|write| write.stamp == stamp).cloned()
    }

    /// For errors where no open write says how the caller knows this datanode.
    fn here(&self, address: impl ToString) -> DatanodeAddress {
        DatanodeAddress { id: self.store.identity.id, address: address.to_string() }
    }

    fn reserve(&self, open: &OpenWrite, here: &DatanodeAddress) -> FsResult<OwnedSemaphorePermit> {
        if here.id != self.store.identity.id {
            return Err(invalid(format_args!(
                "it is datanode {}, not {}",
                self.store.identity.id, here.id
            )));
        }
        if !(open.position.is_possible()
            && Block { id: open.block, stamp: open.stamp, length: 0 }.is_possible())
        {
            return Err(invalid(format_args!(
                "no namenode can have granted {} at {}",
                open.block, open.position
            )));
        }
        if open.chain.len() > MAX_REPLICATION.into() {
            return Err(invalid("the chain is too long"));
        }
        let busy = |_| {
            ErrorKind::RetryLater
                .because("it is writing as many blocks as ipc.limits.buffered-bytes has room for")
        };
        Arc::clone(&self.windows).try_acquire_owned().map_err(busy)
    }

    async fn open_downstream(&self, open: &OpenWrite) -> Result<Option<Downstream>, ChainError> {
        let Some(node) = open.chain.get(1).cloned() else { return Ok(None) };
        let lane = self
            .peers
            .writer(&node.address)
            .await
            .map_err(|cause| ChainError { node: node.clone(), cause })?;
        let rest = OpenWrite { chain: open.chain[1..].to_vec(), ..*open };
        let client = lane.client().with_timeout(chain_timeout(rest.chain.len()));
        client.open_write(rest).await.map_err(|error| ChainError::from_call(&node, error))?;
        Ok(Some(Downstream { node, client, _lane: lane }))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stopping.cancel();
    }
}

impl Write {
    fn check(&self, packet: &Packet) -> FsResult<()> {
        let Packet { block, offset, chunks: Chunks { data, checksums }, last, .. } = packet;
        if !offset.is_multiple_of(CHUNK as u64) || !(*last || data.len().is_multiple_of(CHUNK)) {
            return Err(invalid("a packet must hold whole chunks, unless it is the last"));
        }
        if data.len() > PACKET_SIZE || offset.saturating_add(data.len() as u64) > self.block_size {
            return Err(invalid(format_args!(
                "a packet of {} bytes at offset {offset} does not fit {block}",
                data.len()
            )));
        }
        checksum::verify(*block, *offset, data, checksums)
    }

    async fn store(&self, packet: Packet) -> FsResult<()> {
        let (reply, written) = oneshot::channel();
        // If the owner has ended, this drops `reply`, which says so.
        let _ = self.owner.send((packet, reply)).await;
        written.await.unwrap_or_else(|_| Err(write::ended("its replica is closed")))
    }

    async fn forward(&self, packet: Packet) -> Result<(), ChainError> {
        let Some(next) = &self.next else { return Ok(()) };
        next.client
            .write_packet(packet)
            .await
            .map_err(|error| ChainError::from_call(&next.node, error))
    }
}

impl Downstream {
    async fn abort(&self, block: BlockId, stamp: Stamp) {
        // If this does not get through, the write there ends when its writer stays silent.
        let _ = self.client.abort_write(block, stamp).await;
    }
}

impl Blocks for Service {
    async fn open_write(&self, open: OpenWrite) -> Result<(), ChainError> {
        let OpenWrite { block: id, stamp, block_size, position, is_copy, .. } = open;
        let here = open.chain.first().cloned().ok_or_else(|| ChainError {
            node: self.here(""),
            cause: invalid("the chain is empty"),
        })?;
        let failed_here = |cause| ChainError { node: here.clone(), cause };
        let reservation = self.reserve(&open, &here).map_err(failed_here)?;
        let next = self.open_downstream(&open).await?;
        let store = Arc::clone(&self.store);
        let create = move || {
            if is_copy {
                store.create_copy(Block { id, stamp, length: block_size })
            } else {
                store.create(id, stamp)
            }
        };
        let file = match on_disk(create).await {
            Ok(file) => Arc::new(file),
            Err(cause) => {
                if let Some(next) = next {
                    next.abort(id, stamp).await;
                }
                return Err(failed_here(cause));
            }
        };

        let (sender, packets) = mpsc::channel(PACKET_WINDOW);
        let stop = self.stopping.child_token();
        let window = Semaphore::new(PACKET_WINDOW);
        let write = Write {
            here,
            stamp,
            block_size,
            window,
            owner: sender,
            stop: stop.clone(),
            next,
            _reservation: reservation,
        };
        self.writes.lock().insert(id, Arc::new(write));
        let owner = Owner {
            store: Arc::clone(&self.store),
            file,
            block: Block { id, stamp, length: 0 },
            position,
            copy_length: is_copy.then_some(block_size),
        };
        let writes = Arc::clone(&self.writes);
        self.owners.spawn(async move {
            let finalized = owner.run(packets, stop).await;
            let write = writes.lock().remove(&id);
            if let Some(write) = write.filter(|_| !finalized)
                && let Some(next) = &write.next
            {
                // Packets in flight go first, or they would fail there and blame the wrong node.
                let _ = timeout(ABORT_TIME, write.window.acquire_many(PACKET_WINDOW as u32)).await;
                let _ = timeout(ABORT_TIME, next.abort(id, stamp)).await;
            }
        });
        Ok(())
    }

    async fn write_packet(&self, context: &Context, packet: Packet) -> Result<(), ChainError> {
        let write = self.find(packet.block, packet.stamp).ok_or_else(|| ChainError {
            node: self.here(context.peer().local_addr),
            cause: ErrorKind::NotFound.because(format_args!(
                "it has no open write of {} with stamp {}",
                packet.block, packet.stamp
            )),
        })?;
        let failed_here = |cause| ChainError { node: write.here.clone(), cause };
        let _in_window = write.window.try_acquire().map_err(|_| {
            failed_here(invalid("the writer has more packets in flight than its window"))
        })?;
        write.check(&packet).map_err(failed_here)?;
        // Both take the same buffer, and forwarding does not wait for earlier packets.
        let (stored, forwarded) = tokio::join!(write.store(packet.clone()), write.forward(packet));
        stored.map_err(failed_here).and(forwarded)
    }

    async fn abort_write(&self, block: BlockId, stamp: Stamp) {
        if let Some(write) = self.find(block, stamp) {
            write.stop.cancel();
        }
    }

    async fn suspect(&self, block: BlockId, stamp: Stamp) {
        self.suspects.add(block, stamp);
    }

    async fn read(
        &self,
        block: BlockId,
        stamp: Stamp,
        offset: u64,
        length: u32,
    ) -> FsResult<Chunks> {
        let _turn = self.reads.acquire().await;
        let (store, endpoint) = (Arc::clone(&self.store), self.endpoint.clone());
        let read = on_disk(move || {
            Reader::open(&store, block, stamp)?.read(&endpoint, offset, length as usize)
        })
        .await;
        read.inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidArgument) {
                self.suspects.add(block, stamp);
            }
        })
    }
}
