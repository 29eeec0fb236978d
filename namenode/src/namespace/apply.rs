//! Applies edits. This reads no clock, no setting and no replica's location.

use std::sync::Arc;

use verbline_protocol::{Block, BlockId, InodeId, Position, Stamp};

use super::{Children, Content, File, Inode, Namespace, ROOT, Writer};
use crate::edit::{self, Action, Edit};

/// The mode of the root, and of parents that are made on the way.
const DIRECTORY_MODE: u16 = 0o755;

/// An edit that does not fit the state: a damaged journal, or a bug.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Inconsistent(&'static str);

pub(crate) struct Applied {
    /// The inode that the edit concerned.
    pub inode: InodeId,
    /// Blocks that no file has any more.
    pub freed: Vec<BlockId>,
    /// Blocks whose length or wanted number of replicas has been set.
    pub settled: Vec<BlockId>,
}

impl Namespace {
    pub fn apply(&mut self, position: Position, edit: &Edit) -> Result<Applied, Inconsistent> {
        let (time_ms, mut freed) = (edit.time_ms, Vec::new());
        let inode =
            match edit.action.as_ref().ok_or(Inconsistent("an edit is of an unknown kind"))? {
                Action::MakeRoot(root) => {
                    let (owner, group) = (self.principal(&root.owner), self.principal(&root.group));
                    let content = Content::Directory(Children::new());
                    self.insert(
                        ROOT,
                        Inode {
                            owner,
                            group,
                            mode: DIRECTORY_MODE,
                            modified_ms: time_ms,
                            accessed_ms: 0,
                            content,
                        },
                    )?
                }
                Action::BeginTerm(_) => ROOT,
                Action::Create(create) => self.create(create, time_ms, &mut freed)?,
                Action::AddBlock(add) => self.add_block(add)?,
                Action::AbandonBlock(abandon) => {
                    let (_, writer) = self.open_file(abandon.file)?;
                    let block = writer
                        .pending
                        .take()
                        .ok_or(Inconsistent("there is no block to abandon"))?;
                    self.blocks.remove(&block.id);
                    freed.push(block.id);
                    InodeId(abandon.file)
                }
                Action::Complete(complete) => self.complete(complete, time_ms)?,
                Action::Rename(rename) => {
                    let id = self.unlink(rename.from_parent, &rename.from_name, time_ms)?;
                    self.link(InodeId(rename.to_parent), &rename.to_name, id, time_ms, &mut freed)?;
                    id
                }
                Action::Delete(delete) => {
                    let id = self.unlink(delete.parent, &delete.name, time_ms)?;
                    self.destroy(id, &mut freed);
                    id
                }
                Action::SetReplication(change) => {
                    let id = InodeId(change.file);
                    let Some(Inode { content: Content::File(file), .. }) = self.inodes.get_mut(&id)
                    else {
                        return Err(Inconsistent("a file does not exist"));
                    };
                    file.replication = change.replication as u16;
                    id
                }
                Action::Disown(lost) => {
                    self.history.disown(Position { term: lost.term, index: lost.index });
                    self.last_block = self.last_block.max(lost.block);
                    self.last_stamp = self.last_stamp.max(lost.stamp);
                    ROOT
                }
            };
        if let Some(request) = edit.request {
            self.replies.remember(time_ms, request.into(), inode);
        }
        self.history.record(position);
        let newest_first = self.file(inode).into_iter().flat_map(|file| file.blocks.iter().rev());
        let count = match edit.action {
            Some(Action::AddBlock(_) | Action::Complete(_)) => 1,
            Some(Action::SetReplication(_)) => usize::MAX,
            _ => 0,
        };
        Ok(Applied {
            inode,
            freed,
            settled: newest_first.take(count).map(|block| block.id).collect(),
        })
    }

