//! Verbline's own RPC, as a door: for clients, the namenode, and the datanode before this one in a
//! pipeline. It finds out who is calling, and hands the call to [`Replicas`].

use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use verbline_protocol::{
    Addressee, Block, BlockId, BlockToken, Blocks, FsError, FsResult, GenerationStamp,
    JournalPosition, OpenWrite, OpenedRead, Packet, PipelineError, Replica, RunId, WriteEvent,
    packets_of,
};
use verbline_rpc::{Context, Streaming};

use crate::guard::{Caller, check_daemon};
use crate::replicas::Replicas;

pub(crate) struct RpcDoor {
    pub run: RunId,
    pub replicas: Arc<Replicas>,
}

fn caller<'a>(context: &'a Context, to: Addressee, token: Option<&'a BlockToken>) -> Caller<'a> {
    Caller { user: context.client_name(), to, token }
}

impl Blocks for RpcDoor {
    async fn identify(&self, context: &Context) -> FsResult<RunId> {
        check_daemon(context.client_name()).map(|()| self.run)
    }

    async fn write(
        &self,
        context: &Context,
        write: OpenWrite,
        packets: Streaming<Packet>,
    ) -> Result<Streaming<WriteEvent>, PipelineError> {
        let packets = packets.map_err(FsError::from);
        self.replicas.write(context.client_name(), write, packets).await.map(Streaming::new)
    }

    async fn read(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
        bytes: Range<u64>,
    ) -> FsResult<OpenedRead> {
        let has_more = packets_of(bytes.clone()).nth(1).is_some();
        let caller = caller(context, to, token.as_ref());
        let mut packets = Box::pin(self.replicas.read(caller, block, stamp, bytes)?);
        let first = packets.next().await.transpose()?.unwrap_or_default();
        Ok(OpenedRead { first, rest: has_more.then(|| Streaming::new(packets)) })
    }

    async fn suspect(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()> {
        self.replicas.suspect(caller(context, to, token.as_ref()), block, stamp)
    }

    async fn digest(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: Block,
    ) -> FsResult<[u8; 16]> {
        self.replicas.digest(caller(context, to, token.as_ref()), block).await
    }

    async fn visible_replica(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<Option<Replica>> {
        self.replicas.visible_replica(caller(context, to, token.as_ref()), block, stamp)
    }

    async fn sync_replica(
        &self,
        context: &Context,
        to: Addressee,
        token: Option<BlockToken>,
        block: BlockId,
        stamp: GenerationStamp,
    ) -> FsResult<()> {
        self.replicas.sync_replica(caller(context, to, token.as_ref()), block, stamp).await
    }

    async fn stop_write(
        &self,
        context: &Context,
        to: Addressee,
        block: BlockId,
        recovery: GenerationStamp,
    ) -> FsResult<Option<Replica>> {
        self.replicas.stop_write(caller(context, to, None), block, recovery).await
    }

    async fn finish_replica(
        &self,
        context: &Context,
        to: Addressee,
        block: Block,
        committed: GenerationStamp,
        position: JournalPosition,
    ) -> FsResult<()> {
        self.replicas.finish_replica(caller(context, to, None), block, committed, position).await
    }
}
