//! Answers questions about files and directories.

use std::fmt::Display;

use verbline_protocol::{ErrorKind, FileStatus, FsPath, FsResult, InodeId, Page, Summary};

use super::tree_walk::{Budget, Total, TreeWalk};
use super::{Children, File, Namespace, Rights, Subject, is_directory, not_found};

impl Namespace {
    fn length(&self, id: InodeId, file: &File) -> u64 {
        file.blocks
            .iter()
            .chain(self.pending(id).map(|pending| &pending.block))
            .map(|block| block.length)
            .sum()
    }

    pub fn describe(&self, id: InodeId) -> FsResult<FileStatus> {
        let inode = self.inode(id)?;
        let mut status = FileStatus::default();
        status.inode = id.0;
        status.name = inode.name.to_string();
        status.owner = self.name_of(inode.owner).to_owned();
        status.group = self.name_of(inode.group).to_owned();
        status.mode = inode.mode;
        status.modified_ms = inode.modified_ms;
        status.accessed_ms = inode.accessed_ms;
        if let Some(file) = &inode.file {
            status.length = self.length(id, file);
            status.replication = file.replication;
            status.block_size = file.block_size;
            status.is_being_written = self.writers().contains_key(&id);
        } else {
            status.is_directory = true;
            status.entries = self.directories.get(&id).map_or(0, Children::len) as u64;
        }
        Ok(status)
    }

    pub fn status(&self, caller: &Subject, path: &FsPath) -> FsResult<FileStatus> {
        self.describe(self.find(caller, path)?.reached)
    }

    /// As [`Self::reach`], for a path that must not be a directory.
    pub fn reach_file(&self, caller: &Subject, path: &FsPath, rights: Rights) -> FsResult<InodeId> {
        let id = self.find(caller, path)?.reached;
        self.file(id).map_err(|_| is_directory(path))?;
        self.check(caller, id, rights, path).map(|()| id)
    }

    pub fn list(
        &self,
        caller: &Subject,
        path: &FsPath,
        after: &str,
        page: usize,
    ) -> FsResult<Page<FileStatus>> {
        let id = self.find(caller, path)?.reached;
        self.page_of_children(caller, id, path, after, page)
    }

    pub fn list_inode(
        &self,
        caller: &Subject,
        id: InodeId,
        after: &str,
        page: usize,
    ) -> FsResult<Page<FileStatus>> {
        self.check_reachable(caller, id)?;
        self.page_of_children(caller, id, self.lazy_path_of(id), after, page)
    }

    fn page_of_children(
        &self,
        caller: &Subject,
        id: InodeId,
        path: impl Display,
        after: &str,
        page: usize,
    ) -> FsResult<Page<FileStatus>> {
        let children = self.directories.get(&id).ok_or_else(|| {
            ErrorKind::NotDirectory.because(format_args!("{path} is not a directory"))
        })?;
        self.check(caller, id, Rights::READ_EXECUTE, path)?;
        let mut rest = children.after(after, &self.stored.inodes);
        let items =
            rest.by_ref().take(page).map(|id| self.describe(id)).collect::<FsResult<_>>()?;
        Ok(Page { items, has_more: rest.next().is_some() })
    }

    pub fn begin_summary(&self, caller: &Subject, path: &FsPath) -> FsResult<TreeWalk<Summary>> {
        Ok(TreeWalk::new(self.find(caller, path)?.reached))
    }

    /// Does one slice, and returns the summary if that was the last.
    pub fn summarize(
        &self,
        walk: &mut TreeWalk<Summary>,
        caller: &Subject,
        path: &FsPath,
    ) -> FsResult<Option<Summary>> {
        self.check_exists(walk.top()).map_err(|_| not_found(path))?;
        walk.advance(self, &mut Budget::slice(), |id| {
            let mut own = Summary::default();
            if let Some(file) = &self.inode(id)?.file {
                own.files = 1;
                own.bytes = self.length(id, file);
                own.replicated_bytes = own.bytes.saturating_mul(file.replication.into());
            } else {
                self.check(caller, id, Rights::READ_EXECUTE, path)?;
                own.directories = 1;
            }
            Ok(own)
        })
    }
}

impl Total for Summary {
    fn add(&mut self, other: Self) {
        self.directories += other.directories;
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.replicated_bytes = self.replicated_bytes.saturating_add(other.replicated_bytes);
    }
}
