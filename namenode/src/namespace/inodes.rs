//! The table of inodes. It is made of shared pages that are copied when they change, so an image
//! can be written from a clone while the namespace moves on.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use verbline_protocol::{Block, InodeId};

const PAGE: u64 = u64::BITS as u64;

/// A user or a group, by its place in the namespace's list of names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Principal(pub u32);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Inode {
    /// The root is its own parent.
    pub parent: InodeId,
    pub name: CompactString,
    pub owner: Principal,
    pub group: Principal,
    pub mode: u16,
    pub modified_ms: u64,
    pub accessed_ms: u64,
    /// `None` for a directory.
    pub file: Option<File>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct File {
    pub replication: u16,
    pub block_size: u64,
    /// The blocks whose lengths are fixed.
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Inodes {
    pages: FxHashMap<u64, Arc<Page>>,
    count: usize,
}

/// The inodes that exist among 64 consecutive ids.
#[derive(Debug, Clone, Default, PartialEq)]
struct Page {
    present: u64,
    inodes: Vec<Inode>,
}

fn bit(id: InodeId) -> u64 {
    1 << (id.0 % PAGE)
}

impl Page {
    /// As a binary search: where the inode is, or else where it would go.
    fn place(&self, id: InodeId) -> Result<usize, usize> {
        let place = (self.present & (bit(id) - 1)).count_ones() as usize;
        if self.present & bit(id) == 0 { Err(place) } else { Ok(place) }
    }
}

impl Inodes {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, id: InodeId) -> Option<&Inode> {
        let page = self.pages.get(&(id.0 / PAGE))?;
        page.inodes.get(page.place(id).ok()?)
    }

    pub fn name(&self, id: InodeId) -> &str {
        self.get(id).map_or("", |inode| &inode.name)
    }

    pub fn get_mut(&mut self, id: InodeId) -> Option<&mut Inode> {
        let page = self.pages.get_mut(&(id.0 / PAGE))?;
        let place = page.place(id).ok()?;
        Arc::make_mut(page).inodes.get_mut(place)
    }

    /// False if the id is taken.
    pub fn insert(&mut self, id: InodeId, inode: Inode) -> bool {
        let page = Arc::make_mut(self.pages.entry(id.0 / PAGE).or_default());
        let Err(place) = page.place(id) else { return false };
        page.present |= bit(id);
        page.inodes.insert(place, inode);
        if id.0 % PAGE == PAGE - 1 {
            page.inodes.shrink_to_fit();
        }
        self.count += 1;
        true
    }

    pub fn remove(&mut self, id: InodeId) -> Option<Inode> {
        let Entry::Occupied(mut entry) = self.pages.entry(id.0 / PAGE) else { return None };
        let place = entry.get().place(id).ok()?;
        let page = Arc::make_mut(entry.get_mut());
        page.present &= !bit(id);
        let inode = page.inodes.remove(place);
        if page.inodes.is_empty() {
            entry.remove();
        } else if page.inodes.len() <= page.inodes.capacity() / 4 {
            page.inodes.shrink_to_fit();
        }
        self.count -= 1;
        Some(inode)
    }

    /// By id.
    pub fn iter(&self) -> impl Iterator<Item = (InodeId, &Inode)> {
        let mut pages: Vec<_> = self.pages.iter().collect();
        pages.sort_unstable_by_key(|(number, _)| **number);
        pages.into_iter().flat_map(|(number, page)| {
            let ids = (0..PAGE).map(move |slot| InodeId(number * PAGE + slot));
            ids.filter(|&id| page.present & bit(id) != 0).zip(&page.inodes)
        })
    }
}
