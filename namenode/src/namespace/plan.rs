//! Checks requests against the namespace. Each returns the edit that carries it out, or `None`
//! if the namespace is as asked already.

use verbline_protocol::{
    Block, BlockId, ErrorKind, FsError, FsPath, FsResult, InodeId, Lease, NewFile,
};

use super::{File, Namespace, Walk, is_directory, not_found};
use crate::edit::{self, Action};

/// Keeps one file's list of blocks, and the time to walk it, bounded.
const MAX_BLOCKS_PER_FILE: usize = 1 << 20;

pub(crate) type Plan = FsResult<Option<Action>>;

fn exists(path: &FsPath) -> FsError {
    ErrorKind::AlreadyExists.because(format_args!("{path} already exists"))
}

/// The path without its last `count` names.
fn ancestor(path: &FsPath, count: usize) -> &str {
    path.as_str().rsplitn(count + 1, '/').last().unwrap_or_default()
}

fn out_of_step(lease: &Lease) -> FsError {
    ErrorKind::InvalidArgument.because(format_args!(
        "the writer of {} names another last block than the namenode has",
        lease.file
    ))
}

impl Namespace {
    /// Checks that the missing names of `path` can be made.
    fn check_room(&self, path: &FsPath, walk: &Walk<'_>, parents: bool) -> FsResult<()> {
        if self.children(walk.reached).is_none() {
            Err(ErrorKind::NotDirectory.because(format_args!(
                "{} is a file, not a directory",
                ancestor(path, walk.missing.len())
            )))
        } else if walk.missing.len() > 1 && !parents {
            Err(not_found(ancestor(path, 1)))
        } else {
            Ok(())
        }
    }

    fn check_not_being_written(&self, id: InodeId, path: &FsPath) -> FsResult<()> {
        match self.file(id).ok().and_then(|file| file.writer.as_ref()) {
            Some(writer) => Err(ErrorKind::AnotherWriter
                .because(format_args!("{path} is being written by {}", writer.holder))),
            None => Ok(()),
        }
    }

    fn creation(
        &self,
        parent: InodeId,
        names: &[&str],
        owner: &str,
        mode: u16,
        file: Option<edit::NewFile>,
    ) -> Plan {
        Ok(Some(Action::Create(edit::Create {
            parent: parent.0,
            names: names.iter().map(|&name| name.to_owned()).collect(),
            first_inode: self.last_inode + 1,
            owner: owner.to_owned(),
            mode: mode.into(),
            file,
        })))
    }

    pub fn plan_directory(&self, path: &FsPath, owner: &str, mode: u16, parents: bool) -> Plan {
        let walk = self.walk(path);
        if walk.missing.is_empty() {
            return if parents && self.children(walk.reached).is_some() {
                Ok(None)
            } else {
                Err(exists(path))
            };
        }
        self.check_room(path, &walk, parents)?;
        self.creation(walk.reached, &walk.missing, owner, mode, None)
    }

    pub fn plan_file(&self, path: &FsPath, owner: &str, new: &NewFile) -> Plan {
        let walk = self.walk(path);
        let file = Some(edit::NewFile {
            replication: new.replication.into(),
            block_size: new.block_size,
            holder: new.holder.clone(),
        });
        if !walk.missing.is_empty() {
            self.check_room(path, &walk, new.parents)?;
            return self.creation(walk.reached, &walk.missing, owner, new.mode, file);
        }
        let (parent, name) = walk
            .entry
            .filter(|_| self.children(walk.reached).is_none())
            .ok_or_else(|| is_directory(path))?;
        self.check_not_being_written(walk.reached, path)?;
        if new.overwrite {
            self.creation(parent, &[name], owner, new.mode, file)
        } else {
            Err(exists(path))
        }
    }

    pub fn plan_rename(&self, from: &FsPath, to: &FsPath, overwrite: bool) -> Plan {
        let (source, target) = (self.find(from)?, self.walk(to));
        let moves_directory = self.children(source.reached).is_some();
        let Some((from_parent, from_name)) =
            source.entry.filter(|_| !(moves_directory && to.is_below(from)))
        else {
            return Err(ErrorKind::OwnSubtree
                .because(format_args!("{from} cannot move into itself, to {to}")));
        };
        let (to_parent, to_name) = if let Some(&name) = target.missing.last() {
            self.check_room(to, &target, false)?;
            (target.reached, name)
        } else if !overwrite {
            return Err(exists(to));
        } else if from == to {
            return Ok(None);
        } else {
            self.check_replaceable(target.reached, to, moves_directory)?;
            target.entry.ok_or_else(|| exists(to))?
        };
        Ok(Some(Action::Rename(edit::Rename {
            from_parent: from_parent.0,
            from_name: from_name.to_owned(),
            to_parent: to_parent.0,
            to_name: to_name.to_owned(),
        })))
    }

