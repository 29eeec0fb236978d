//! Applies edits. This reads no clock, no setting and no report of a datanode.

use std::sync::Arc;

use verbline_protocol::{Block, BlockId, GenerationStamp, InodeId, JournalPosition};

use super::{
    BlockSlot, Children, File, FileWriter, Inconsistent, Inode, Namespace, PendingBlock, ROOT,
};
use crate::edit::{self, Action, Edit, load_pipeline};
use crate::log_entry::{Edits, PlacedEdit};

const ROOT_MODE: u16 = 0o755;

type ApplyResult<T = InodeId> = Result<T, Inconsistent>;

/// What an edit means for the datanodes.
#[derive(Default)]
pub(crate) struct Effects {
    /// Blocks that no file has any more.
    pub freed: Vec<BlockId>,
    /// Blocks whose length or wanted number of replicas has been set, or that have been reopened.
    pub changed: Vec<BlockId>,
}

/// A namespace in the middle of one edit.
struct Applying<'a> {
    namespace: &'a mut Namespace,
    time_ms: u64,
    effects: Effects,
}

impl Namespace {
    /// As [`Self::apply`], for an edit that must follow the last. The error says why it does not.
    pub fn apply_next(&mut self, edit: &PlacedEdit) -> Result<(InodeId, Effects), String> {
        let position = edit.position();
        let last = self.history().last();
        if position.index != last.index + 1 || position.epoch < last.epoch {
            return Err(format!("{position} cannot follow {last}"));
        }
        self.apply(position, &edit.edit)
            .map_err(|error| format!("{position} cannot be applied: {error}"))
    }

    /// For a namespace that nobody uses yet.
    pub fn replay(&mut self, edits: &Edits) -> Result<(), String> {
        for edit in edits.decode().map_err(|error| error.to_string())? {
            self.apply_next(&edit)?;
            while self.has_debris() {
                self.clear_debris();
            }
        }
        Ok(())
    }

    /// Returns the inode that the edit concerned, with its effects.
    pub fn apply(
        &mut self,
        position: JournalPosition,
        edit: &Edit,
    ) -> ApplyResult<(InodeId, Effects)> {
        let action = edit.action.as_ref().ok_or(Inconsistent("an edit is of an unknown kind"))?;
        let mut applying =
            Applying { namespace: self, time_ms: edit.time_ms, effects: Effects::default() };
        let inode = applying.act(action)?;
        let effects = applying.effects;
        self.stored.replies.expire(edit.time_ms);
        if let Some(request) = edit.request {
            self.stored.replies.remember(edit.time_ms, request.into(), inode);
        }
        self.stored.history.record(position);
        Ok((inode, effects))
    }
}

