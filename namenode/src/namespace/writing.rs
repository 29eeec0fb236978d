//! Checks requests about an open file, as `plan` does for the tree. They carry no request's id:
//! each tells from the file's last block whether it has been carried out already.

use verbline_protocol::{
    Block, BlockId, DatanodeId, ErrorKind, FsError, FsResult, GenerationStamp, InodeId, Lease,
};

use super::inodes::MAX_BLOCKS_PER_FILE;
use super::{File, FileWriter, Namespace, PendingBlock, Plan};
use crate::edit::{self, Action, store_pipeline};

/// More blocks than a namenode can add, yet few enough to keep ids exact in JSON.
const NUMBERS_PER_MILLISECOND: u64 = 1000;

fn out_of_step(lease: &Lease) -> FsError {
    ErrorKind::InvalidArgument.because(format_args!(
        "the writer of {} names another last block than the namenode has",
        lease.file
    ))
}

fn check_length(file: &File, block: Block, least: u64) -> FsResult<u64> {
    if !(least..=file.block_size).contains(&block.length) {
        return Err(ErrorKind::InvalidArgument
            .because(format_args!("{} cannot have {} bytes", block.id, block.length)));
    }
    Ok(block.length)
}

impl Namespace {
    /// The file that `lease` is writing.
    pub fn leased(&self, lease: &Lease) -> FsResult<(&File, &FileWriter)> {
        let file =
            self.check_exists(lease.file).and_then(|()| self.file(lease.file)).map_err(|_| {
                ErrorKind::LeaseLost.because("the file being written has been deleted or replaced")
            })?;
        let writer = self
            .writers()
            .get(&lease.file)
            .filter(|writer| writer.holder == lease.holder && writer.recovery.is_none());
        writer.map(|writer| (file, writer)).ok_or_else(|| {
            ErrorKind::LeaseLost.because(
                "the file is no longer open to this writer: its lease ran out, or was recovered",
            )
        })
    }

    /// The block that `lease` is writing, which must be `block`.
    pub fn leased_block(&self, lease: &Lease, block: BlockId) -> FsResult<&PendingBlock> {
        let (_, writer) = self.leased(lease)?;
        let pending = writer.pending.as_ref().filter(|pending| pending.block.id == block);
        pending.ok_or_else(|| out_of_step(lease))
    }

    /// Where this epoch's block ids and stamps start. An epoch is the clock's milliseconds at its
    /// start, so a namenode that is restored from an old copy repeats none that it has forgotten.
    fn first_number_of_epoch(&self) -> u64 {
        self.history().last().epoch.saturating_mul(NUMBERS_PER_MILLISECOND)
    }

    fn next_stamp(&self) -> u64 {
        (self.stored.last_stamp + 1).max(self.first_number_of_epoch())
    }

    /// The length with which `claimed` finishes the block being written, or 0 if there is none.
    fn finishing_length(&self, lease: &Lease, claimed: Option<Block>) -> FsResult<u64> {
        let (file, writer) = self.leased(lease)?;
        match (&writer.pending, claimed) {
            (None, claimed) if claimed == file.blocks.last().copied() => Ok(0),
            (Some(PendingBlock { block, .. }), Some(claimed))
                if (block.id, block.stamp) == (claimed.id, claimed.stamp) =>
            {
                check_length(file, claimed, block.length.max(1))
            }
            _ => Err(out_of_step(lease)),
        }
    }

    /// `choose_pipeline` is asked for a pipeline only if a block is to be added.
    pub fn plan_add_block(
        &self,
        lease: &Lease,
        previous: Option<Block>,
        choose_pipeline: impl FnOnce(&File) -> FsResult<Vec<DatanodeId>>,
    ) -> Plan {
        let (file, writer) = self.leased(lease)?;
        if writer.pending.is_some() && previous == file.blocks.last().copied() {
            return Ok(None);
        }
        if file.blocks.len() + 1 >= MAX_BLOCKS_PER_FILE {
            return Err(ErrorKind::NoSpace.because(format_args!(
                "a file can have {MAX_BLOCKS_PER_FILE} blocks at most; raise dfs.blocksize"
            )));
        }
        Ok(Some(Action::AddBlock(edit::AddBlock {
            file: lease.file.0,
            previous_length: self.finishing_length(lease, previous)?,
            block: (self.stored.last_block + 1).max(self.first_number_of_epoch()),
            stamp: self.next_stamp(),
            pipeline: store_pipeline(&choose_pipeline(file)?),
        })))
    }

    /// The first of the two edits that end the `last` block without beginning another: it adds a
    /// placeholder, a block with no pipeline, which [`Self::plan_drop_placeholder`] drops.
    pub fn plan_end_block(&self, lease: &Lease, last: Block) -> Plan {
        let (file, _) = self.leased(lease)?;
        if file.blocks.last() == Some(&last) {
            return Ok(None);
        }
        self.plan_add_block(lease, Some(last), |_| Ok(Vec::new()))
    }

    pub fn plan_drop_placeholder(&self, lease: &Lease) -> Plan {
        let (_, writer) = self.leased(lease)?;
        match &writer.pending {
            Some(pending) if pending.pipeline.is_empty() => {
                self.plan_abandon_block(lease, pending.block.id)
            }
            _ => Ok(None),
        }
    }