    fn principal(&mut self, name: &str) -> Arc<str> {
        self.principals.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.principals.insert(Arc::clone(&name));
            name
        })
    }

    fn insert(&mut self, id: InodeId, inode: Inode) -> Result<InodeId, Inconsistent> {
        if id.0 <= self.last_inode {
            return Err(Inconsistent("an inode's id is used twice"));
        }
        self.last_inode = id.0;
        self.inodes.insert(id, inode);
        Ok(id)
    }

    fn change_directory(
        &mut self,
        id: InodeId,
        time_ms: u64,
    ) -> Result<&mut Children, Inconsistent> {
        match self.inodes.get_mut(&id) {
            Some(Inode { content: Content::Directory(children), modified_ms, .. }) => {
                *modified_ms = time_ms;
                Ok(children)
            }
            _ => Err(Inconsistent("a parent is not a directory")),
        }
    }

    fn link(
        &mut self,
        parent: InodeId,
        name: &str,
        id: InodeId,
        time_ms: u64,
        freed: &mut Vec<BlockId>,
    ) -> Result<(), Inconsistent> {
        if let Some(replaced) = self.change_directory(parent, time_ms)?.insert(name.into(), id) {
            self.destroy(replaced, freed);
        }
        Ok(())
    }

    fn unlink(&mut self, parent: u64, name: &str, time_ms: u64) -> Result<InodeId, Inconsistent> {
        self.change_directory(InodeId(parent), time_ms)?
            .remove(name)
            .ok_or(Inconsistent("a name does not exist"))
    }

    /// With a list instead of recursion, since renames can make a tree of any depth.
    fn destroy(&mut self, top: InodeId, freed: &mut Vec<BlockId>) {
        let mut doomed = vec![top];
        while let Some(id) = doomed.pop() {
            match self.inodes.remove(&id).map(|inode| inode.content) {
                Some(Content::Directory(children)) => doomed.extend(children.into_values()),
                Some(Content::File(file)) => {
                    for block in file.blocks.iter().chain(&file.pending()) {
                        self.blocks.remove(&block.id);
                        freed.push(block.id);
                    }
                }
                None => {}
            }
        }
    }

    fn create(
        &mut self,
        create: &edit::Create,
        time_ms: u64,
        freed: &mut Vec<BlockId>,
    ) -> Result<InodeId, Inconsistent> {
        let mut parent = InodeId(create.parent);
        let group = Arc::clone(
            &self.inodes.get(&parent).ok_or(Inconsistent("a parent does not exist"))?.group,
        );
        let owner = self.principal(&create.owner);
        for (index, name) in create.names.iter().enumerate() {
            let is_last = index + 1 == create.names.len();
            let (content, accessed_ms) = match create.file.as_ref().filter(|_| is_last) {
                Some(file) => {
                    let writer =
                        Some(Box::new(Writer { holder: file.holder.clone(), pending: None }));
                    (
                        Content::File(File {
                            replication: file.replication as u16,
                            block_size: file.block_size,
                            blocks: Vec::new(),
                            writer,
                        }),
                        time_ms,
                    )
                }
                None => (Content::Directory(Children::new()), 0),
            };
            let mode = if is_last { create.mode as u16 } else { DIRECTORY_MODE };
            let inode = Inode {
                owner: Arc::clone(&owner),
                group: Arc::clone(&group),
                mode,
                modified_ms: time_ms,
                accessed_ms,
                content,
            };
            let id =
                self.insert(InodeId(create.first_inode.saturating_add(index as u64)), inode)?;
            self.link(parent, name, id, time_ms, freed)?;
            parent = id;
        }
        Ok(parent)
    }

    fn open_file(&mut self, id: u64) -> Result<(&mut Vec<Block>, &mut Writer), Inconsistent> {
        match self.inodes.get_mut(&InodeId(id)).map(|inode| &mut inode.content) {
            Some(Content::File(File { blocks, writer: Some(writer), .. })) => Ok((blocks, writer)),
            _ => Err(Inconsistent("a file is not open")),
        }
    }

    fn add_block(&mut self, add: &edit::AddBlock) -> Result<InodeId, Inconsistent> {
        let new = Block { id: BlockId(add.block), stamp: Stamp(add.stamp), length: 0 };
        if add.block <= self.last_block {
            return Err(Inconsistent("a block's id is used twice"));
        }
        let (blocks, writer) = self.open_file(add.file)?;
        blocks.extend(
            writer
                .pending
                .replace(new)
                .map(|previous| Block { length: add.previous_length, ..previous }),
        );
        let place = (InodeId(add.file), blocks.len());
        self.blocks.insert(new.id, place);
        (self.last_block, self.last_stamp) = (add.block, add.stamp);
        Ok(place.0)
    }

    fn complete(
        &mut self,
        complete: &edit::Complete,
        time_ms: u64,
    ) -> Result<InodeId, Inconsistent> {
        let id = InodeId(complete.file);
        let Some(Inode { content: Content::File(file), modified_ms, .. }) =
            self.inodes.get_mut(&id)
        else {
            return Err(Inconsistent("a file does not exist"));
        };
        let writer = file.writer.take().ok_or(Inconsistent("a file is not open"))?;
        file.blocks
            .extend(writer.pending.map(|last| Block { length: complete.last_length, ..last }));
        file.blocks.shrink_to_fit();
        *modified_ms = time_ms;
        Ok(id)
    }
}
