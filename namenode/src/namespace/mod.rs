//! The namespace: a deterministic state machine. `plan` checks a request and turns it into an
//! edit without changing anything; `apply` is the only code that changes the state.

mod apply;
mod history;
mod plan;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use verbline_protocol::{
    Block, BlockId, ErrorKind, FileStatus, FsError, FsPath, FsResult, InodeId, Listing, Stamp,
};

pub(crate) use self::history::History;
use self::replies::Replies;

const ROOT: InodeId = InodeId(1);

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Namespace {
    inodes: FxHashMap<InodeId, Inode>,
    /// The file of each block, and its place there.
    blocks: FxHashMap<BlockId, (InodeId, usize)>,
    /// One copy of each user's and group's name.
    principals: HashSet<Arc<str>>,
    last_inode: u64,
    last_block: u64,
    last_stamp: u64,
    pub replies: Replies,
    pub history: History,
}

#[derive(Debug, PartialEq)]
struct Inode {
    owner: Arc<str>,
    group: Arc<str>,
    mode: u16,
    modified_ms: u64,
    accessed_ms: u64,
    content: Content,
}

type Children = BTreeMap<Box<str>, InodeId>;

#[derive(Debug, PartialEq)]
enum Content {
    Directory(Children),
    File(File),
}

#[derive(Debug, PartialEq)]
pub(crate) struct File {
    pub replication: u16,
    pub block_size: u64,
    /// The blocks whose lengths are fixed.
    pub blocks: Vec<Block>,
    writer: Option<Box<Writer>>,
}

#[derive(Debug, PartialEq)]
struct Writer {
    holder: String,
    /// The block being written.
    pending: Option<Block>,
}

impl File {
    pub fn pending(&self) -> Option<Block> {
        self.writer.as_ref()?.pending
    }
}

/// How far a path leads.
struct Walk<'path> {
    /// The last inode on the path that exists.
    reached: InodeId,
    /// Its directory and name, unless it is the root.
    entry: Option<(InodeId, &'path str)>,
    /// The names after it.
    missing: Vec<&'path str>,
}

fn not_found(path: impl std::fmt::Display) -> FsError {
    ErrorKind::NotFound.because(format_args!("{path} does not exist"))
}

fn is_directory(path: &FsPath) -> FsError {
    ErrorKind::IsDirectory.because(format_args!("{path} is a directory"))
}

impl Namespace {
    pub fn inode_count(&self) -> usize {
        self.inodes.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn children(&self, id: InodeId) -> Option<&Children> {
        match &self.inodes.get(&id)?.content {
            Content::Directory(children) => Some(children),
            Content::File(_) => None,
        }
    }

    pub fn file(&self, id: InodeId) -> FsResult<&File> {
        match self.inodes.get(&id).map(|inode| &inode.content) {
            Some(Content::File(file)) => Ok(file),
            _ => Err(not_found(format_args!("the file with {id}"))),
        }
    }

    fn walk<'path>(&self, path: &'path FsPath) -> Walk<'path> {
        let (mut reached, mut entry) = (ROOT, None);
        let mut names = path.names().peekable();
        while let Some(&name) = names.peek()
            && let Some(&child) = self.children(reached).and_then(|children| children.get(name))
        {
            (entry, reached) = (Some((reached, name)), child);
            names.next();
        }
        Walk { reached, entry, missing: names.collect() }
    }

    fn find<'path>(&self, path: &'path FsPath) -> FsResult<Walk<'path>> {
        Some(self.walk(path)).filter(|walk| walk.missing.is_empty()).ok_or_else(|| not_found(path))
    }

    fn describe(&self, id: InodeId, name: &str) -> FsResult<FileStatus> {
        let inode = self.inodes.get(&id).ok_or_else(|| not_found(id))?;
        let file = if let Content::File(file) = &inode.content { Some(file) } else { None };
        Ok(FileStatus {
            inode: id,
            name: name.to_owned(),
            is_directory: file.is_none(),
            length: file.map_or(0, |file| file.blocks.iter().map(|block| block.length).sum()),
            replication: file.map_or(0, |file| file.replication),
            block_size: file.map_or(0, |file| file.block_size),
            is_being_written: file.is_some_and(|file| file.writer.is_some()),
            owner: inode.owner.to_string(),
            group: inode.group.to_string(),
            mode: inode.mode,
            modified_ms: inode.modified_ms,
            accessed_ms: inode.accessed_ms,
        })
    }

    pub fn status(&self, path: &FsPath) -> FsResult<FileStatus> {
        let walk = self.find(path)?;
        self.describe(walk.reached, walk.entry.map_or("", |(_, name)| name))
    }

    pub fn open(&self, path: &FsPath) -> FsResult<(FileStatus, &File)> {
        let status = self.status(path)?;
        self.file(status.inode).map(|file| (status, file)).map_err(|_| is_directory(path))
    }

    pub fn list(&self, path: &FsPath, after: &str, page: usize) -> FsResult<Listing> {
        let children = self.children(self.find(path)?.reached);
        let children = children.ok_or_else(|| {
            ErrorKind::NotDirectory.because(format_args!("{path} is not a directory"))
        })?;
        let mut rest = children.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let entries = rest
            .by_ref()
            .take(page)
            .map(|(name, &id)| self.describe(id, name))
            .collect::<FsResult<_>>()?;
        Ok(Listing { entries, has_more: rest.next().is_some() })
    }

    pub fn has_block(&self, id: BlockId) -> bool {
        self.blocks.contains_key(&id)
    }

    /// The block and its file, if its length is fixed.
    pub fn finished_block(&self, id: BlockId) -> Option<(Block, &File)> {
        let &(file, index) = self.blocks.get(&id)?;
        let file = self.file(file).ok()?;
        Some((*file.blocks.get(index)?, file))
    }

    pub fn finished_blocks(&self) -> impl Iterator<Item = BlockId> {
        self.blocks.keys().copied().filter(|&id| self.finished_block(id).is_some())
    }

    /// Whether this namespace has ever handed out such an id and stamp.
    pub fn has_issued(&self, id: BlockId, stamp: Stamp) -> bool {
        id.0 <= self.last_block && stamp.0 <= self.last_stamp
    }
}
