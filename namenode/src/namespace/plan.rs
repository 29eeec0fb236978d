//! Checks requests to change the tree. Each returns the edit that carries it out, or `None` if the
//! namespace is as asked already.

use std::collections::HashSet;
use std::time::Duration;

use verbline_protocol::{Attributes, ErrorKind, FsError, FsPath, FsResult, InodeId, NewFile};

use super::access::PathWalk;
use super::inodes::MAX_BLOCKS_PER_FILE;
use super::{Namespace, Rights, Subject, is_directory, not_found, public_name};
use crate::edit::{self, Action};
use crate::settings::Protection;

/// Names of users and groups are kept for good.
const MAX_PRINCIPALS: usize = 1 << 20;
/// The most files that one concat may join to its target.
const MOST_SOURCES: usize = 10_000;
/// Whoever makes a parent on the way can use it.
const OWNER_RIGHTS: u16 = 0o700;

/// The edit that carries a request out, `None` if it needs none, or why it is refused.
pub(crate) type Plan = FsResult<Option<Action>>;

fn exists(path: &FsPath) -> FsError {
    ErrorKind::AlreadyExists.because(format_args!("{path} already exists"))
}

/// The path without its last `count` names.
fn ancestor(path: &FsPath, count: usize) -> &str {
    path.as_str().rsplitn(count + 1, '/').last().unwrap_or_default()
}

/// The mode of a directory that is made for a new file: that of the directory `above` it, but
/// closed to the group, or to others, if the `file` is.
fn mode_above_file(above: u16, file: u16) -> u16 {
    let shut_out = [0o070, 0o007].into_iter().filter(|class| file & class == 0);
    shut_out.fold(above, |mode, class| mode & !class)
}

impl Namespace {
    /// Checks that the missing names of `path` can be made.
    fn check_creatable(
        &self,
        caller: &Subject,
        path: &FsPath,
        walk: &PathWalk<'_>,
        parents: bool,
    ) -> FsResult<()> {
        if !self.directories.contains_key(&walk.reached) {
            Err(ErrorKind::NotDirectory.because(format_args!(
                "{} is a file, not a directory",
                ancestor(path, walk.missing.len())
            )))
        } else if walk.missing.len() > 1 && !parents {
            Err(not_found(ancestor(path, 1)))
        } else {
            self.check(caller, walk.reached, Rights::WRITE, path)
        }
    }

    fn check_not_being_written(&self, id: InodeId, path: &FsPath) -> FsResult<()> {
        let Some(writer) = self.writers().get(&id) else { return Ok(()) };
        let holder = public_name(&writer.holder);
        Err(ErrorKind::AnotherWriter.because(format_args!("{path} is being written by {holder}")))
    }

    fn check_principal(&self, name: &str) -> FsResult<()> {
        if self.principals.len() < MAX_PRINCIPALS || self.principals.contains_key(name) {
            return Ok(());
        }
        Err(ErrorKind::NoSpace.because(format_args!(
            "a file system can know {MAX_PRINCIPALS} users and groups at most"
        )))
    }

    fn plan_creation(
        &self,
        caller: &Subject,
        parent: InodeId,
        names: &[&str],
        mode: u16,
        file: Option<edit::NewFile>,
    ) -> Plan {
        self.check_principal(&caller.name)?;
        let inherited =
            if file.is_some() { mode_above_file(self.inode(parent)?.mode, mode) } else { mode };
        Ok(Some(Action::Create(edit::Create {
            parent: parent.0,
            names: names.iter().map(|&name| name.to_owned()).collect(),
            first_inode: self.stored.last_inode + 1,
            owner: caller.name.clone(),
            mode: mode.into(),
            file,
            parents_mode: (inherited | OWNER_RIGHTS).into(),
        })))
    }

    pub fn plan_directory(
        &self,
        caller: &Subject,
        path: &FsPath,
        mode: u16,
        parents: bool,
    ) -> Plan {
        let walk = self.walk(caller, path)?;
        if walk.missing.is_empty() {
            return if parents && self.directories.contains_key(&walk.reached) {
                Ok(None)
            } else {
                Err(exists(path))
            };
        }
        self.check_creatable(caller, path, &walk, parents)?;
        self.plan_creation(caller, walk.reached, &walk.missing, mode, None)
    }

