//! The namespace as a stream of small items, and back.

use std::iter::once;

use rustc_hash::FxHashMap;
use verbline_protocol::{BlockId, GenerationStamp, InodeId, RequestId};

use super::items::{Item, ItemKind, StoredFile, StoredInode, StoredReplies, StoredWriter, Trailer};
use super::{
    BlockSlot, Children, File, FileWriter, Inconsistent, Inode, Namespace, PendingBlock, Principal,
    ROOT, Snapshot,
};
use crate::edit::{load_pipeline, store_pipeline};

const REPLIES_PER_ITEM: usize = 4096;

fn inode_items((id, inode): (InodeId, &Inode)) -> impl Iterator<Item = ItemKind> {
    let stored = StoredInode {
        id: id.0,
        parent: inode.parent.0,
        name: inode.name.to_string(),
        owner: inode.owner.0,
        group: inode.group.0,
        mode: inode.mode.into(),
        modified_ms: inode.modified_ms,
        accessed_ms: inode.accessed_ms,
        file: inode.file.as_ref().map(|file| StoredFile {
            replication: file.replication.into(),
            block_size: file.block_size,
        }),
    };
    let blocks = inode.file.iter().flat_map(|file| &file.blocks);
    once(ItemKind::Inode(stored)).chain(blocks.map(|&block| ItemKind::Block(block.into())))
}

fn writer_item((file, writer): (&InodeId, &FileWriter)) -> ItemKind {
    ItemKind::Writer(StoredWriter {
        file: file.0,
        holder: writer.holder.clone(),
        pending: writer.pending.as_ref().map(|pending| pending.block.into()),
        pipeline: writer
            .pending
            .iter()
            .flat_map(|pending| store_pipeline(&pending.pipeline))
            .collect(),
        recovery: writer.recovery.map(|stamp| stamp.0),
    })
}

impl Snapshot {
    pub fn items(&self) -> impl Iterator<Item = Item> {
        let replies = self.replies.periods.iter().flat_map(|period| {
            period.by_client.iter().flat_map(move |(&client, calls)| {
                calls.chunks(REPLIES_PER_ITEM).map(move |calls| {
                    let (calls, inodes) =
                        calls.iter().map(|&(call, inode)| (call, inode.0)).unzip();
                    ItemKind::Replies(StoredReplies {
                        period_end_ms: period.end_ms,
                        client: client.into(),
                        calls,
                        inodes,
                    })
                })
            })
        });
        let end = Trailer {
            last_inode: self.last_inode,
            last_block: self.last_block,
            last_stamp: self.last_stamp,
            disowned: self.history.disowned.into(),
            is_in_safe_mode: self.is_in_safe_mode,
        };
        (self.history.epoch_ends.iter().map(|&end| ItemKind::EpochEnd(end.into())))
            .chain(self.principals.iter().map(|name| ItemKind::Principal(name.to_string())))
            .chain(self.inodes.iter().flat_map(inode_items))
            .chain(self.writers.iter().map(writer_item))
            .chain(replies)
            .chain(
                self.revocations.iter().map(|tokens| ItemKind::Revocation(tokens.clone().into())),
            )
            .chain(self.hosts.as_deref().cloned().map(ItemKind::Hosts))
            .chain([ItemKind::Trailer(end)])
            .map(|kind| Item { kind: Some(kind) })
    }
}

/// Builds a namespace from its items.
#[derive(Default)]
pub(crate) struct Restorer {
    namespace: Namespace,
    /// A rename can put an inode in a later directory, so directories are filled at the end.
    by_parent: FxHashMap<InodeId, Vec<InodeId>>,
    has_ended: bool,
}

