//! A directory's children, sorted by name. The names stay in the inodes, so a child costs one id.
//! The list is cut into runs, so a change moves few ids however large the directory is.

use verbline_protocol::InodeId;

use super::inodes::Inodes;

pub(super) type Children = SortedRuns<512>;

#[derive(Debug, Default)]
pub(super) struct SortedRuns<const MAX_RUN: usize> {
    /// None is empty.
    runs: Vec<Vec<InodeId>>,
    count: usize,
}

impl<const MAX_RUN: usize> PartialEq for SortedRuns<MAX_RUN> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<const MAX_RUN: usize> SortedRuns<MAX_RUN> {
    /// `None` if two have the same name.
    pub fn of(ids: Vec<InodeId>, inodes: &Inodes) -> Option<Self> {
        let mut named: Vec<_> = ids.into_iter().map(|id| (inodes.name(id), id)).collect();
        named.sort_unstable();
        let runs = named.chunks(MAX_RUN).map(|run| run.iter().map(|(_, id)| *id).collect());
        named
            .is_sorted_by(|left, right| left.0 < right.0)
            .then(|| Self { runs: runs.collect(), count: named.len() })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = InodeId> {
        self.runs.iter().flatten().copied()
    }

    /// None is empty.
    pub fn into_runs(self) -> Vec<Vec<InodeId>> {
        self.runs
    }

    /// The run for `name`, and the result of a binary search in it.
    fn search(&self, name: &str, inodes: &Inodes) -> (usize, Result<usize, usize>) {
        let later_runs = self.runs.get(1..).unwrap_or_default();
        let run = later_runs.partition_point(|run| inodes.name(run[0]) <= name);
        let Some(ids) = self.runs.get(run) else { return (run, Err(0)) };
        (run, ids.binary_search_by(|&id| inodes.name(id).cmp(name)))
    }

    pub fn get(&self, name: &str, inodes: &Inodes) -> Option<InodeId> {
        let (run, index) = self.search(name, inodes);
        index.ok().map(|index| self.runs[run][index])
    }

    pub fn after<'a>(
        &'a self,
        name: &str,
        inodes: &Inodes,
    ) -> impl Iterator<Item = InodeId> + use<'a, MAX_RUN> {
        let (run, index) = self.search(name, inodes);
        self.runs[run..]
            .iter()
            .flatten()
            .copied()
            .skip(index.map_or_else(|gap| gap, |found| found + 1))
    }

    /// Adds an inode under the name that it has, and returns the one that had that name.
    pub fn insert(&mut self, id: InodeId, inodes: &Inodes) -> Option<InodeId> {
        match self.search(inodes.name(id), inodes) {
            (run, Ok(index)) => return Some(std::mem::replace(&mut self.runs[run][index], id)),
            _ if self.runs.is_empty() => self.runs = vec![vec![id]],
            (run, Err(gap)) => {
                let ids = &mut self.runs[run];
                ids.insert(gap, id);
                if ids.len() >= MAX_RUN {
                    let upper = ids.split_off(MAX_RUN / 2);
                    ids.shrink_to_fit();
                    self.runs.insert(run + 1, upper);
                }
            }
        }
        self.count += 1;
        None
    }

    pub fn remove(&mut self, name: &str, inodes: &Inodes) -> Option<InodeId> {
        let (run, Ok(index)) = self.search(name, inodes) else { return None };
        let id = self.runs[run].remove(index);
        if self.runs[run].is_empty() {
            self.runs.remove(run);
        }
        self.count -= 1;
        Some(id)
    }
}

#[test]
fn short_runs_behave_as_a_sorted_map() {
    use super::inodes::{Inode, Principal};

    let mut random = fastrand::Rng::with_seed(1);
    let mut inodes = Inodes::default();
    let mut runs = SortedRuns::<4>::default();
    let mut model = std::collections::BTreeMap::new();
    for id in (0..5000).map(InodeId) {
        let name = random.u8(..60).to_string();
        let nobody = Principal(0);
        assert_eq!(runs.get(&name, &inodes), model.get(&name).copied());
        let later = model.iter().filter(|(other, _)| **other > name).map(|(_, id)| *id);
        assert!(runs.after(&name, &inodes).eq(later));
        if random.u64(..5000) < id.0 {
            assert_eq!(runs.remove(&name, &inodes), model.remove(&name));
        } else {
            inodes.insert(
                id,
                Inode {
                    parent: id,
                    name: name.as_str().into(),
                    owner: nobody,
                    group: nobody,
                    mode: 0,
                    modified_ms: 0,
                    accessed_ms: 0,
                    file: None,
                },
            );
            assert_eq!(runs.insert(id, &inodes), model.insert(name, id));
        }
        assert_eq!(runs.len(), model.len());
        assert_eq!(
            SortedRuns::of(model.values().copied().collect(), &inodes).as_ref(),
            Some(&runs)
        );
    }
}
