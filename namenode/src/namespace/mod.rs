//! The namespace: a deterministic state machine. `plan` and `writing` check a request and turn it
//! into an edit without changing anything. `apply` carries edits out, and nothing else changes what
//! a caller can see.

mod access;
mod apply;
mod children;
mod debris;
mod delete_check;
mod deletion;
mod history;
mod image;
mod inodes;
mod items;
mod plan;
mod query;
mod replies;
mod revocations;
#[cfg(test)]
pub(crate) mod tests;
mod tree_walk;
mod writing;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use verbline_protocol::{
    Block, BlockId, DatanodeId, ErrorKind, FsError, FsPath, FsResult, GenerationStamp, InodeId,
    Revocation,
};

pub(crate) use self::access::{Rights, Subject};
use self::children::Children;
use self::debris::Debris;
pub(crate) use self::delete_check::{DeleteCheck, RecentChanges};
pub(crate) use self::history::EpochHistory;
pub(crate) use self::image::Restorer;
pub(crate) use self::inodes::File;
use self::inodes::{Inode, Inodes, Principal};
pub(crate) use self::plan::Plan;
use self::replies::Replies;
use crate::host_lists::HostLists;
use crate::id_table::IdTable;

const ROOT: InodeId = InodeId(1);
/// The inodes or blocks that long work deals with under one hold of the lock.
const SLICE: usize = if cfg!(test) { 8 } else { 4096 };

/// What an image holds. A clone shares nearly all of its memory, so taking one is quick.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Snapshot {
    inodes: Inodes,
    /// Users' and groups' names, by [`Principal`].
    principals: Vec<Arc<str>>,
    writers: BTreeMap<InodeId, FileWriter>,
    last_inode: u64,
    last_block: u64,
    last_stamp: u64,
    replies: Replies,
    revocations: Vec<Revocation>,
    /// Whether an operator has turned safe mode on.
    is_in_safe_mode: bool,
    /// `None` until the lists are first set.
    hosts: Option<Arc<HostLists>>,
    history: EpochHistory,
}

/// A snapshot's state, and the indexes that follow from it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Namespace {
    stored: Snapshot,
    directories: FxHashMap<InodeId, Children>,
    blocks: IdTable<BlockId, BlockSlot>,
    principals: HashMap<Arc<str>, Principal>,
    debris: Debris,
}

/// Where a block is in the namespace.
#[derive(Debug, Clone, Copy, PartialEq)]
struct BlockSlot {
    file: InodeId,
    /// Among the file's finished blocks. That of a block being written is one past their end.
    index: usize,
}

/// The writer of an open file: who holds its lease, and the block that they are writing.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FileWriter {
    pub holder: String,
    pub pending: Option<PendingBlock>,
    /// The stamp of the newest recovery. Once there is one, the holder has lost the file.
    pub recovery: Option<GenerationStamp>,
}

/// The block being written.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PendingBlock {
    /// With the committed stamp, and the length that is known to be durable.
    pub block: Block,
    pub pipeline: Vec<DatanodeId>,
}

/// An edit or an image that does not fit the state: damage, or a bug.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Inconsistent(&'static str);

fn not_found(path: impl std::fmt::Display) -> FsError {
    ErrorKind::NotFound.because(format_args!("{path} does not exist"))
}

fn is_directory(path: &FsPath) -> FsError {
    ErrorKind::IsDirectory.because(format_args!("{path} is a directory"))
}

/// The part of a holder that others may see.
pub(crate) fn public_name(holder: &str) -> &str {
    holder.split('#').next().unwrap_or_default().trim_end()
}

impl Snapshot {
    pub fn history(&self) -> &EpochHistory {
        &self.history
    }
}

impl Namespace {
    /// `None` while it has debris, which an image cannot hold.
    pub fn snapshot(&self) -> Option<Snapshot> {
        (!self.has_debris()).then(|| self.stored.clone())
    }

    pub fn history(&self) -> &EpochHistory {
        &self.stored.history
    }

    pub fn replies(&self) -> &Replies {
        &self.stored.replies
    }

    pub fn writers(&self) -> &BTreeMap<InodeId, FileWriter> {
        &self.stored.writers
    }

    pub fn inode_count(&self) -> usize {
        self.stored.inodes.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn inode(&self, id: InodeId) -> FsResult<&Inode> {
        self.stored.inodes.get(id).ok_or_else(|| not_found(format_args!("the file with {id}")))
    }

    pub fn file(&self, id: InodeId) -> FsResult<&File> {
        self.inode(id)?
            .file
            .as_ref()
            .ok_or_else(|| ErrorKind::IsDirectory.because(format_args!("{id} is a directory")))
    }

    pub fn pending(&self, file: InodeId) -> Option<&PendingBlock> {
        self.writers().get(&file)?.pending.as_ref()
    }

    fn name_of(&self, principal: Principal) -> &str {
        self.stored.principals.get(principal.0 as usize).map_or("", |name| name)
    }

    fn intern(&mut self, name: &str) -> Principal {
        if let Some(&known) = self.principals.get(name) {
            return known;
        }
        let name = Arc::from(name);
        let principal = Principal(self.stored.principals.len() as u32);
        self.stored.principals.push(Arc::clone(&name));
        self.principals.insert(name, principal);
        principal
    }

    pub fn has_block(&self, id: BlockId) -> bool {
        self.blocks.get(id).is_some()
    }

    pub fn file_with_block(&self, id: BlockId) -> Option<InodeId> {
        self.blocks.get(id).map(|slot| slot.file)
    }

    /// The block and its file, if its length is fixed.
    pub fn finished_block(&self, id: BlockId) -> Option<(Block, &File)> {
        let &BlockSlot { file, index } = self.blocks.get(id)?;
        let file = self.file(file).ok()?;
        Some((*file.blocks.get(index)?, file))
    }

    /// Whether the block is being written.
    pub fn is_pending(&self, id: BlockId) -> bool {
        self.has_block(id) && self.finished_block(id).is_none()
    }

    /// The blocks that are being written, with their files.
    pub fn pending_blocks(&self) -> impl Iterator<Item = (&File, &PendingBlock)> {
        let writers = self.writers().iter();
        writers.filter_map(|(&id, writer)| Some((self.file(id).ok()?, writer.pending.as_ref()?)))
    }

    /// Every block that is added from now on has a higher id.
    pub fn last_block(&self) -> BlockId {
        BlockId(self.stored.last_block)
    }

    /// In order.
    pub fn block_ids(&self) -> impl Iterator<Item = BlockId> {
        self.blocks.iter().map(|(id, _)| id)
    }

    pub fn hosts(&self) -> &HostLists {
        static NONE: HostLists = HostLists { allowed: Vec::new(), excluded: Vec::new() };
        self.stored.hosts.as_deref().unwrap_or(&NONE)
    }

    pub fn has_had_hosts(&self) -> bool {
        self.stored.hosts.is_some()
    }

    /// Empty unless the block is being written.
    pub fn pipeline_of(&self, id: BlockId) -> &[DatanodeId] {
        let pending = self.blocks.get(id).and_then(|slot| self.pending(slot.file));
        pending.filter(|pending| pending.block.id == id).map_or(&[], |pending| &pending.pipeline)
    }

    pub fn is_in_safe_mode(&self) -> bool {
        self.stored.is_in_safe_mode
    }

    /// Whether this namespace has ever handed out such an id and stamp.
    pub fn has_issued(&self, id: BlockId, stamp: GenerationStamp) -> bool {
        id.0 <= self.stored.last_block && stamp.0 <= self.stored.last_stamp
    }
}
