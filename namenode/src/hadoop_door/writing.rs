//! A writer's calls. The client builds and recovers its own pipelines, as Verbline's does.

use verbline_hadoop::messages::{
    AbandonBlock, AddBlock, Append, AppendReply, Block, BlockReply, Complete, Create, FileStatus,
    Flag, Fsync, GetAdditionalDatanode, LocatedBlock, OfPath, RenewLease, StatusReply, Token,
    UpdateBlockForPipeline, UpdatePipeline,
};
use verbline_hadoop::{Exception, Outcome, classes};
use verbline_protocol::{
    self as own, DatanodeId, ErrorKind, FsPath, FsResult, Grant, InodeId, Lease, NewFile,
};

use super::HadoopCall;
use super::changes::{as_taken, flag};
use super::retry::{with_retries, with_writer_retries};

/// Of `CreateFlagProto`.
const CREATE: u32 = 1;
const OVERWRITE: u32 = 2;
/// From 3 up, a client whose pipeline breaks demands a new datanode for it, and fails without one.
/// Verbline repairs a block once it has ended instead.
const MOST_REPLICAS_TOLD: u32 = 2;

/// `class` is what has the client itself try this call again.
fn retried_as<T>(class: &'static str, result: FsResult<T>) -> Outcome<T> {
    result.map_err(|error| match error.kind() {
        ErrorKind::RetryLater => Exception::new(class, error),
        _ => error.into(),
    })
}

fn for_its_writer(status: own::FileStatus) -> Option<FileStatus> {
    let status = FileStatus::from(status);
    let replication = Some(status.replication().min(MOST_REPLICAS_TOLD));
    Some(FileStatus { name: Vec::new(), replication, ..status })
}

