//! Calls from clients.

use std::time::{Duration, Instant};

use verbline_protocol::{
    Block, BlockId, Change, DatanodeId, ErrorKind, FileStatus, Files, FsPath, FsResult, Grant,
    InodeId, Lease, Listing, LocatedBlock, MAX_REPLICATION, NewFile, checksum,
};
use verbline_rpc::Context;

use crate::core::{Core, State};
use crate::namespace::File;

/// Entries or blocks in one reply.
const PAGE: usize = 1000;
/// The longest name of a user or a lease's holder.
const MAX_LABEL: usize = 255;
/// Keeps a file's length, and offsets in a replica's file, far from overflow.
const MAX_BLOCK_SIZE: u64 = 1 << 40;
/// How long one call to complete a file waits for datanodes to report its replicas.
const REPORT_WAIT: Duration = Duration::from_secs(5);

fn require(holds: bool, problem: std::fmt::Arguments<'_>) -> FsResult<()> {
    if holds { Ok(()) } else { Err(ErrorKind::InvalidArgument.because(problem)) }
}

fn check_label(what: &str, label: &str) -> FsResult<()> {
    let is_valid = (1..=MAX_LABEL).contains(&label.len()) && !label.contains(char::is_control);
    require(
        is_valid,
        format_args!("{what} must have 1 to {MAX_LABEL} bytes and no control characters"),
    )
}

fn check_new(user: &str, mode: u16) -> FsResult<()> {
    check_label("a user's name", user)?;
    require(
        mode <= 0o1777,
        format_args!("the mode {mode:o} has bits beyond the permissions and the sticky bit"),
    )
}

fn check_replication(state: &State, replication: u16) -> FsResult<()> {
    let fewest = state.cluster.min_replication();
    require(
        (fewest..=MAX_REPLICATION.into()).contains(&replication.into()),
        format_args!(
            "the replication is {replication}, but must be from {fewest} (dfs.namenode.replication.min) to {MAX_REPLICATION}"
        ),
    )
}

fn page_of_blocks(
    state: &State,
    file: &File,
    first: u64,
    context: &Context,
) -> FsResult<Vec<LocatedBlock>> {
    let (reader, now) = (context.peer().peer_addr.ip(), Instant::now());
    let blocks = file.blocks.iter().skip(first.try_into().unwrap_or(usize::MAX)).take(PAGE);
    let page: Vec<_> = blocks.map(|&block| state.cluster.locate(block, reader, now)).collect();
    match page.iter().find(|located| located.holders.is_empty()) {
        Some(located) if state.cluster.is_gathering(now) => Err(ErrorKind::RetryLater
            .because(format_args!("no datanode has reported {} yet", located.block.id))),
        _ => Ok(page),
    }
}

impl Core {
    fn check_file(&self, state: &State, file: &NewFile) -> FsResult<()> {
        let (block_size, smallest) = (file.block_size, self.min_block_size.max(1));
        check_label("a lease's holder", &file.holder)?;
        check_replication(state, file.replication)?;
        require(
            (smallest..=MAX_BLOCK_SIZE).contains(&block_size)
                && block_size.is_multiple_of(checksum::CHUNK as u64),
            format_args!(
                "the block size is {block_size}, but must be a multiple of 512 from {smallest} (dfs.namenode.fs-limits.min-block-size) to 1 TiB"
            ),
        )
    }

    async fn try_to_complete(&self, lease: &Lease, last: Option<Block>) -> FsResult<()> {
        let plan = |State { namespace, cluster }: &State| {
            let Some(action) = namespace.plan_complete(lease, last)? else { return Ok(None) };
            let mut blocks = last.iter().chain(&namespace.leased(lease)?.blocks);
            match blocks.find(|&&block| !cluster.has_enough_replicas(block)) {
                Some(block) => Err(ErrorKind::RetryLater
                    .because(format_args!("too few datanodes have reported {}", block.id))),
                None => Ok(Some(action)),
            }
        };
        self.write(|transaction| transaction.change(None, plan).map(drop)).await
    }
}

impl Files for Core {
    async fn status(&self, _user: String, path: FsPath) -> FsResult<FileStatus> {
        self.read(|state| state.namespace.status(&path)).await
    }

    async fn list(&self, _user: String, path: FsPath, after: String) -> FsResult<Listing> {
        self.read(|state| state.namespace.list(&path, &after, PAGE)).await
    }