    pub fn plan_file(&self, caller: &Subject, path: &FsPath, new: &NewFile) -> Plan {
        let walk = self.walk(caller, path)?;
        let file = Some(edit::NewFile {
            replication: new.replication.into(),
            block_size: new.block_size,
            holder: new.holder.clone(),
        });
        if !walk.missing.is_empty() {
            self.check_creatable(caller, path, &walk, new.parents)?;
            return self.plan_creation(caller, walk.reached, &walk.missing, new.mode, file);
        }
        let (parent, name) = walk
            .entry
            .filter(|_| !self.directories.contains_key(&walk.reached))
            .ok_or_else(|| is_directory(path))?;
        self.check(caller, parent, Rights::WRITE, path)?;
        if !new.overwrite {
            self.check_not_being_written(walk.reached, path)?;
            return Err(exists(path));
        }
        self.check(caller, walk.reached, Rights::WRITE, path)?;
        self.check_removable(caller, walk.reached, path)?;
        self.plan_creation(caller, parent, &[name], new.mode, file)
    }

    pub fn plan_append(&self, caller: &Subject, path: &FsPath, holder: &str) -> Plan {
        let file = self.reach_file(caller, path, Rights::WRITE)?;
        self.check_not_being_written(file, path)?;
        Ok(Some(Action::OpenForAppend(edit::OpenForAppend {
            file: file.0,
            holder: holder.to_owned(),
        })))
    }

    pub fn plan_concat(&self, caller: &Subject, target: &FsPath, sources: &[FsPath]) -> Plan {
        let invalid = |problem: String| Err(ErrorKind::InvalidArgument.because(problem));
        if !(1..=MOST_SOURCES).contains(&sources.len()) {
            return invalid(format!("concat takes 1 to {MOST_SOURCES} sources"));
        }
        let id = self.reach_file(caller, target, Rights::WRITE)?;
        self.check_not_being_written(id, target)?;
        let file = self.file(id)?;
        let mut blocks = file.blocks.len();
        let mut seen = HashSet::from([id]);
        let mut inodes = Vec::new();
        for path in sources {
            let source = self.reach_file(caller, path, Rights::READ)?;
            self.check_removable(caller, source, path)?;
            self.check_not_being_written(source, path)?;
            if !seen.insert(source) {
                return invalid(format!("concat names {path} twice"));
            }
            if self.file(source)?.block_size > file.block_size {
                return invalid(format!("{path} has a larger block size than {target}"));
            }
            blocks += self.file(source)?.blocks.len();
            inodes.push(source.0);
        }
        if blocks >= MAX_BLOCKS_PER_FILE {
            return invalid(format!("a file can have {MAX_BLOCKS_PER_FILE} blocks at most"));
        }
        Ok(Some(Action::Concat(edit::Concat { file: id.0, sources: inodes })))
    }

