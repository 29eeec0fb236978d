//! Visits a tree a slice at a time, while the namespace changes in between.
//!
//! A directory that is deleted meanwhile counts wholly or not at all. What is moved may be missed,
//! or visited twice.

use compact_str::CompactString;
use verbline_protocol::{FsResult, InodeId};

use super::{Namespace, SLICE};

/// Adding up so many blocks of a file costs as much as a visit.
const BLOCKS_PER_VISIT: usize = 64;
/// Likewise, checking that so many of the directories being visited are still there.
const LEVELS_PER_VISIT: usize = 4;

/// What visits add up to.
pub(super) trait Total: Default {
    fn add(&mut self, other: Self);
}

impl Total for () {
    fn add(&mut self, (): ()) {}
}

pub(crate) struct TreeWalk<T> {
    top: InodeId,
    /// From the top down. A list and no recursion, since renames can make a tree of any depth.
    levels: Vec<Level<T>>,
}

struct Level<T> {
    directory: InodeId,
    /// The last entry that was visited.
    after: CompactString,
    total: T,
}

/// How many more visits a slice may make.
pub(super) struct Budget(usize);

impl Budget {
    pub fn slice() -> Self {
        Self(SLICE)
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    fn spend(&mut self, visits: usize) {
        self.0 = self.0.saturating_sub(visits);
    }
}

impl<T> TreeWalk<T> {
    pub(super) fn new(top: InodeId) -> Self {
        Self { top, levels: Vec::new() }
    }

    pub(super) fn top(&self) -> InodeId {
        self.top
    }

    /// Returns the total once all is visited, and fails if the top is gone.
    pub(super) fn advance(
        &mut self,
        namespace: &Namespace,
        budget: &mut Budget,
        mut visit: impl FnMut(InodeId) -> FsResult<T>,
    ) -> FsResult<Option<T>>
    where
        T: Total,
    {
        namespace.check_exists(self.top)?;
        self.leave_lost_levels(namespace);
        budget.0 += self.levels.len() / LEVELS_PER_VISIT;
        if self.levels.is_empty() {
            budget.spend(1);
            let total = visit(self.top)?;
            self.levels.push(Level { directory: self.top, after: "".into(), total });
        }
        debug_assert_eq!(self.levels[0].directory, self.top, "the walk has left its tree");
        while let Some(level) = self.levels.last_mut() {
            match level.visit_children(namespace, budget, &mut visit)? {
                LevelStop::Below(lower) => self.levels.push(lower),
                LevelStop::OutOfBudget => break,
                LevelStop::End => {
                    let total = std::mem::take(&mut level.total);
                    self.levels.pop();
                    match self.levels.last_mut() {
                        Some(upper) => upper.total.add(total),
                        None => return Ok(Some(total)),
                    }
                }
            }
        }
        Ok(None)
    }

    fn leave_lost_levels(&mut self, namespace: &Namespace) {
        let is_lost = |pair: &[Level<T>]| {
            namespace
                .inode(pair[1].directory)
                .map_or(true, |lower| lower.parent != pair[0].directory)
        };
        if let Some(last_sound) = self.levels.windows(2).position(is_lost) {
            self.levels.truncate(last_sound + 1);
        }
    }
}

enum LevelStop<T> {
    Below(Level<T>),
    OutOfBudget,
    End,
}

impl<T: Total> Level<T> {
    fn visit_children(
        &mut self,
        namespace: &Namespace,
        budget: &mut Budget,
        visit: &mut impl FnMut(InodeId) -> FsResult<T>,
    ) -> FsResult<LevelStop<T>> {
        let Some(children) = namespace.directories.get(&self.directory) else {
            return Ok(LevelStop::End);
        };
        for id in children.after(&self.after, &namespace.stored.inodes) {
            if budget.is_spent() {
                return Ok(LevelStop::OutOfBudget);
            }
            let inode = namespace.inode(id)?;
            let total = visit(id)?;
            self.after.clone_from(&inode.name);
            let Some(file) = &inode.file else {
                budget.spend(1);
                return Ok(LevelStop::Below(Level { directory: id, after: "".into(), total }));
            };
            budget.spend(1 + file.blocks.len() / BLOCKS_PER_VISIT);
            self.total.add(total);
        }
        Ok(LevelStop::End)
    }
}
