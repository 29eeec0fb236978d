//! Calls from clients, from the namenode, and from the datanode before this one in a chain.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};
use tokio_util::task::TaskTracker;
use uuid::Uuid;
use verbline_protocol::{
    Addressee, Block, BlockId, Blocks, ChainError, Chunks, ClusterId, DatanodeAddress, ErrorKind,
    FsError, FsResult, MAX_BLOCK_SIZE, MAX_REPLICATION, OpenWrite, OpenedWrite, Packet, Peers,
    Position, Replica, RunId, Stamp, WINDOW_BYTES,
};
use verbline_rpc::{Context, Endpoint};

use crate::owner::ended;
use crate::scanner::Suspects;
use crate::store::Store;
use crate::turns::Turns;
use crate::write::Opening;

pub(crate) struct Service {
    run: RunId,
    store: Arc<Store>,
    endpoint: Endpoint,
    peers: Arc<Peers>,
    suspects: Arc<Suspects>,
    /// One for each window that the server's buffered bytes can hold.
    windows: Arc<Semaphore>,
    writes: TaskTracker,
    turns: Arc<Turns>,
}

fn invalid(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::InvalidArgument.because(problem)
}

fn check_granted(id: BlockId, stamp: Stamp, position: Position) -> FsResult<()> {
    let is_possible = position.is_possible() && Block { id, stamp, length: 0 }.is_possible();
    if is_possible {
        Ok(())
    } else {
        Err(invalid(format_args!("no namenode can have granted {id} at {position}")))
    }
}

impl Service {
    pub fn new(
        run: RunId,
        store: Arc<Store>,
        endpoint: Endpoint,
        peers: Arc<Peers>,
        suspects: Arc<Suspects>,
    ) -> Self {
        Self {
            run,
            store,
            peers,
            suspects,
            windows: Arc::new(Semaphore::new(endpoint.limits().buffered_bytes / WINDOW_BYTES)),
            endpoint,
            writes: TaskTracker::new(),
            turns: Arc::default(),
        }
    }

    pub async fn end_writes(&self) {
        self.turns.stopping.cancel();
        self.writes.close();
        self.writes.wait().await;
    }

    fn check_addressee(&self, to: Addressee) -> FsResult<()> {
        let store = &self.store;
        match store.cluster() {
            Some(cluster) if to == (Addressee { cluster, datanode: store.id }) => Ok(()),
            Some(cluster) => Err(ErrorKind::WrongDatanode.because(format_args!(
                "it is datanode {} of cluster {cluster}, not {} of cluster {}",
                store.id, to.datanode, to.cluster
            ))),
            None => Err(ErrorKind::WrongDatanode.because("it has not joined a cluster yet")),
        }
    }

    async fn admit(&self, open: OpenWrite, here: DatanodeAddress) -> FsResult<Opening> {
        self.check_addressee(here.addressee())?;
        let store = Arc::clone(&self.store);
        check_granted(open.block, open.stamp, open.position)?;
        if open.chain.len() > MAX_REPLICATION.into() || open.block_size > MAX_BLOCK_SIZE {
            return Err(invalid("the chain or the block is too long"));
        }
        let turn = self.turns.take_turn(open.block, open.stamp).await?;
        let busy = |_| {
            ErrorKind::RetryLater
                .because("it is writing as many blocks as ipc.limits.buffered-bytes has room for")
        };
        let reservation = Arc::clone(&self.windows).try_acquire_owned().map_err(busy)?;
        Ok(Opening { store, peers: Arc::clone(&self.peers), here, open, turn, reservation })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.turns.stopping.cancel();
    }
}

impl Blocks for Service {
    async fn identify(&self) -> RunId {
        self.run
    }

