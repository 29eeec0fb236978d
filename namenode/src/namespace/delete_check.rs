//! Checks that a caller may delete all of a tree, a slice at a time. What changes in the tree
//! meanwhile is checked again, so the verdict holds for the moment of the last slice.

use std::collections::{BTreeSet, VecDeque};

use verbline_protocol::{ErrorKind, FsPath, FsResult, InodeId};

use super::tree_walk::{Budget, TreeWalk};
use super::{Namespace, Rights, SLICE, Subject};
use crate::edit::{Action, Edit};

/// A check that falls further behind than this starts again.
const MOST_CHANGES: usize = 8 * SLICE;

/// The inodes of the latest edits that could stand in a deletion's way.
#[derive(Default)]
pub(crate) struct RecentChanges {
    inodes: VecDeque<InodeId>,
    /// How many there have ever been.
    count: u64,
}

impl RecentChanges {
    pub fn note(&mut self, edit: &Edit, inode: InodeId) {
        let may_matter = match &edit.action {
            Some(Action::Create(_) | Action::Rename(_)) => true,
            Some(Action::SetAttributes(new)) => {
                new.owner.is_some() || new.group.is_some() || new.mode.is_some()
            }
            _ => false,
        };
        if may_matter {
            if self.inodes.len() == MOST_CHANGES {
                self.inodes.pop_front();
            }
            self.inodes.push_back(inode);
            self.count += 1;
        }
    }

    /// `None` if some are forgotten.
    fn since(&self, count: u64) -> Option<impl Iterator<Item = InodeId>> {
        let first = self.inodes.len().checked_sub(usize::try_from(self.count - count).ok()?)?;
        Some(self.inodes.range(first..).copied())
    }
}

#[derive(Default)]
pub(crate) struct DeleteCheck {
    top: Option<InodeId>,
    changes_seen: u64,
    walk: Option<TreeWalk<()>>,
    /// The tops of the trees that are still to be walked.
    waiting: BTreeSet<InodeId>,
}

impl DeleteCheck {
    /// Does one slice, and returns whether the check has passed.
    pub fn advance(
        &mut self,
        namespace: &Namespace,
        recent: &RecentChanges,
        caller: &Subject,
        path: &FsPath,
    ) -> FsResult<bool> {
        if caller.is_superuser {
            return Ok(true);
        }
        let top = namespace.find(caller, path)?.reached;
        let check = |id| namespace.check_deletable(caller, id, path);
        let is_inside = |id| namespace.lineage(id).any(|above| above == top);
        match recent.since(self.changes_seen).filter(|_| self.top == Some(top)) {
            Some(changed) => {
                for id in changed.filter(|&id| namespace.inode(id).is_ok() && is_inside(id)) {
                    // A directory above may be new, or have its first entry.
                    let below_top = namespace.lineage(id).take_while(|&above| above != top);
                    below_top.chain([top]).try_for_each(check)?;
                    self.waiting.insert(id);
                }
            }
            None => *self = Self { top: Some(top), waiting: [top].into(), ..Self::default() },
        }
        self.changes_seen = recent.count;

        let mut budget = Budget::slice();
        while let Some(mut walk) =
            self.walk.take().or_else(|| self.waiting.pop_first().map(TreeWalk::new))
        {
            if !is_inside(walk.top()) {
                continue;
            }
            match walk.advance(namespace, &mut budget, check) {
                Ok(Some(())) if budget.is_spent() => return Ok(self.waiting.is_empty()),
                Ok(Some(())) => {}
                Ok(None) => {
                    self.walk = Some(walk);
                    return Ok(false);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

impl Namespace {
    fn check_deletable(&self, caller: &Subject, id: InodeId, path: &FsPath) -> FsResult<()> {
        self.check_removable(caller, id, path)?;
        if self.has_children(id) {
            self.check(caller, id, Rights::ALL, path)?;
        }
        Ok(())
    }
}
