//! Answers questions about files and directories.

use verbline_protocol::{ErrorKind, FileStatus, FsPath, FsResult, InodeId, Page, Summary};

use super::{Caller, Entries, File, Namespace, Rights, is_directory};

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
        let file = inode.file.as_ref();
        Ok(FileStatus {
            inode: id,
            name: inode.name.to_string(),
            is_directory: file.is_none(),
            entries: self.directories.get(&id).map_or(0, Entries::len) as u64,
            length: file.map_or(0, |file| self.length(id, file)),
            replication: file.map_or(0, |file| file.replication),
            block_size: file.map_or(0, |file| file.block_size),
            is_being_written: self.writers().contains_key(&id),
            owner: self.name_of(inode.owner).to_owned(),
            group: self.name_of(inode.group).to_owned(),
            mode: inode.mode,
            modified_ms: inode.modified_ms,
            accessed_ms: inode.accessed_ms,
        })
    }

    pub fn status(&self, caller: &Caller, path: &FsPath) -> FsResult<FileStatus> {
        self.describe(self.find(caller, path)?.reached)
    }

    /// As [`Self::reach`], for a path that must not be a directory.
    pub fn reach_file(&self, caller: &Caller, path: &FsPath, rights: Rights) -> FsResult<InodeId> {
        let id = self.find(caller, path)?.reached;
        self.file(id).map_err(|_| is_directory(path))?;
        self.check(caller, id, rights, path).map(|()| id)
    }

    pub fn list(
        &self,
        caller: &Caller,
        path: &FsPath,
        after: &str,
        page: usize,
    ) -> FsResult<Page<FileStatus>> {
        let id = self.find(caller, path)?.reached;
        let entries = self.directories.get(&id).ok_or_else(|| {
            ErrorKind::NotDirectory.because(format_args!("{path} is not a directory"))
        })?;
        self.check(caller, id, Rights::READ_EXECUTE, path)?;
        let mut rest = entries.after(after, &self.stored.inodes);
        let items =
            rest.by_ref().take(page).map(|id| self.describe(id)).collect::<FsResult<_>>()?;
        Ok(Page { items, has_more: rest.next().is_some() })
    }

    pub fn summarize(&self, caller: &Caller, path: &FsPath) -> FsResult<Summary> {
        let mut summary = Summary::default();
        for id in self.subtree(self.find(caller, path)?.reached) {
            let Some(file) = &self.inode(id)?.file else {
                self.check(caller, id, Rights::READ_EXECUTE, path)?;
                summary.directories += 1;
                continue;
            };
            let length = self.length(id, file);
            summary.files += 1;
            summary.bytes = summary.bytes.saturating_add(length);
            summary.replicated_bytes = summary
                .replicated_bytes
                .saturating_add(length.saturating_mul(file.replication.into()));
        }
        Ok(summary)
    }
}