impl Applying<'_> {
    fn act(&mut self, action: &Action) -> ApplyResult {
        match action {
            Action::MakeRoot(root) => self.make_root(root),
            Action::BeginEpoch(_) | Action::PassTime(_) => Ok(ROOT),
            Action::Revoke(tokens) => {
                self.namespace.revoke(tokens.clone().into(), self.time_ms);
                Ok(ROOT)
            }
            Action::SetSafeMode(set) => {
                self.namespace.stored.is_in_safe_mode = set.is_on;
                Ok(ROOT)
            }
            Action::SetHosts(lists) => {
                self.namespace.stored.hosts = Some(Arc::new(lists.clone()));
                Ok(ROOT)
            }
            Action::Concat(concat) => self.concat(concat),
            Action::Create(create) => self.create(create),
            Action::Rename(rename) => self.rename(rename),
            Action::Delete(delete) => self.delete(delete),
            Action::SetAttributes(change) => self.set_attributes(change),
            Action::OpenForAppend(append) => self.open(InodeId(append.file), &append.holder),
            Action::AddBlock(add) => self.add_block(add),
            Action::ReopenBlock(reopen) => self.reopen_block(reopen),
            Action::AbandonBlock(abandon) => self.finish_block(InodeId(abandon.file), 0, None),
            Action::IssueStamp(issue) => {
                self.namespace.stored.last_stamp = issue.stamp;
                self.writer(InodeId(issue.file))?.recovery =
                    issue.recovers.then_some(GenerationStamp(issue.stamp));
                Ok(InodeId(issue.file))
            }
            Action::CommitPipeline(commit) => {
                let pending = self.pending(InodeId(commit.file))?;
                pending.block.stamp = GenerationStamp(commit.stamp);
                pending.pipeline = load_pipeline(&commit.pipeline);
                Ok(InodeId(commit.file))
            }
            Action::CommitLength(commit) => {
                self.pending(InodeId(commit.file))?.block.length = commit.length;
                Ok(InodeId(commit.file))
            }
            Action::Complete(complete) => self.complete(complete),
            Action::Disown(lost) => {
                let stored = &mut self.namespace.stored;
                stored.history.disown(JournalPosition { epoch: lost.epoch, index: lost.index });
                stored.last_block = stored.last_block.max(lost.block);
                stored.last_stamp = stored.last_stamp.max(lost.stamp);
                Ok(ROOT)
            }
        }
    }

    fn inode(&mut self, id: InodeId) -> ApplyResult<&mut Inode> {
        self.namespace.stored.inodes.get_mut(id).ok_or(Inconsistent("an inode does not exist"))
    }

    fn file(&mut self, id: InodeId) -> ApplyResult<&mut File> {
        self.inode(id)?.file.as_mut().ok_or(Inconsistent("a directory is taken for a file"))
    }

    fn writer(&mut self, id: InodeId) -> ApplyResult<&mut FileWriter> {
        self.namespace.stored.writers.get_mut(&id).ok_or(Inconsistent("a file is not open"))
    }

    fn pending(&mut self, id: InodeId) -> ApplyResult<&mut PendingBlock> {
        self.writer(id)?.pending.as_mut().ok_or(Inconsistent("no block is being written"))
    }

    fn insert(&mut self, id: InodeId, inode: Inode) -> ApplyResult {
        let Namespace { stored, directories, .. } = &mut *self.namespace;
        if inode.file.is_none() {
            directories.insert(id, Children::default());
        }
        if id.0 <= stored.last_inode || stored.inodes.insert(id, inode).is_some() {
            return Err(Inconsistent("an inode's id is used twice"));
        }
        stored.last_inode = id.0;
        Ok(id)
    }

    /// Enters an inode in its parent, in place of any other of its name.
    fn link(&mut self, id: InodeId) -> ApplyResult {
        let parent = self.inode(id)?.parent;
        self.inode(parent)?.modified_ms = self.time_ms;
        let Namespace { stored, directories, .. } = &mut *self.namespace;
        let children =
            directories.get_mut(&parent).ok_or(Inconsistent("a parent is not a directory"))?;
        if let Some(replaced) = children.insert(id, &stored.inodes) {
            self.destroy(replaced);
        }
        Ok(id)
    }

    fn unlink(&mut self, parent: InodeId, name: &str) -> ApplyResult {
        self.inode(parent)?.modified_ms = self.time_ms;
        let Namespace { stored, directories, .. } = &mut *self.namespace;
        directories
            .get_mut(&parent)
            .and_then(|children| children.remove(name, &stored.inodes))
            .ok_or(Inconsistent("a name does not exist"))
    }

    fn destroy(&mut self, top: InodeId) {
        self.effects.freed.extend(self.namespace.destroy(top));
    }

    fn free(&mut self, block: BlockId) {
        self.namespace.blocks.remove(block);
        self.effects.freed.push(block);
    }

    fn make_root(&mut self, root: &edit::MakeRoot) -> ApplyResult {
        let owner = self.namespace.intern(&root.owner);
        let group = self.namespace.intern(&root.group);
        self.insert(
            ROOT,
            Inode {
                parent: ROOT,
                name: "".into(),
                owner,
                group,
                mode: ROOT_MODE,
                modified_ms: self.time_ms,
                accessed_ms: 0,
                file: None,
            },
        )
    }

    fn create(&mut self, create: &edit::Create) -> ApplyResult {
        let mut parent = InodeId(create.parent);
        let owner = self.namespace.intern(&create.owner);
        let group = self.inode(parent)?.group;
        for (index, name) in create.names.iter().enumerate() {
            let is_last = index + 1 == create.names.len();
            let file = create.file.as_ref().filter(|_| is_last);
            let inode = Inode {
                parent,
                name: name.as_str().into(),
                owner,
                group,
                mode: if is_last { create.mode } else { create.parents_mode } as u16,
                modified_ms: self.time_ms,
                accessed_ms: if file.is_some() { self.time_ms } else { 0 },
                file: file.map(|file| File {
                    replication: file.replication as u16,
                    block_size: file.block_size,
                    blocks: Vec::new(),
                }),
            };
            let id =
                self.insert(InodeId(create.first_inode.saturating_add(index as u64)), inode)?;
            parent = self.link(id)?;
        }
        create.file.as_ref().map_or(Ok(parent), |file| self.open(parent, &file.holder))
    }

    fn rename(&mut self, rename: &edit::Rename) -> ApplyResult {
        let id = self.unlink(InodeId(rename.from_parent), &rename.from_name)?;
        let inode = self.inode(id)?;
        inode.parent = InodeId(rename.to_parent);
        inode.name = rename.to_name.as_str().into();
        self.link(id)
    }

    fn delete(&mut self, delete: &edit::Delete) -> ApplyResult {
        let id = self.unlink(InodeId(delete.parent), &delete.name)?;
        self.destroy(id);
        Ok(id)
    }

    fn concat(&mut self, concat: &edit::Concat) -> ApplyResult {
        let target = InodeId(concat.file);
        for source in concat.sources.iter().map(|&source| InodeId(source)) {
            if source == target
                || [source, target].iter().any(|id| self.namespace.writers().contains_key(id))
            {
                return Err(Inconsistent("a file is joined to itself, or while it is open"));
            }
            for block in std::mem::take(&mut self.file(source)?.blocks) {
                let blocks = &mut self.file(target)?.blocks;
                let slot = BlockSlot { file: target, index: blocks.len() };
                blocks.push(block);
                self.namespace.blocks.insert(block.id, slot);
                self.effects.changed.push(block.id);
            }
            let inode = self.inode(source)?;
            let parent = inode.parent;
            let name = inode.name.clone();
            self.unlink(parent, &name)?;
            self.destroy(source);
        }
        self.inode(target)?.modified_ms = self.time_ms;
        Ok(target)
    }

    fn set_attributes(&mut self, change: &edit::SetAttributes) -> ApplyResult {
        let id = InodeId(change.inode);
        let owner = change.owner.as_ref().map(|name| self.namespace.intern(name));
        let group = change.group.as_ref().map(|name| self.namespace.intern(name));
        let inode = self.inode(id)?;
        inode.owner = owner.unwrap_or(inode.owner);
        inode.group = group.unwrap_or(inode.group);
        inode.mode = change.mode.map_or(inode.mode, |mode| mode as u16);
        inode.modified_ms = change.modified_ms.unwrap_or(inode.modified_ms);
        inode.accessed_ms = change.accessed_ms.unwrap_or(inode.accessed_ms);
        if let Some(replication) = change.replication {
            let file = self.file(id)?;
            file.replication = replication as u16;
            self.effects.changed = file.blocks.iter().map(|block| block.id).collect();
        }
        Ok(id)
    }

    fn open(&mut self, id: InodeId, holder: &str) -> ApplyResult {
        self.file(id)?;
        let writer = FileWriter { holder: holder.to_owned(), pending: None, recovery: None };
        if self.namespace.stored.writers.insert(id, writer).is_some() {
            return Err(Inconsistent("a file is opened twice"));
        }
        Ok(id)
    }

    /// Fixes the length of the block being written, if one is. An empty one is dropped.
    fn finish_block(
        &mut self,
        id: InodeId,
        length: u64,
        stamp: Option<GenerationStamp>,
    ) -> ApplyResult {
        match self.writer(id)?.pending.take() {
            Some(PendingBlock { block, .. }) if length < block.length => {
                return Err(Inconsistent("a block loses bytes"));
            }
            Some(PendingBlock { block, .. }) if length == 0 => self.free(block.id),
            Some(PendingBlock { block, .. }) => {
                self.file(id)?.blocks.push(Block {
                    id: block.id,
                    stamp: stamp.unwrap_or(block.stamp),
                    length,
                });
                self.effects.changed.push(block.id);
            }
            None => {}
        }
        Ok(id)
    }

    fn add_block(&mut self, add: &edit::AddBlock) -> ApplyResult {
        if add.block <= self.namespace.stored.last_block {
            return Err(Inconsistent("a block's id is used twice"));
        }
        let id = self.finish_block(InodeId(add.file), add.previous_length, None)?;
        let block = Block { id: BlockId(add.block), stamp: GenerationStamp(add.stamp), length: 0 };
        self.writer(id)?.pending =
            Some(PendingBlock { block, pipeline: load_pipeline(&add.pipeline) });
        let slot = BlockSlot { file: id, index: self.file(id)?.blocks.len() };
        self.namespace.blocks.insert(block.id, slot);
        self.namespace.stored.last_block = add.block;
        self.namespace.stored.last_stamp = add.stamp;
        Ok(id)
    }

    fn reopen_block(&mut self, reopen: &edit::ReopenBlock) -> ApplyResult {
        let id = InodeId(reopen.file);
        let block = self.file(id)?.blocks.pop();
        let block = block.ok_or(Inconsistent("there is no block to reopen"))?;
        self.effects.changed.push(block.id);
        let pending = PendingBlock { block, pipeline: load_pipeline(&reopen.pipeline) };
        if self.writer(id)?.pending.replace(pending).is_some() {
            return Err(Inconsistent("two blocks of a file are being written"));
        }
        Ok(id)
    }

    fn complete(&mut self, complete: &edit::Complete) -> ApplyResult {
        let stamp = GenerationStamp(complete.last_stamp);
        let id = self.finish_block(InodeId(complete.file), complete.last_length, Some(stamp))?;
        self.namespace.stored.writers.remove(&id);
        self.file(id)?.blocks.shrink_to_fit();
        self.inode(id)?.modified_ms = self.time_ms;
        Ok(id)
    }
}