    fn check_replaceable(&self, id: InodeId, path: &FsPath, by_directory: bool) -> FsResult<()> {
        match (self.children(id), by_directory) {
            (Some(_), true) => self.check_empty(id, path),
            (Some(_), false) => Err(is_directory(path)),
            (None, true) => Err(ErrorKind::NotDirectory
                .because(format_args!("{path} is a file, which a directory cannot replace"))),
            (None, false) => self.check_not_being_written(id, path),
        }
    }

    fn check_empty(&self, id: InodeId, path: &FsPath) -> FsResult<()> {
        match self.children(id) {
            Some(children) if !children.is_empty() => {
                Err(ErrorKind::NotEmpty.because(format_args!("{path} is not empty")))
            }
            _ => Ok(()),
        }
    }

    pub fn plan_delete(&self, path: &FsPath, recursive: bool) -> Plan {
        let walk = self.find(path)?;
        let (parent, name) = walk
            .entry
            .ok_or_else(|| ErrorKind::PermissionDenied.because("the root cannot be deleted"))?;
        if !recursive {
            self.check_empty(walk.reached, path)?;
        }
        Ok(Some(Action::Delete(edit::Delete { parent: parent.0, name: name.to_owned() })))
    }

    pub fn plan_replication(&self, path: &FsPath, replication: u16) -> Plan {
        let file = self.open(path)?.0.inode.0;
        Ok(Some(Action::SetReplication(edit::SetReplication {
            file,
            replication: replication.into(),
        })))
    }

    /// The file that `lease` is writing.
    pub fn leased(&self, lease: &Lease) -> FsResult<&File> {
        let lost = |why| {
            ErrorKind::LeaseLost
                .because(format_args!("the file being written ({}) {why}", lease.file))
        };
        let file = self.file(lease.file).map_err(|_| lost("has been deleted or replaced"))?;
        match &file.writer {
            Some(writer) if writer.holder == lease.holder => Ok(file),
            _ => Err(lost("is not open to this writer")),
        }
    }

    /// The length with which `claimed` finishes the file's pending block, or 0 if there is none.
    fn finishing_length(file: &File, lease: &Lease, claimed: Option<Block>) -> FsResult<u64> {
        match (file.pending(), claimed) {
            (None, claimed) if claimed == file.blocks.last().copied() => Ok(0),
            (Some(pending), Some(claimed))
                if (pending.id, pending.stamp) == (claimed.id, claimed.stamp) =>
            {
                match claimed.length {
                    length if (1..=file.block_size).contains(&length) => Ok(length),
                    length => Err(ErrorKind::InvalidArgument
                        .because(format_args!("{} cannot have {length} bytes", claimed.id))),
                }
            }
            _ => Err(out_of_step(lease)),
        }
    }

    pub fn plan_add_block(&self, lease: &Lease, previous: Option<Block>) -> Plan {
        let file = self.leased(lease)?;
        if file.pending().is_some() && previous == file.blocks.last().copied() {
            return Ok(None);
        }
        if file.blocks.len() + 1 >= MAX_BLOCKS_PER_FILE {
            return Err(ErrorKind::NoSpace.because(format_args!(
                "a file can have {MAX_BLOCKS_PER_FILE} blocks at most; raise dfs.blocksize"
            )));
        }
        let previous_length = Self::finishing_length(file, lease, previous)?;
        // A namenode restored from an old copy may repeat a block's id, but not with the same stamp.
        let stamp = (self.last_stamp + 1).max(self.history.last().term.saturating_mul(1000));
        Ok(Some(Action::AddBlock(edit::AddBlock {
            file: lease.file.0,
            previous_length,
            block: self.last_block + 1,
            stamp,
        })))
    }

    pub fn plan_abandon_block(&self, lease: &Lease, block: BlockId) -> Plan {
        let is_pending = self.leased(lease)?.pending().is_some_and(|pending| pending.id == block);
        Ok(is_pending.then_some(Action::AbandonBlock(edit::AbandonBlock { file: lease.file.0 })))
    }

    pub fn plan_complete(&self, lease: &Lease, last: Option<Block>) -> Plan {
        if self
            .file(lease.file)
            .is_ok_and(|file| file.writer.is_none() && file.blocks.last().copied() == last)
        {
            return Ok(None);
        }
        let last_length = Self::finishing_length(self.leased(lease)?, lease, last)?;
        Ok(Some(Action::Complete(edit::Complete { file: lease.file.0, last_length })))
    }
}
