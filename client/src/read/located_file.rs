//! A file as it was when it was opened. Its blocks are located when they are first wanted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use verbline_protocol::{
    Block, BlockToken, DatanodeId, FsPath, InodeId, LocatedBlock, NEARBY_BLOCKS,
};

use crate::context::ClientContext;
use crate::{Error, ErrorKind, FileStatus, Result};

pub(crate) struct LocatedFile {
    pub(super) client: Arc<ClientContext>,
    pub(super) path: FsPath,
    pub(super) status: FileStatus,
    /// By their offsets.
    known: Mutex<BTreeMap<u64, Arc<FileBlock>>>,
    /// Datanodes that have failed this reader or lost a race, and when. They are asked last.
    pub(super) suspects: Mutex<HashMap<DatanodeId, Instant>>,
}

/// One block of the file.
pub(crate) struct FileBlock {
    pub(super) offset: u64,
    /// As it was when it was first located. It may reach beyond the file's end, after an append.
    pub(super) block: Block,
    /// The namenode's latest word on where it is.
    pub(super) located: Mutex<LocatedBlock>,
}

impl FileBlock {
    pub fn new(located: LocatedBlock) -> Self {
        Self { offset: located.offset, block: located.block, located: Mutex::new(located) }
    }

    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.block.length)
    }

    pub(super) fn token(&self) -> Option<BlockToken> {
        self.located.lock().token.clone()
    }
}

impl LocatedFile {
    pub async fn open(client: Arc<ClientContext>, path: FsPath) -> Result<Self> {
        let (mut status, mut blocks) = client.open(&path).await?;
        if let Some(last) = blocks.pop_if(|last| last.is_being_written) {
            let offset = last.offset;
            let measured = client.measure_last(InodeId(status.inode), last).await;
            let last =
                measured.map_err(|error| error.within(format_args!("cannot read {path}")))?;
            status.length = last.as_ref().map_or(offset, LocatedBlock::end);
            blocks.extend(last);
        }
        let file = Self::new(client, path, status);
        file.learn(blocks);
        Ok(file)
    }

    pub fn new(client: Arc<ClientContext>, path: FsPath, status: FileStatus) -> Self {
        Self { client, path, status, known: Mutex::default(), suspects: Mutex::default() }
    }

    /// The block that has the byte at `position`, which lies within the file.
    pub(super) async fn block_at(&self, position: u64) -> Result<Arc<FileBlock>> {
        if let Some(block) = self.known_block_at(position) {
            return Ok(block);
        }
        self.learn(self.locate(position).await?);
        self.known_block_at(position).ok_or_else(|| {
            let text = format!("it no longer has a block at offset {position}");
            self.cannot_read(ErrorKind::NotFound.because(text))
        })
    }

    fn known_block_at(&self, position: u64) -> Option<Arc<FileBlock>> {
        let known = self.known.lock();
        let (_, block) = known.range(..=position).next_back()?;
        (position < block.end()).then(|| Arc::clone(block))
    }

    fn learn(&self, blocks: Vec<LocatedBlock>) {
        let mut known = self.known.lock();
        for located in blocks.into_iter().filter(|located| located.offset < self.status.length) {
            known.entry(located.offset).or_insert_with(|| Arc::new(FileBlock::new(located)));
        }
    }

    /// Asks the namenode where a block, and those just after it, are now.
    pub(super) async fn locate_again(&self, first: &FileBlock) -> Result<()> {
        for located in self.locate(first.offset).await? {
            let other = self.known.lock().get(&located.offset).cloned();
            let known = if located.offset == first.offset { Some(first) } else { other.as_deref() };
            // A namenode that has just started may know less than this reader.
            if let Some(known) = known
                && known.block.id == located.block.id
                && located.sources().next().is_some()
            {
                *known.located.lock() = located;
            }
        }
        Ok(())
    }

    async fn locate(&self, position: u64) -> Result<Vec<LocatedBlock>> {
        let page = self.client.locate(InodeId(self.status.inode), position, NEARBY_BLOCKS).await;
        page.map(|page| page.items).map_err(|error| self.cannot_read(error))
    }

    fn cannot_read(&self, cause: Error) -> Error {
        cause.within(format_args!("cannot read {}", self.path))
    }
}
