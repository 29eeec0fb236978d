//! Deletes trees. A tree of any size is gone at once for all who ask, and its inodes and blocks are
//! then freed a slice at a time.

use verbline_protocol::{BlockId, FsResult, InodeId};

use super::debris::Debris;
use super::{Namespace, ROOT, SLICE, not_found};

impl Namespace {
    pub fn has_debris(&self) -> bool {
        !self.debris.is_empty()
    }

    /// Clears one slice away, and returns the blocks that this has freed.
    pub fn clear_debris(&mut self) -> Vec<BlockId> {
        let mut debris = std::mem::take(&mut self.debris);
        let freed = self.clear_slice(&mut debris);
        self.debris = debris;
        freed
    }

    /// Deletes an inode that no directory lists, and all below it. Returns the blocks freed so far.
    pub(super) fn destroy(&mut self, top: InodeId) -> Vec<BlockId> {
        let mut debris = Debris::of_tree(top);
        let mut freed = self.clear_slice(&mut debris);
        let has_left_inodes = debris.has_inodes();
        self.debris.add_all(debris);
        if has_left_inodes {
            // A replay clears everything at once, so no later edit may concern such a file.
            let files = self.writers().keys().copied();
            for file in files.filter(|&file| self.is_debris(file)).collect::<Vec<_>>() {
                freed.extend(self.drop_writer(file));
            }
        }
        freed
    }

    fn clear_slice(&mut self, debris: &mut Debris) -> Vec<BlockId> {
        let mut freed = Vec::new();
        for _ in 0..SLICE {
            if let Some(block) = debris.pop_block() {
                self.blocks.remove(block.id);
                freed.push(block.id);
                continue;
            }
            let Some(id) = debris.pop_inode() else { break };
            if let Some(file) = self.stored.inodes.remove(id).and_then(|inode| inode.file) {
                freed.extend(self.drop_writer(id));
                debris.add_blocks(file.blocks);
            } else if let Some(children) = self.directories.remove(&id) {
                debris.add_inodes(children.into_runs());
            }
        }
        freed
    }

    /// Returns the block that it was writing.
    fn drop_writer(&mut self, file: InodeId) -> Option<BlockId> {
        let block = self.stored.writers.remove(&file)?.pending?.block.id;
        self.blocks.remove(block);
        Some(block)
    }

    /// The top of a deleted tree goes first, so nothing below it leads to the root.
    fn is_debris(&self, mut id: InodeId) -> bool {
        if !self.debris.has_inodes() {
            return false;
        }
        while id != ROOT {
            let Some(inode) = self.stored.inodes.get(id) else { return true };
            id = inode.parent;
        }
        false
    }

    /// For an inode that was not reached by its path just now.
    pub(super) fn check_exists(&self, id: InodeId) -> FsResult<()> {
        if self.stored.inodes.get(id).is_none() || self.is_debris(id) {
            return Err(not_found(format_args!("the file with {id}")));
        }
        Ok(())
    }
}