    /// `holders` gives the pipeline, or `None` if the block is best left as it is.
    ///
    /// Only the epoch that added a block lets it grow. Two copies of a name folder could otherwise
    /// each append to it, and a replica with a later stamp would not be known to contain it.
    pub fn plan_reopen_block(
        &self,
        lease: &Lease,
        last: Block,
        holders: impl FnOnce(&File) -> Option<Vec<DatanodeId>>,
    ) -> Plan {
        let (file, writer) = self.leased(lease)?;
        match &writer.pending {
            Some(pending) if pending.block.id == last.id => Ok(None),
            None if file.blocks.last() == Some(&last) => {
                let may_grow =
                    last.length < file.block_size && last.id.0 >= self.first_number_of_epoch();
                let pipeline = holders(file).filter(|_| may_grow);
                Ok(pipeline.map(|pipeline| {
                    Action::ReopenBlock(edit::ReopenBlock {
                        file: lease.file.0,
                        pipeline: store_pipeline(&pipeline),
                    })
                }))
            }
            _ => Err(out_of_step(lease)),
        }
    }

    pub fn plan_abandon_block(&self, lease: &Lease, block: BlockId) -> Plan {
        let (_, writer) = self.leased(lease)?;
        match writer.pending.as_ref().filter(|pending| pending.block.id == block) {
            Some(pending) if pending.block.length > 0 => Err(ErrorKind::InvalidArgument
                .because(format_args!("{block} holds data, and cannot be abandoned"))),
            pending => {
                Ok(pending.map(|_| Action::AbandonBlock(edit::AbandonBlock { file: lease.file.0 })))
            }
        }
    }

    /// The stamp that [`Self::plan_issue_stamp`] or [`Self::plan_recovery`] issued last.
    pub fn last_stamp(&self) -> GenerationStamp {
        GenerationStamp(self.stored.last_stamp)
    }

    pub fn plan_issue_stamp(&self, lease: &Lease, block: BlockId) -> Plan {
        self.leased_block(lease, block)?;
        Ok(Some(Action::IssueStamp(edit::IssueStamp {
            file: lease.file.0,
            stamp: self.next_stamp(),
            recovers: false,
        })))
    }

    pub fn plan_commit_pipeline(
        &self,
        lease: &Lease,
        block: Block,
        pipeline: &[DatanodeId],
    ) -> Plan {
        let pending = self.leased_block(lease, block.id)?;
        if block.stamp == pending.block.stamp && pipeline == pending.pipeline {
            return Ok(None);
        }
        if block.stamp <= pending.block.stamp || block.stamp > self.last_stamp() {
            return Err(out_of_step(lease));
        }
        // Only the members of the pipeline have every byte that was acknowledged.
        let is_member = |(index, datanode)| {
            pending.pipeline.contains(datanode) && !pipeline[..index].contains(datanode)
        };
        if pipeline.is_empty() || !pipeline.iter().enumerate().all(is_member) {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "the new pipeline of {} is not a part of its old one",
                block.id
            )));
        }
        Ok(Some(Action::CommitPipeline(edit::CommitPipeline {
            file: lease.file.0,
            stamp: block.stamp.0,
            pipeline: store_pipeline(pipeline),
        })))
    }

    pub fn plan_commit_length(&self, lease: &Lease, block: Block) -> Plan {
        let known = self.leased_block(lease, block.id)?.block.length;
        let length = check_length(self.file(lease.file)?, block, 0)?;
        Ok((length > known)
            .then_some(Action::CommitLength(edit::CommitLength { file: lease.file.0, length })))
    }

    pub fn plan_complete(&self, lease: &Lease, last: Option<Block>) -> Plan {
        let is_held =
            self.writers().get(&lease.file).is_some_and(|writer| writer.holder == lease.holder);
        // The file may have been opened again since the reply was lost, and have grown. A writer
        // asks only once its whole pipeline has every byte, so a recovery has kept them all too.
        let is_kept = |file: &File, last: Block| {
            let mut newest_first = file
                .blocks
                .iter()
                .chain(self.pending(lease.file).map(|pending| &pending.block))
                .rev();
            newest_first.any(|block| block.id == last.id && block.length >= last.length)
        };
        let was_completed = |file: &File| last.is_none_or(|last| is_kept(file, last));
        if !is_held
            && self.check_exists(lease.file).is_ok()
            && self.file(lease.file).is_ok_and(was_completed)
        {
            return Ok(None);
        }
        let last_length = self.finishing_length(lease, last)?;
        let last_stamp = last.map_or(0, |last| last.stamp.0);
        Ok(Some(Action::Complete(edit::Complete { file: lease.file.0, last_length, last_stamp })))
    }

    /// Takes the file from the holder of `lease`. One that has no block being written is closed at
    /// once.
    pub fn plan_recovery(&self, lease: &Lease) -> Option<Action> {
        let file = lease.file.0;
        let writer =
            self.writers().get(&lease.file).filter(|writer| writer.holder == lease.holder)?;
        Some(match writer.pending {
            Some(_) => Action::IssueStamp(edit::IssueStamp {
                file,
                stamp: self.next_stamp(),
                recovers: true,
            }),
            None => Action::Complete(edit::Complete { file, last_length: 0, last_stamp: 0 }),
        })
    }

    /// Ends a recovery, unless a newer one has begun.
    pub fn plan_recovered(
        &self,
        file: InodeId,
        recovery: GenerationStamp,
        last: Block,
    ) -> Option<Action> {
        let is_newest = self.writers().get(&file)?.recovery == Some(recovery);
        is_newest.then_some(Action::Complete(edit::Complete {
            file: file.0,
            last_length: last.length,
            last_stamp: last.stamp.0,
        }))
    }
}