    async fn make_directory(
        &self,
        change: Change,
        path: FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()> {
        check_new(&change.user, mode)?;
        let plan =
            |state: &State| state.namespace.plan_directory(&path, &change.user, mode, parents);
        self.write(|transaction| transaction.change(Some(change.request), plan).map(drop)).await
    }

    async fn rename(
        &self,
        change: Change,
        from: FsPath,
        to: FsPath,
        overwrite: bool,
    ) -> FsResult<()> {
        let plan = |state: &State| state.namespace.plan_rename(&from, &to, overwrite);
        self.write(|transaction| transaction.change(Some(change.request), plan).map(drop)).await
    }

    async fn delete(&self, change: Change, path: FsPath, recursive: bool) -> FsResult<()> {
        let plan = |state: &State| state.namespace.plan_delete(&path, recursive);
        self.write(|transaction| transaction.change(Some(change.request), plan).map(drop)).await
    }

    async fn set_replication(
        &self,
        change: Change,
        path: FsPath,
        replication: u16,
    ) -> FsResult<()> {
        let plan = |state: &State| {
            check_replication(state, replication)
                .and_then(|()| state.namespace.plan_replication(&path, replication))
        };
        self.write(|transaction| transaction.change(Some(change.request), plan).map(drop)).await
    }

    async fn create(&self, change: Change, path: FsPath, file: NewFile) -> FsResult<InodeId> {
        check_new(&change.user, file.mode)?;
        let plan = |state: &State| {
            self.check_file(state, &file)
                .and_then(|()| state.namespace.plan_file(&path, &change.user, &file))
        };
        let created =
            self.write(|transaction| transaction.change(Some(change.request), plan)).await?;
        created.ok_or_else(|| ErrorKind::Other.because("the file was not created"))
    }

    async fn add_block(
        &self,
        context: &Context,
        lease: Lease,
        previous: Option<Block>,
        excluded: Vec<DatanodeId>,
    ) -> FsResult<Grant> {
        require(
            excluded.len() <= PAGE,
            format_args!("a writer may exclude {PAGE} datanodes at most"),
        )?;
        self.write(|transaction| {
            let mut chain = Vec::new();
            transaction.change(None, |State { namespace, cluster }| {
                let (action, file) =
                    (namespace.plan_add_block(&lease, previous)?, namespace.leased(&lease)?);
                // A retry gets the same block with a new chain: its writer never saw the first.
                chain = cluster.place(
                    file.replication,
                    file.block_size,
                    context.peer().peer_addr.ip(),
                    &excluded,
                    Instant::now(),
                )?;
                Ok(action)
            })?;
            let namespace = &transaction.state.namespace;
            let block = namespace
                .leased(&lease)?
                .pending()
                .ok_or_else(|| ErrorKind::Other.because("the block was not added"))?;
            Ok(Grant { block, chain, position: namespace.history.last() })
        })
        .await
    }

    async fn abandon_block(&self, lease: Lease, block: BlockId) -> FsResult<()> {
        self.write(|transaction| {
            transaction
                .change(None, |state| state.namespace.plan_abandon_block(&lease, block))
                .map(drop)
        })
        .await
    }

    async fn complete(&self, lease: Lease, last: Option<Block>) -> FsResult<()> {
        let deadline = tokio::time::Instant::now() + REPORT_WAIT;
        loop {
            let reported = self.reported.notified();
            let result = self.try_to_complete(&lease, last).await;
            let must_wait =
                result.as_ref().is_err_and(|error| error.kind() == ErrorKind::RetryLater);
            if !must_wait
                || tokio::time::Instant::now() >= deadline
                || tokio::time::timeout_at(deadline, reported).await.is_err()
            {
                return result;
            }
        }
    }

    async fn open(
        &self,
        context: &Context,
        _user: String,
        path: FsPath,
    ) -> FsResult<(FileStatus, Vec<LocatedBlock>)> {
        self.read(|state| {
            state
                .namespace
                .open(&path)
                .and_then(|(status, file)| Ok((status, page_of_blocks(state, file, 0, context)?)))
        })
        .await
    }

    async fn locate(
        &self,
        context: &Context,
        _user: String,
        file: InodeId,
        first: u64,
    ) -> FsResult<Vec<LocatedBlock>> {
        self.read(|state| {
            state.namespace.file(file).and_then(|file| page_of_blocks(state, file, first, context))
        })
        .await
    }
}