    pub fn plan_rename(
        &self,
        caller: &Subject,
        from: &FsPath,
        to: &FsPath,
        overwrite: bool,
    ) -> Plan {
        let source = self.find(caller, from)?;
        let target = self.walk(caller, to)?;
        let moves_directory = self.directories.contains_key(&source.reached);
        let Some((from_parent, from_name)) =
            source.entry.filter(|_| !(moves_directory && to.is_below(from)))
        else {
            return Err(ErrorKind::OwnSubtree
                .because(format_args!("{from} cannot move into itself, to {to}")));
        };
        self.check_removable(caller, source.reached, from)?;
        let (to_parent, to_name) = if let Some(&name) = target.missing.last() {
            self.check_creatable(caller, to, &target, false)?;
            (target.reached, name)
        } else if !overwrite {
            return Err(exists(to));
        } else if from == to {
            return Ok(None);
        } else {
            self.check_removable(caller, target.reached, to)?;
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
        match (self.directories.contains_key(&id), by_directory) {
            (true, true) => self.check_empty(id, path),
            (true, false) => Err(is_directory(path)),
            (false, true) => Err(ErrorKind::NotDirectory
                .because(format_args!("{path} is a file, which a directory cannot replace"))),
            (false, false) => Ok(()),
        }
    }

    pub(super) fn has_children(&self, id: InodeId) -> bool {
        self.directories.get(&id).is_some_and(|children| children.len() > 0)
    }

    fn check_empty(&self, id: InodeId, path: &FsPath) -> FsResult<()> {
        if self.has_children(id) {
            Err(ErrorKind::NotEmpty.because(format_args!("{path} is not empty")))
        } else {
            Ok(())
        }
    }

    /// What is below `path` is left to a [`DeleteCheck`](super::DeleteCheck).
    pub fn plan_delete(&self, caller: &Subject, path: &FsPath, recursive: bool) -> Plan {
        let walk = self.find(caller, path)?;
        let (parent, name) = walk
            .entry
            .ok_or_else(|| ErrorKind::PermissionDenied.because("the root cannot be deleted"))?;
        if !recursive {
            self.check_empty(walk.reached, path)?;
        }
        self.check_removable(caller, walk.reached, path)?;
        Ok(Some(Action::Delete(edit::Delete { parent: parent.0, name: name.to_owned() })))
    }

    pub fn plan_delete_inode(&self, caller: &Subject, file: InodeId) -> Plan {
        self.check_reachable(caller, file)?;
        self.file(file)?;
        self.check_removable(caller, file, self.lazy_path_of(file))?;
        let inode = self.inode(file)?;
        let delete = edit::Delete { parent: inode.parent.0, name: inode.name.to_string() };
        Ok(Some(Action::Delete(delete)))
    }

    /// Records a read, unless the access time is within `precision` of it.
    pub fn plan_access(&self, file: InodeId, now_ms: u64, precision: Duration) -> Plan {
        self.check_exists(file)?;
        let age = Duration::from_millis(now_ms.saturating_sub(self.inode(file)?.accessed_ms));
        if age <= precision {
            return Ok(None);
        }
        Ok(Some(Action::SetAttributes(edit::SetAttributes {
            inode: file.0,
            accessed_ms: Some(now_ms),
            ..edit::SetAttributes::default()
        })))
    }

    /// Refuses to delete or move `path` if a protected directory with entries would go with it.
    /// This holds for superusers too.
    pub fn check_unprotected(&self, protection: &Protection, path: &FsPath) -> FsResult<()> {
        let is_lost = |directory: &&FsPath| *directory == path || directory.is_below(path);
        let is_inside = protection.covers_subdirectories
            && protection.directories.iter().any(|directory| path.is_below(directory));
        let mut at_stake =
            protection.directories.iter().filter(is_lost).chain(is_inside.then_some(path));
        let is_in_use =
            |directory: &&FsPath| self.look_up(directory).is_some_and(|id| self.has_children(id));
        match at_stake.find(is_in_use) {
            Some(directory) => Err(ErrorKind::PermissionDenied.because(format_args!(
                "Cannot delete/rename non-empty protected directory {directory} \
                 (fs.protected.directories)"
            ))),
            None => Ok(()),
        }
    }

    pub fn plan_attributes(&self, caller: &Subject, path: &FsPath, new: &Attributes) -> Plan {
        let id = self.find(caller, path)?.reached;
        if new.replication.is_some() {
            self.file(id).map_err(|_| is_directory(path))?;
        }
        if new.replication.is_some() || new.modified_ms.or(new.accessed_ms).is_some() {
            self.check(caller, id, Rights::WRITE, path)?;
        }
        if (new.owner.is_some() || new.group.is_some() || new.mode.is_some())
            && !self.owns(caller, id)
        {
            return Err(caller.denied(format_args!(" is not the owner of inode={path}")));
        }
        if !caller.is_superuser {
            if new.owner.as_ref().is_some_and(|owner| *owner != caller.name) {
                return Err(
                    caller.denied(format_args!(" is not a superuser, and cannot give {path} away"))
                );
            }
            if let Some(group) = new.group.as_ref().filter(|group| !caller.is_in(group)) {
                return Err(caller.denied(format_args!(" does not belong to {group}")));
            }
        }
        new.owner.iter().chain(&new.group).try_for_each(|name| self.check_principal(name))?;
        let change = edit::SetAttributes {
            inode: id.0,
            owner: new.owner.clone(),
            group: new.group.clone(),
            mode: new.mode.map(u32::from),
            modified_ms: new.modified_ms,
            accessed_ms: new.accessed_ms,
            replication: new.replication.map(u32::from),
        };
        Ok((*new != Attributes::default()).then_some(Action::SetAttributes(change)))
    }
}
