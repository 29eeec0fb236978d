//! The datanode's operations, whichever door a call has come by.
//!
//! Each does what the method of its name in [`Blocks`](verbline_protocol::Blocks) says.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio_util::task::TaskTracker;
use uuid::Uuid;
use verbline_access::BlockUse;
use verbline_protocol::checksum::WholeCrc;
use verbline_protocol::{
    Block, BlockId, Chunks, ClusterId, DatanodeAddress, ErrorKind, FsError, FsResult,
    GenerationStamp, JournalPosition, MAX_BLOCK_SIZE, MAX_REPLICATION, OpenWrite, Packet,
    PipelineError, Replica, WriteEvent, packets_of,
};
use verbline_rpc::Endpoint;
use verbline_transfer::Peers;

use crate::fence::Fences;
use crate::guard::{Caller, Guard};
use crate::scanner::Suspects;
use crate::store::{ReplicaView, Store};
use crate::write::{Load, Write};

pub(crate) struct Replicas {
    pub store: Arc<Store>,
    pub guard: Guard,
    /// For buffers that it can send from.
    pub endpoint: Endpoint,
    pub peers: Arc<Peers>,
    pub suspects: Arc<Suspects>,
    pub load: Arc<Load>,
    pub fences: Arc<Fences>,
    /// The task of each open write.
    pub writes: TaskTracker,
}

fn invalid(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::InvalidArgument.because(problem)
}

fn check_granted(id: BlockId, stamp: GenerationStamp, position: JournalPosition) -> FsResult<()> {
    let is_possible = position.is_possible() && Block { id, stamp, length: 0 }.is_possible();
    if is_possible {
        Ok(())
    } else {
        Err(invalid(format_args!("no namenode can have granted {id} at {position}")))
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        self.fences.stopping.cancel();
    }
}

impl Replicas {
    /// Ends every write, and any that comes later.
    pub async fn end_writes(&self) {
        self.fences.stopping.cancel();
        self.writes.close();
        self.writes.wait().await;
    }

    /// `user` is as in [`Caller`]; the rest of that is part of `open`.
    pub async fn write<P>(
        &self,
        user: Option<&str>,
        open: OpenWrite,
        packets: P,
    ) -> Result<impl Stream<Item = WriteEvent> + use<P>, PipelineError>
    where
        P: Stream<Item = FsResult<Packet>> + Send + 'static,
    {
        let Some(here) = open.pipeline.first().cloned() else {
            let cluster = self.store.cluster().unwrap_or(ClusterId(Uuid::nil()));
            let node = DatanodeAddress { cluster, id: self.store.id, address: String::new() };
            return Err(PipelineError::new(&node, invalid("the pipeline is empty")));
        };
        let admitted = self.admit(user, open, here.clone()).await;
        let write = admitted.map_err(|cause| PipelineError::new(&here, cause))?;
        Ok(write.start(Arc::clone(&self.peers), &self.writes, packets))
    }

    /// Checks the writer's rights and the request, takes the block's fence, and counts the write.
    async fn admit(
        &self,
        user: Option<&str>,
        open: OpenWrite,
        here: DatanodeAddress,
    ) -> FsResult<Write> {
        let caller = Caller { user, to: here.addressee(), token: open.token.as_ref() };
        self.guard.check_use(caller, open.block, BlockUse::Write(&open))?;
        check_granted(open.block, open.stamp, open.position)?;
        if open.pipeline.len() > MAX_REPLICATION.into() || open.block_size > MAX_BLOCK_SIZE {
            return Err(invalid("the pipeline or the block is too long"));
        }
        // First, so that a write which resumes can have the admission of the one that it stops.
        let fence = self.fences.take(open.block, open.stamp).await?;
        Ok(Write {
            _admission: self.load.admit_write()?,
            store: Arc::clone(&self.store),
            load: Arc::clone(&self.load),
            here,
            open,
            fence,
        })
    }

    /// Each packet is read when it is asked for, so a reader that stalls holds no file open.
    pub fn read(
        self: &Arc<Self>,
        caller: Caller<'_>,
        block: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<impl Stream<Item = FsResult<Chunks>> + use<>> {
        self.guard.check_use(caller, block, BlockUse::Read)?;
        let replicas = Arc::clone(self);
        let read_packet = move |bytes| Arc::clone(&replicas).read_packet(block, stamp, bytes);
        Ok(stream::iter(packets_of(bytes)).then(read_packet))
    }

    /// As [`Self::read`], for one packet that may start at any chunk.
    pub fn read_piece(
        self: &Arc<Self>,
        caller: Caller<'_>,
        block: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<impl Future<Output = FsResult<Chunks>> + use<>> {
        self.guard.check_use(caller, block, BlockUse::Read)?;
        Ok(Arc::clone(self).read_packet(block, stamp, bytes))
    }

    async fn read_packet(
        self: Arc<Self>,
        block: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<Chunks> {
        let read = self.store.read_chunks(&self.endpoint, block, stamp, bytes);
        read.await.inspect_err(|error| self.suspects.add_if_implicated(block, stamp, error))
    }

    pub fn suspect(
        &self,
        caller: Caller<'_>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()> {
        self.guard.check_use(caller, block, BlockUse::Read)?;
        self.suspects.add(block, stamp);
        Ok(())
    }

    pub async fn digest(&self, caller: Caller<'_>, block: Block) -> FsResult<[u8; 16]> {
        self.summarize(caller, block, ReplicaView::digest).await
    }

    /// What Hadoop calls the block's composite CRC.
    pub async fn whole_crc(&self, caller: Caller<'_>, block: Block) -> FsResult<WholeCrc> {
        self.summarize(caller, block, ReplicaView::whole_crc).await
    }

    async fn summarize<T: Send + 'static>(
        &self,
        caller: Caller<'_>,
        block: Block,
        summary_of: fn(&ReplicaView, &Endpoint, u64) -> FsResult<T>,
    ) -> FsResult<T> {
        self.guard.check_use(caller, block.id, BlockUse::Read)?;
        let endpoint = self.endpoint.clone();
        let summarize = move |replica: &ReplicaView| summary_of(replica, &endpoint, block.length);
        let summary = self.store.read(block.id, block.stamp, summarize).await;
        summary.inspect_err(|error| self.suspects.add_if_implicated(block.id, block.stamp, error))
    }

    pub fn visible_replica(
        &self,
        caller: Caller<'_>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<Option<Replica>> {
        self.guard.check_use(caller, block, BlockUse::Read)?;
        self.store.visible_replica(block, stamp)
    }

    pub async fn sync_replica(
        &self,
        caller: Caller<'_>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()> {
        self.guard.check_use(caller, block, BlockUse::Sync)?;
        self.store.sync(block, stamp).await
    }

    pub async fn stop_write(
        &self,
        caller: Caller<'_>,
        block: BlockId,
        recovery: GenerationStamp,
    ) -> FsResult<Option<Replica>> {
        self.guard.check_recovery(caller)?;
        let _fence = self.fences.take(block, recovery).await?;
        self.store.check_unclaimed(block)?;
        self.store.visible_replica(block, GenerationStamp(0))
    }

    pub async fn finish_replica(
        &self,
        caller: Caller<'_>,
        block: Block,
        committed: GenerationStamp,
        position: JournalPosition,
    ) -> FsResult<()> {
        self.guard.check_recovery(caller)?;
        check_granted(block.id, block.stamp, position)?;
        let _fence = self.fences.take(block.id, block.stamp).await?;
        self.store.finish_recovery(block, committed, position).await
    }
}
