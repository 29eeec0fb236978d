//! A directory's entries, sorted by name. The names stay in the inodes, so an entry costs one id,
//! and the list is cut into runs, so a change moves few of them however large the directory is.

use verbline_protocol::InodeId;

use super::inodes::Inodes;

const MAX_RUN: usize = if cfg!(test) { 4 } else { 512 };

#[derive(Debug, Default)]
pub(super) struct Entries {
    /// None is empty.
    runs: Vec<Vec<InodeId>>,
    count: usize,
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Entries {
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

    /// The run for `name`, and the result of a binary search in it.
    fn search(&self, name: &str, inodes: &Inodes) -> (usize, Result<usize, usize>) {
        let later_runs = self.runs.get(1..).unwrap_or_default();
        let run = later_runs.partition_point(|run| inodes.name(run[0]) <= name);
        (
            run,
            self.runs
                .get(run)
                .map_or(Err(0), |ids| ids.binary_search_by(|&id| inodes.name(id).cmp(name))),
        )
    }

    pub fn get(&self, name: &str, inodes: &Inodes) -> Option<InodeId> {
        let (run, place) = self.search(name, inodes);
        place.ok().map(|place| self.runs[run][place])
    }

    pub fn after<'a>(
        &'a self,
        name: &str,
        inodes: &Inodes,
    ) -> impl Iterator<Item = InodeId> + use<'a> {
        let (run, place) = self.search(name, inodes);
        self.runs[run..]
            .iter()
            .flatten()
            .copied()
            .skip(place.map_or_else(|gap| gap, |found| found + 1))
    }

    /// Adds an inode under the name that it has, and returns the one that had that name.
    pub fn insert(&mut self, id: InodeId, inodes: &Inodes) -> Option<InodeId> {
        match self.search(inodes.name(id), inodes) {
            (run, Ok(place)) => return Some(std::mem::replace(&mut self.runs[run][place], id)),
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
        let (run, Ok(place)) = self.search(name, inodes) else { return None };
        let id = self.runs[run].remove(place);
        if self.runs[run].is_empty() {
            self.runs.remove(run);
        }
        self.count -= 1;
        Some(id)
    }
}