impl HadoopCall<'_> {
    pub(super) async fn create(&self, asked: Create) -> Outcome<StatusReply> {
        if !asked.erasure_coding().is_empty() {
            return Err(Exception::unsupported("erasure coding"));
        }
        if !asked.storage_policy().is_empty() {
            return Err(Exception::unsupported("storage policies"));
        }
        if asked.flags & CREATE == 0 {
            self.own_status(&asked.path).await?;
        }
        let path = FsPath::new(&asked.path)?;
        let file = NewFile {
            holder: asked.client,
            mode: asked.permission.to_own(),
            replication: asked.replication.try_into().unwrap_or(u16::MAX),
            block_size: asked.block_size,
            overwrite: asked.flags & OVERWRITE != 0,
            parents: asked.parents,
        };
        let made =
            with_retries(|| self.api.create(&self.caller, self.request, &path, file.clone()));
        let opened = retried_as(classes::RECOVERY_IN_PROGRESS, as_taken(made.await))?;
        Ok(StatusReply { status: for_its_writer(self.api.describe_own(opened.file)?) })
    }

    pub(super) async fn append(&self, asked: Append) -> Outcome<AppendReply> {
        let path = FsPath::new(&asked.path)?;
        let opened =
            with_retries(|| self.api.append(&self.caller, self.request, &path, &asked.client));
        let (_, status, _) = retried_as(classes::RECOVERY_IN_PROGRESS, as_taken(opened.await))?;
        Ok(AppendReply { status: for_its_writer(status) })
    }

    async fn lease(&self, path: &str, file_id: Option<u64>, holder: String) -> FsResult<Lease> {
        let file = match file_id.filter(|&id| id != 0) {
            Some(id) => id,
            None => match self.own_status(path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(ErrorKind::LeaseLost.because(error));
                }
                status => status?.inode,
            },
        };
        Ok(Lease { file: InodeId(file), holder })
    }

    /// A client that appends names no block until it has added one. One that is empty is dropped.
    async fn last_block(
        &self,
        lease: &Lease,
        named: Option<Block>,
    ) -> FsResult<Option<own::Block>> {
        match named.map(|block| block.to_own()) {
            Some(block) if block.length > 0 => return Ok(Some(block)),
            Some(empty) => match self.abandon(lease, empty.id).await {
                // This may be the retry of a call that has closed the file.
                Err(error) if error.kind() == ErrorKind::LeaseLost => {}
                abandoned => abandoned?,
            },
            None => {}
        }
        Ok(self.api.last_finished_block(lease.file))
    }

    async fn abandon(&self, lease: &Lease, block: own::BlockId) -> FsResult<()> {
        with_writer_retries(|| self.api.abandon_block(&self.caller, lease.clone(), block)).await
    }

    fn granted(&self, grant: Grant) -> BlockReply {
        let token = self.ticket(grant.token);
        let block = self.block_message(grant.block);
        BlockReply { block: LocatedBlock::new(block, 0, &grant.pipeline, token) }
    }

    pub(super) async fn add_block(&self, asked: AddBlock) -> Outcome<BlockReply> {
        let excluded = asked.excluded.into_iter().map(|datanode| datanode.id.to_own());
        let excluded: Vec<_> = excluded.collect::<FsResult<_>>()?;
        let lease = self.lease(&asked.path, asked.file_id, asked.client).await?;
        let previous = self.last_block(&lease, asked.previous).await?;
        let add = || async {
            let grant =
                self.api.add_block(&self.caller, lease.clone(), previous, &excluded).await?;
            if grant.pipeline.is_empty() {
                self.abandon(&lease, grant.block.id).await?;
                return Err(ErrorKind::RetryLater.because("the block's datanodes have gone"));
            }
            Ok(grant)
        };
        Ok(self.granted(retried_as(classes::NOT_REPLICATED_YET, with_writer_retries(add).await)?))
    }

    pub(super) async fn abandon_block(&self, asked: AbandonBlock) -> Outcome<()> {
        let lease = self.lease(&asked.path, asked.file_id, asked.client).await?;
        Ok(self.abandon(&lease, asked.block.to_own().id).await?)
    }

    pub(super) async fn complete(&self, asked: Complete) -> Outcome<Flag> {
        let lease = self.lease(&asked.path, asked.file_id, asked.client).await?;
        let last = self.last_block(&lease, asked.last).await?;
        let closed = with_writer_retries(|| self.api.complete(&self.caller, lease.clone(), last));
        flag(closed.await, &[ErrorKind::RetryLater])
    }

    pub(super) async fn note_flush(&self, asked: Fsync) -> Outcome<()> {
        let length = asked.last_block_length().try_into().unwrap_or_default();
        let lease = self.lease(&asked.path, asked.file_id, asked.client).await?;
        Ok(self.api.note_flush(&self.caller, lease, length).await?)
    }

    pub(super) async fn renew_leases(&self, asked: RenewLease) -> Outcome<()> {
        Ok(with_retries(|| self.api.renew_leases(&self.caller, &asked.client)).await?)
    }

    pub(super) async fn recover_lease(&self, OfPath { path }: OfPath) -> Outcome<Flag> {
        let recovered = self.api.recover_lease(&self.caller, &FsPath::new(&path)?, false).await;
        flag(recovered, &[ErrorKind::RetryLater])
    }

    /// No datanode joins a pipeline, so the answer has only those that the client has still.
    pub(super) async fn survivors(&self, asked: GetAdditionalDatanode) -> Outcome<BlockReply> {
        let block = asked.block.to_own().id;
        let lease = self.api.lease_on_block(asked.client, block).await?;
        let mut pipeline = self.api.pipeline(&self.caller, lease, block).await?;
        pipeline.retain(|node| asked.survivors.iter().any(|own| own.id.to_own() == Ok(node.id)));
        Ok(BlockReply { block: LocatedBlock::new(asked.block, 0, &pipeline, Token::default()) })
    }

    pub(super) async fn issue_stamp(&self, asked: UpdateBlockForPipeline) -> Outcome<BlockReply> {
        let block = asked.block.to_own().id;
        let lease = self.api.lease_on_block(asked.client, block).await?;
        let grant =
            with_writer_retries(|| self.api.issue_stamp(&self.caller, lease.clone(), block));
        Ok(self.granted(grant.await?))
    }

    pub(super) async fn commit_pipeline(&self, asked: UpdatePipeline) -> Outcome<()> {
        let block = asked.block.to_own();
        let pipeline = asked.pipeline.into_iter().map(|datanode| datanode.to_own());
        let pipeline: Vec<DatanodeId> = pipeline.collect::<FsResult<_>>()?;
        let lease = self.api.lease_on_block(asked.client, block.id).await?;
        Ok(with_writer_retries(|| {
            self.api.commit_pipeline(&self.caller, lease.clone(), block, &pipeline)
        })
        .await?)
    }
}