    async fn open_write(&self, open: OpenWrite) -> Result<OpenedWrite, ChainError> {
        let Some(here) = open.chain.first().cloned() else {
            let store = &self.store;
            let cluster = store.cluster().unwrap_or(ClusterId(Uuid::nil()));
            let node = DatanodeAddress { cluster, id: store.id, address: String::new() };
            return Err(ChainError::new(&node, invalid("the chain is empty")));
        };
        let failed_here = |cause: FsError| ChainError::new(&here, cause);
        let opening = self.admit(open, here.clone()).await.map_err(failed_here)?;
        let (reply, opened) = oneshot::channel();
        self.writes.spawn(opening.run(reply));
        opened.await.map_err(|_| failed_here(ended("the datanode is stopping")))?
    }

    async fn write_packet(
        &self,
        context: &Context,
        to: Addressee,
        packet: Packet,
    ) -> Result<(), ChainError> {
        let failed_here = |cause: FsError| {
            let address = context.peer().local_addr.to_string();
            ChainError::new(
                &DatanodeAddress { cluster: to.cluster, id: to.datanode, address },
                cause,
            )
        };
        self.check_addressee(to).map_err(failed_here)?;
        let slot = self.turns.find(packet.block, packet.stamp);
        let write = slot.and_then(|slot| slot.write.get().cloned()).ok_or_else(|| {
            failed_here(ErrorKind::WriteEnded.because(format_args!(
                "it has no open write of {} with stamp {}",
                packet.block, packet.stamp
            )))
        })?;
        write.take(packet).await
    }

    async fn abort_write(&self, to: Addressee, block: BlockId, stamp: Stamp) -> FsResult<()> {
        self.check_addressee(to)?;
        if let Some(slot) = self.turns.find(block, stamp) {
            slot.stop.cancel();
        }
        Ok(())
    }

    async fn suspect(&self, to: Addressee, block: BlockId, stamp: Stamp) -> FsResult<()> {
        self.check_addressee(to)?;
        self.suspects.add(block, stamp);
        Ok(())
    }

    async fn read(
        &self,
        to: Addressee,
        block: BlockId,
        stamp: Stamp,
        offset: u64,
        length: u32,
    ) -> FsResult<Chunks> {
        self.check_addressee(to)?;
        let endpoint = self.endpoint.clone();
        let read = self
            .store
            .read(block, stamp, move |replica| replica.read(&endpoint, offset, length as usize));
        read.await.inspect_err(|error| self.suspects.doubt(block, stamp, error))
    }

    async fn digest(&self, to: Addressee, block: Block) -> FsResult<[u8; 16]> {
        self.check_addressee(to)?;
        let endpoint = self.endpoint.clone();
        let digest = self
            .store
            .read(block.id, block.stamp, move |replica| replica.digest(&endpoint, block.length));
        digest.await.inspect_err(|error| self.suspects.doubt(block.id, block.stamp, error))
    }

    async fn examine(
        &self,
        to: Addressee,
        block: BlockId,
        stamp: Stamp,
    ) -> FsResult<Option<Replica>> {
        self.check_addressee(to)?;
        self.store.examine(block, stamp)
    }

    async fn sync_replica(&self, to: Addressee, block: BlockId, stamp: Stamp) -> FsResult<()> {
        self.check_addressee(to)?;
        self.store.sync(block, stamp).await
    }

    async fn stop_write(
        &self,
        to: Addressee,
        block: BlockId,
        recovery: Stamp,
    ) -> FsResult<Option<Replica>> {
        self.check_addressee(to)?;
        let _turn = self.turns.take_turn(block, recovery).await?;
        self.store.check_at_rest(block)?;
        self.store.examine(block, Stamp(0))
    }

    async fn finish_replica(
        &self,
        to: Addressee,
        block: Block,
        committed: Stamp,
        position: Position,
    ) -> FsResult<()> {
        self.check_addressee(to)?;
        check_granted(block.id, block.stamp, position)?;
        let _turn = self.turns.take_turn(block.id, block.stamp).await?;
        self.store.finish(block, committed, position).await
    }
}
