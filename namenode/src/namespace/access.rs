//! Follows paths, and checks owners, groups and modes by HDFS's rules and in its words.

use std::fmt::{self, Display};
use std::sync::Arc;

use verbline_protocol::{ErrorKind, FsError, FsPath, FsResult, InodeId};

use super::{Namespace, ROOT, not_found};

const STICKY: u16 = 0o1000;

/// The user who makes a call, as permissions see them.
#[derive(Debug, Clone)]
pub(crate) struct Subject {
    pub name: String,
    pub groups: Arc<[String]>,
    /// Passes every check.
    pub is_superuser: bool,
    /// False with permissions off: ownership may still be checked, but no mode stands in the way.
    pub heeds_modes: bool,
}

/// One digit of a mode.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rights(u8);

impl Rights {
    pub const EXECUTE: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const READ: Self = Self(4);
    pub const READ_EXECUTE: Self = Self(5);
    pub const ALL: Self = Self(7);

    pub fn new(bits: u8) -> Option<Self> {
        (bits <= Self::ALL.0).then_some(Self(bits))
    }
}

impl Display for Rights {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            "NONE",
            "EXECUTE",
            "WRITE",
            "WRITE_EXECUTE",
            "READ",
            "READ_EXECUTE",
            "READ_WRITE",
            "ALL",
        ];
        out.write_str(names[usize::from(self.0)])
    }
}

impl Subject {
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub fn denied(&self, why: impl Display) -> FsError {
        ErrorKind::PermissionDenied
            .because(format_args!("Permission denied: user={}{why}", self.name))
    }
}

struct PathOf<'a> {
    namespace: &'a Namespace,
    id: InodeId,
}

impl Display for PathOf<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.id == ROOT {
            return out.write_str("/");
        }
        out.write_str(&self.namespace.path_of(self.id))
    }
}

/// How far a path leads.
pub(super) struct PathWalk<'path> {
    /// The last inode on the path that exists.
    pub reached: InodeId,
    /// Its directory and name, unless it is the root.
    pub entry: Option<(InodeId, &'path str)>,
    /// The names after it.
    pub missing: Vec<&'path str>,
}

impl Namespace {
    /// Follows `path` as far as it exists. The caller must be allowed through each directory.
    pub(super) fn walk<'path>(
        &self,
        caller: &Subject,
        path: &'path FsPath,
    ) -> FsResult<PathWalk<'path>> {
        let mut reached = ROOT;
        let mut entry = None;
        let mut names = path.names().peekable();
        while let Some(&name) = names.peek()
            && let Some(children) = self.directories.get(&reached)
        {
            self.check(caller, reached, Rights::EXECUTE, path)?;
            let Some(child) = children.get(name, &self.stored.inodes) else { break };
            entry = Some((reached, name));
            reached = child;
            names.next();
        }
        Ok(PathWalk { reached, entry, missing: names.collect() })
    }

    /// As [`Self::walk`], for a path that must exist.
    pub(super) fn find<'path>(
        &self,
        caller: &Subject,
        path: &'path FsPath,
    ) -> FsResult<PathWalk<'path>> {
        let walk = self.walk(caller, path)?;
        if walk.missing.is_empty() { Ok(walk) } else { Err(not_found(path)) }
    }

    /// The inode at `path`, whatever the modes on the way.
    pub(super) fn look_up(&self, path: &FsPath) -> Option<InodeId> {
        path.names().try_fold(ROOT, |directory, name| {
            self.directories.get(&directory)?.get(name, &self.stored.inodes)
        })
    }

    /// The inode at `path`, if the caller has `rights` to it.
    pub fn reach(&self, caller: &Subject, path: &FsPath, rights: Rights) -> FsResult<InodeId> {
        let id = self.find(caller, path)?.reached;
        self.check(caller, id, rights, path).map(|()| id)
    }

    /// Checks what opening the file by its present path would.
    pub fn check_readable(&self, caller: &Subject, file: InodeId) -> FsResult<()> {
        self.check_reachable(caller, file)?;
        self.check(caller, file, Rights::READ, self.lazy_path_of(file))
    }

    /// Checks what following an inode's present path would. A refusal does not give that path away.
    pub fn check_reachable(&self, caller: &Subject, id: InodeId) -> FsResult<()> {
        self.check_exists(id)?;
        if caller.is_superuser || id == ROOT {
            return Ok(());
        }
        let mut above = self.lineage(id).skip(1).chain([ROOT]);
        above.try_for_each(|directory| self.check(caller, directory, Rights::EXECUTE, id))
    }

    /// An inode and the directories above it, without the root.
    pub(super) fn lineage(&self, id: InodeId) -> impl Iterator<Item = InodeId> {
        std::iter::successors(Some(id), |&id| Some(self.stored.inodes.get(id)?.parent))
            .take_while(|&id| id != ROOT)
    }

    /// For messages.
    pub fn path_of(&self, id: InodeId) -> String {
        let names: Vec<_> = self.lineage(id).map(|id| self.stored.inodes.name(id)).collect();
        names.iter().rev().flat_map(|name| ["/", name]).collect()
    }

    /// As [`Self::path_of`], at no cost unless a message is made.
    pub(super) fn lazy_path_of(&self, id: InodeId) -> impl Display {
        PathOf { namespace: self, id }
    }

    /// `asked` is the path of the call, which a refusal names.
    pub(super) fn check(
        &self,
        caller: &Subject,
        id: InodeId,
        rights: Rights,
        asked: impl Display,
    ) -> FsResult<()> {
        if caller.is_superuser || !caller.heeds_modes {
            return Ok(());
        }
        let inode = self.inode(id)?;
        let granted = if self.name_of(inode.owner) == caller.name {
            inode.mode >> 6
        } else if caller.is_in(self.name_of(inode.group)) {
            inode.mode >> 3
        } else {
            inode.mode
        };
        if granted as u8 & rights.0 == rights.0 {
            return Ok(());
        }
        let status = self.describe(id)?;
        Err(caller.denied(format_args!(
            ", access={rights}, inode=\"{asked}\":{}:{}:{}",
            status.owner,
            status.group,
            status.permissions()
        )))
    }

    pub(super) fn owns(&self, caller: &Subject, id: InodeId) -> bool {
        caller.is_superuser
            || self.inode(id).is_ok_and(|inode| self.name_of(inode.owner) == caller.name)
    }

    /// Checks that the caller may take an inode out of its directory.
    pub(super) fn check_removable(
        &self,
        caller: &Subject,
        id: InodeId,
        asked: impl Display,
    ) -> FsResult<()> {
        let parent = self.inode(id)?.parent;
        self.check(caller, parent, Rights::WRITE, asked)?;
        if self.inode(parent)?.mode & STICKY == 0
            || self.owns(caller, id)
            || self.owns(caller, parent)
        {
            return Ok(());
        }
        Err(caller.denied(format_args!(
            " owns neither {} nor its directory, which has the sticky bit",
            self.path_of(id)
        )))
    }

    /// An inode and all below it. With a list instead of recursion, since renames can make a tree
    /// of any depth.
    pub(super) fn subtree(&self, top: InodeId) -> impl Iterator<Item = InodeId> {
        let mut unvisited = vec![top];
        std::iter::from_fn(move || {
            let id = unvisited.pop()?;
            unvisited
                .extend(self.directories.get(&id).into_iter().flat_map(|children| children.iter()));
            Some(id)
        })
    }
}