impl Restorer {
    pub fn add_item(&mut self, item: Item) -> Result<(), Inconsistent> {
        let kind = item
            .kind
            .filter(|_| !self.has_ended)
            .ok_or(Inconsistent("an item is of an unknown kind, or follows the end"))?;
        let stored = &mut self.namespace.stored;
        match kind {
            ItemKind::EpochEnd(end) => stored.history.record(end.into()),
            ItemKind::Principal(name) => {
                self.namespace.intern(&name);
            }
            ItemKind::Inode(inode) => self.add_inode(inode)?,
            ItemKind::Block(block) => {
                let id = InodeId(stored.last_inode);
                let file = stored
                    .inodes
                    .get_mut(id)
                    .and_then(|inode| inode.file.as_mut())
                    .ok_or(Inconsistent("a block has no file"))?;
                self.namespace
                    .blocks
                    .insert(BlockId(block.id), BlockSlot { file: id, index: file.blocks.len() });
                // Most files have one block, and a first push would make room for four.
                file.blocks.reserve_exact(file.blocks.is_empty().into());
                file.blocks.push(block.into());
            }
            ItemKind::Writer(writer) => {
                let id = InodeId(writer.file);
                let file = stored
                    .inodes
                    .get(id)
                    .and_then(|inode| inode.file.as_ref())
                    .ok_or(Inconsistent("a writer has no file"))?;
                if let Some(block) = writer.pending {
                    self.namespace.blocks.insert(
                        BlockId(block.id),
                        BlockSlot { file: id, index: file.blocks.len() },
                    );
                }
                let pending = writer.pending.map(|block| PendingBlock {
                    block: block.into(),
                    pipeline: load_pipeline(&writer.pipeline),
                });
                stored.writers.insert(
                    id,
                    FileWriter {
                        holder: writer.holder,
                        pending,
                        recovery: writer.recovery.map(GenerationStamp),
                    },
                );
            }
            ItemKind::Replies(replies) => {
                for (call, inode) in replies.calls.into_iter().zip(replies.inodes) {
                    stored.replies.remember(
                        replies.period_end_ms,
                        RequestId { client: replies.client.into(), call },
                        InodeId(inode),
                    );
                }
            }
            ItemKind::Revocation(tokens) => stored.revocations.push(tokens.into()),
            ItemKind::Hosts(lists) => stored.hosts = Some(lists.into()),
            ItemKind::Trailer(end) => {
                stored.last_inode = end.last_inode;
                stored.last_block = end.last_block;
                stored.last_stamp = end.last_stamp;
                stored.history.disown(end.disowned.into());
                stored.is_in_safe_mode = end.is_in_safe_mode;
                self.has_ended = true;
            }
        }
        Ok(())
    }

    fn add_inode(&mut self, stored: StoredInode) -> Result<(), Inconsistent> {
        let id = InodeId(stored.id);
        let parent = InodeId(stored.parent);
        if stored.file.is_none() {
            self.namespace.directories.insert(id, Children::default());
        }
        if id != ROOT {
            self.by_parent.entry(parent).or_default().push(id);
        }
        let inode = Inode {
            parent,
            name: stored.name.as_str().into(),
            owner: Principal(stored.owner),
            group: Principal(stored.group),
            mode: stored.mode as u16,
            modified_ms: stored.modified_ms,
            accessed_ms: stored.accessed_ms,
            file: stored.file.map(|file| File {
                replication: file.replication as u16,
                block_size: file.block_size,
                blocks: Vec::new(),
            }),
        };
        self.namespace.stored.last_inode = id.0;
        if self.namespace.stored.inodes.insert(id, inode).is_some() {
            return Err(Inconsistent("an inode's id is used twice"));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Namespace, Inconsistent> {
        let Self { mut namespace, by_parent, has_ended } = self;
        if !has_ended {
            return Err(Inconsistent("what follows fails its checksum, or is cut short"));
        }
        for (parent, ids) in by_parent {
            let children = namespace
                .directories
                .get_mut(&parent)
                .ok_or(Inconsistent("a parent is not a directory"))?;
            *children = Children::of(ids, &namespace.stored.inodes)
                .ok_or(Inconsistent("a name is used twice"))?;
        }
        let has_edits = namespace.history().last().index > 0;
        if has_edits && namespace.subtree(ROOT).count() != namespace.inode_count() {
            return Err(Inconsistent("some inodes are not below the root"));
        }
        Ok(namespace)
    }
}
