//! Calls from clients, from the namenode, and from the datanode before this one in a chain.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};
use tokio_util::task::TaskTracker;
use uuid::Uuid;
use verbline_access::{Authority, BlockUse};
use verbline_protocol::{
    Addressee, Block, BlockId, BlockToken, Blocks, ChainError, Chunks, ClusterId, DatanodeAddress,
    ErrorKind, FsError, FsResult, MAX_BLOCK_SIZE, MAX_REPLICATION, OpenWrite, OpenedWrite, Packet,
    Position, Replica, RunId, Stamp, WINDOW_BYTES,
};
use verbline_rpc::{Context, Endpoint};
use verbline_transfer::Peers;

use crate::guard::{Guard, check_daemon, check_opener};
use crate::owner::ended;
use crate::scanner::Suspects;
use crate::store::Store;
use crate::turns::Turns;
use crate::write::Opening;

pub(crate) struct Service {
    run: RunId,
    store: Arc<Store>,
    guard: Guard,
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
        authority: Option<Arc<Authority>>,
        endpoint: Endpoint,
        peers: Arc<Peers>,
        suspects: Arc<Suspects>,
    ) -> Self {
        Self {
            run,
            guard: Guard { store: Arc::clone(&store), authority },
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

    async fn admit(
        &self,
        user: Option<&str>,
        open: OpenWrite,
        here: DatanodeAddress,
    ) -> FsResult<Opening> {
        let asked = BlockUse::Write(&open);
        self.guard.check_use(user, here.addressee(), open.block, open.token.as_ref(), asked)?;
        let store = Arc::clone(&self.store);
        check_granted(open.block, open.stamp, open.position)?;
        if open.chain.len() > MAX_REPLICATION.into() || open.block_size > MAX_BLOCK_SIZE {
            return Err(invalid("the chain or the block is too long"));
        }
        let turn = self.turns.take_turn(open.block, open.stamp).await?;
        if let Some(user) = user {
            turn.slot.opener.get_or_init(|| user.into());
        }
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
    async fn identify(&self, context: &Context) -> FsResult<RunId> {
        check_daemon(context.client_name()).map(|()| self.run)
    }

    async fn open_write(
        &self,
        context: &Context,
        open: OpenWrite,
    ) -> Result<OpenedWrite, ChainError> {
        let Some(here) = open.chain.first().cloned() else {
            let store = &self.store;
            let cluster = store.cluster().unwrap_or(ClusterId(Uuid::nil()));
            let node = DatanodeAddress { cluster, id: store.id, address: String::new() };
            return Err(ChainError::new(&node, invalid("the chain is empty")));
        };
        let failed_here = |cause: FsError| ChainError::new(&here, cause);
        let opening =
            self.admit(context.client_name(), open, here.clone()).await.map_err(failed_here)?;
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
        self.guard.check_addressee(to).map_err(failed_here)?;
        let slot = self.turns.find(packet.block, packet.stamp);
        if let Some(slot) = &slot {
            check_opener(context.client_name(), slot).map_err(failed_here)?;
        }
        let write = slot.and_then(|slot| slot.write.get().cloned()).ok_or_else(|| {
            failed_here(ErrorKind::WriteEnded.because(format_args!(
                "it has no open write of {} with stamp {}",
                packet.block, packet.stamp
            )))
        })?;
        write.take(packet).await
    }

    async fn abort_write(
        &self,
        context: &Context,
        to: Addressee,
        block: BlockId,
        stamp: Stamp,
    ) -> FsResult<()> {
        self.guard.check_addressee(to)?;
        if let Some(slot) = self.turns.find(block, stamp) {
            check_opener(context.client_name(), &slot)?;
            slot.stop.cancel();
        }
        Ok(())
    }

    async fn suspect(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: Stamp,
    ) -> FsResult<()> {
        self.guard.check_use(context.client_name(), to, block, token.as_ref(), BlockUse::Read)?;
        self.suspects.add(block, stamp);
        Ok(())
    }

    async fn read(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: Stamp,
        bytes: Range<u64>,
    ) -> FsResult<Chunks> {
        self.guard.check_use(context.client_name(), to, block, token.as_ref(), BlockUse::Read)?;
        let endpoint = self.endpoint.clone();
        let length = bytes.end.saturating_sub(bytes.start) as usize;
        let read = self
            .store
            .read(block, stamp, move |replica| replica.read(&endpoint, bytes.start, length));
        read.await.inspect_err(|error| self.suspects.doubt(block, stamp, error))
    }

    async fn digest(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: Block,
    ) -> FsResult<[u8; 16]> {
        self.guard.check_use(
            context.client_name(),
            to,
            block.id,
            token.as_ref(),
            BlockUse::Read,
        )?;
        let endpoint = self.endpoint.clone();
        let digest = self
            .store
            .read(block.id, block.stamp, move |replica| replica.digest(&endpoint, block.length));
        digest.await.inspect_err(|error| self.suspects.doubt(block.id, block.stamp, error))
    }

    async fn examine(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: Stamp,
    ) -> FsResult<Option<Replica>> {
        self.guard.check_use(context.client_name(), to, block, token.as_ref(), BlockUse::Read)?;
        self.store.examine(block, stamp)
    }

    async fn sync_replica(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: Stamp,
    ) -> FsResult<()> {
        self.guard.check_use(context.client_name(), to, block, token.as_ref(), BlockUse::Sync)?;
        self.store.sync(block, stamp).await
    }

    async fn stop_write(
        &self,
        context: &Context,
        to: Addressee,
        block: BlockId,
        recovery: Stamp,
    ) -> FsResult<Option<Replica>> {
        check_daemon(context.client_name())?;
        self.guard.check_addressee(to)?;
        let _turn = self.turns.take_turn(block, recovery).await?;
        self.store.check_at_rest(block)?;
        self.store.examine(block, Stamp(0))
    }

    async fn finish_replica(
        &self,
        context: &Context,
        to: Addressee,
        block: Block,
        committed: Stamp,
        position: Position,
    ) -> FsResult<()> {
        check_daemon(context.client_name())?;
        self.guard.check_addressee(to)?;
        check_granted(block.id, block.stamp, position)?;
        let _turn = self.turns.take_turn(block.id, block.stamp).await?;
        self.store.finish(block, committed, position).await
    }
}
