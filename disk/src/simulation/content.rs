//! What a simulated file or folder holds: once in the cache, and once on the disk.

use std::collections::BTreeMap;

use fastrand::Rng;

const SECTOR: usize = 512;

/// An index into the disk's files or folders.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Node {
    File(usize),
    Folder(usize),
}

#[derive(Clone, Default)]
pub(super) struct FileContent {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    /// Each version that a sector has had since the last sync.
    sectors: BTreeMap<usize, Vec<Vec<u8>>>,
    /// Each length likewise.
    lengths: Vec<usize>,
    /// Up to here it can grow on a full disk.
    pub reserved: usize,
    /// How many descriptors it has.
    pub descriptors: usize,
}

impl FileContent {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if end > self.cached.len() {
            self.set_length(end);
        }
        self.cached[offset..end].copy_from_slice(bytes);
        self.mark_dirty(offset, end);
    }

    pub fn set_length(&mut self, length: usize) {
        let before = self.cached.len();
        self.cached.resize(length, 0);
        self.lengths.push(length);
        // What is cut off reads as zeros if the file grows again.
        self.mark_dirty(length, before);
    }

    /// Records the present version of each sector that has any of the bytes `start..end`.
    fn mark_dirty(&mut self, start: usize, end: usize) {
        for sector in (start / SECTOR..end.div_ceil(SECTOR)).filter(|_| start < end) {
            let mut version = self.cached.chunks(SECTOR).nth(sector).unwrap_or_default().to_vec();
            version.resize(SECTOR, 0);
            self.sectors.entry(sector).or_default().push(version);
        }
    }

    /// `pick` chooses which of so many versions reaches the disk, if any does. The others are
    /// forgotten, as Linux forgets them after a failed sync.
    fn write_back(&mut self, length: usize, mut pick: impl FnMut(usize) -> Option<usize>) {
        self.durable.resize(length, 0);
        for (sector, versions) in std::mem::take(&mut self.sectors) {
            let picked = pick(versions.len());
            if let Some(on_disk) = self.durable.chunks_mut(SECTOR).nth(sector)
                && let Some(version) = picked
            {
                on_disk.copy_from_slice(&versions[version][..on_disk.len()]);
            }
        }
        self.lengths.clear();
    }

    pub fn sync(&mut self) {
        self.write_back(self.cached.len(), |count| Some(count - 1));
    }

    pub fn fail_to_sync(&mut self, random: &mut Rng) {
        self.write_back(self.cached.len(), |count| {
            Some(random.usize(..=count)).filter(|&version| version < count)
        });
    }

    pub fn durable_length(&self) -> usize {
        self.durable.len()
    }

    /// Damages one byte, in the cache too, as if that had been read again.
    pub fn rot(&mut self, offset: usize) {
        for bytes in [&mut self.durable, &mut self.cached] {
            if let Some(byte) = bytes.get_mut(offset) {
                *byte = !*byte;
            }
        }
    }

    pub fn drop_cache(&mut self) {
        if self.sectors.is_empty() && self.lengths.is_empty() {
            self.cached.clone_from(&self.durable);
        }
    }

    /// Each change has the chance `kept` of having reached the disk.
    pub fn lose_power(&mut self, kept: f64, random: &mut Rng) {
        let mut pick = |count| (0..count).rev().find(|_| random.f64() < kept);
        let length =
            pick(self.lengths.len()).map_or(self.durable.len(), |index| self.lengths[index]);
        self.write_back(length, pick);
        self.drop_cache();
    }
}

/// Names that are set or removed together.
pub(super) type Change = Vec<(String, Option<Node>)>;

#[derive(Clone, Default)]
pub(super) struct FolderContent {
    pub cached: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Change>,
}

fn apply(entries: &mut BTreeMap<String, Node>, change: &Change) {
    for (name, node) in change {
        match node {
            Some(node) => entries.insert(name.clone(), *node),
            None => entries.remove(name),
        };
    }
}

impl FolderContent {
    pub fn change(&mut self, change: Change) {
        apply(&mut self.cached, &change);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.durable.clone_from(&self.cached);
    }

    pub fn lose_power(&mut self, kept: f64, random: &mut Rng) {
        for change in std::mem::take(&mut self.unsynced).iter().filter(|_| random.f64() < kept) {
            apply(&mut self.durable, change);
        }
        self.cached.clone_from(&self.durable);
    }
}
