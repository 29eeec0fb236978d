//! Decides whether a replica may be created, resumed, recovered, cut or synced, takes its claim,
//! and hands the work to the queue of its volume.

use std::ops::Range;
use std::sync::Arc;

use verbline_disk::Access;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{
    Block, BlockId, ErrorKind, FsError, FsResult, GenerationStamp, JournalPosition, OpenWrite,
    Replica, ReplicaState, WriteKind,
};

use super::Store;
use super::catalog::Entry;
use super::errors::{disk_failure, no_replica, unreadable};
use super::name::Suffix;
use super::open_replica::{OpenReplica, Purpose, WriteResources};
use super::removal::set_aside;
use super::replica_file::file_size;
use super::space::SpacePromise;
use super::writer::{ReplicaWriter, persist_position};

fn already_has(id: BlockId) -> FsError {
    ErrorKind::AlreadyExists.because(format_args!("it already has a replica of {id}"))
}

fn stamped_within(stamps: Range<GenerationStamp>) -> impl Fn(Replica) -> bool {
    move |replica| stamps.contains(&replica.block.stamp)
}

impl Store {
    pub async fn open_for_writing(&self, write: &OpenWrite) -> FsResult<ReplicaWriter> {
        let block = Block { id: write.block, stamp: write.stamp, length: write.block_size };
        match write.kind {
            WriteKind::New => self.create(block, Suffix::Writing, write.position).await,
            // One of Hadoop's clients resumes a write that it could not open.
            WriteKind::Resume { length: 0, .. } if self.volume_of(block.id).is_none() => {
                self.create(block, Suffix::Writing, write.position).await
            }
            WriteKind::Copy => self.create(block, Suffix::Copy, write.position).await,
            WriteKind::Resume { committed, length } => {
                let required = Block { length, ..block };
                let is_expected = stamped_within(committed..block.stamp);
                let purpose = Purpose::Extend { block_size: write.block_size };
                let reopening = self.reopen(required, is_expected, purpose, write.position);
                let (writer, _required) = reopening.await?;
                Ok(writer)
            }
        }
    }

    /// `block` has the most bytes that the replica may get. Only a copy may replace a replica, and
    /// only one that is not as good.
    async fn create(
        &self,
        block: Block,
        suffix: Suffix,
        position: JournalPosition,
    ) -> FsResult<ReplicaWriter> {
        let (claim, old) = self.catalog.claim(block.id)?;
        let is_better = |old: Replica| {
            old.block.stamp > block.stamp && old.contains(block)
                || old == Replica { block, state: ReplicaState::Finalized }
        };
        if old.is_some_and(|old| suffix != Suffix::Copy || is_better(old.replica)) {
            return Err(already_has(block.id));
        }
        let promise = self.promise_space(file_size(block.length))?;
        let empty = Replica { block: Block { length: 0, ..block }, state: ReplicaState::Writing };
        let entry = Entry::new(empty, promise.volume.index, suffix);
        let resources = WriteResources { folder: promise.volume.folder()?, promise, claim };
        let queue = self.volumes[entry.volume].writes.clone();
        let identity = self.note_position(position);
        let sync_on_close = self.settings.sync_on_close;
        let create = move || {
            OpenReplica::create(resources, entry, sync_on_close)
                .map(|new| ReplicaWriter::new(new, identity))
        };
        queue.run(create).await.map_err(disk_failure)?
    }

    /// Durably gives the stamp of `block` to a replica that `is_expected` and has at least its
    /// length. Also returns the prefix of that length.
    async fn reopen(
        &self,
        block: Block,
        is_expected: impl Fn(Replica) -> bool,
        purpose: Purpose,
        position: JournalPosition,
    ) -> FsResult<(ReplicaWriter, Prefix)> {
        // A hung call may hold the claim. The caller must hear of the hang, and not be told to
        // retry.
        if let Some(index) = self.volume_of(block.id) {
            self.volumes[index].answering_folder()?;
        }
        let (claim, entry) = self.catalog.claim(block.id)?;
        let fits = |Entry { replica, .. }: &Entry| {
            is_expected(*replica)
                && replica.block.length >= block.length
                && replica.state != ReplicaState::Corrupt
        };
        let entry = entry.filter(fits).ok_or_else(|| {
            ErrorKind::Corrupt.because(format_args!(
                "it has no good replica of {} with {} bytes and the stamp that it should have",
                block.id, block.length
            ))
        })?;
        let volume = &self.volumes[entry.volume];
        let folder = volume.folder()?;
        let identity = self.note_position(position);
        persist_position(volume, &folder, identity).await?;
        let growth = match purpose {
            Purpose::Extend { block_size } => block_size.saturating_sub(entry.replica.block.length),
            Purpose::Finalize => 0,
        };
        let promise = SpacePromise::new(volume, growth);
        let resources = WriteResources { folder, promise, claim };
        let reopen = move || {
            let (replica, required) = OpenReplica::reopen(resources, entry, block, purpose)?;
            Ok((ReplicaWriter::new(replica, identity), required))
        };
        volume.writes.run(reopen).await.map_err(disk_failure)?
    }

    /// Durably finalises a replica with the stamp and length of `block`, for a lease's recovery.
    pub async fn finish_recovery(
        &self,
        block: Block,
        committed: GenerationStamp,
        position: JournalPosition,
    ) -> FsResult<()> {
        self.finalize_as(block, stamped_within(committed..block.stamp), position).await
    }

    /// Durably makes a replica exactly the `block` that it contains, unless it has changed since it
    /// was `reported`. It contains the block at every step.
    pub async fn cut(
        &self,
        reported: Replica,
        block: Block,
        position: JournalPosition,
    ) -> FsResult<()> {
        if !reported.contains(block) || self.replica(block.id, block.stamp) != Some(reported) {
            return Ok(());
        }
        self.finalize_as(block, |replica| replica == reported, position).await
    }

    async fn finalize_as(
        &self,
        block: Block,
        is_expected: impl Fn(Replica) -> bool,
        position: JournalPosition,
    ) -> FsResult<()> {
        let (writer, end) = self.reopen(block, is_expected, Purpose::Finalize, position).await?;
        writer.into_job(move |replica| replica.finalize_at(end)).await
    }

    /// Makes a finalised replica durable. One whose sync fails is marked as corrupt.
    pub async fn sync(&self, id: BlockId, stamp: GenerationStamp) -> FsResult<()> {
        let (claim, entry) = self.catalog.claim(id)?;
        let is_asked = |entry: &Entry| {
            entry.replica.block.stamp == stamp && entry.replica.state == ReplicaState::Finalized
        };
        let entry = entry.filter(is_asked).ok_or_else(|| no_replica(id, stamp))?;
        let volume = Arc::clone(&self.volumes[entry.volume]);
        let folder = volume.folder()?;
        let queue = volume.writes.clone();
        let sync = move || {
            let replica = folder.open_replica(entry.name(), Access::Update).map_err(unreadable)?;
            let synced = replica.sync().and_then(|()| folder.sync_name(id));
            synced.and_then(|()| folder.check_present()).map_err(|error| {
                if !error.is_out_of_resources() {
                    set_aside(&claim, entry, &volume, &folder);
                }
                volume.note_failure(error)
            })
        };
        queue.run(sync).await.map_err(disk_failure)?
    }
}
