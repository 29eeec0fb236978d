//! The replicas that this datanode has, in memory. It does no I/O.
//!
//! Each block has at most one *listed* replica, which readers and the namenodes see. Any others are
//! *spares*. Only the holder of a block's claim changes its files, and the claim's end has the
//! block reported. Only the loss of a volume takes a claimed block's entry away from its holder.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use verbline_protocol::checksum::Prefix;
use verbline_protocol::{Block, BlockId, GenerationStamp, REPORT_PAGE, Replica, ReplicaState};

use super::name::{ReplicaName, Suffix};
use super::replica_file::ReplicaFile;
use super::unreported::{Change, Unreported};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Entry {
    pub replica: Replica,
    pub volume: usize,
    /// After a failure, this may not be what the replica's state would suggest.
    pub suffix: Suffix,
    /// Whether a copy has taken its place.
    pub is_replaced: bool,
}

impl Entry {
    pub fn new(replica: Replica, volume: usize, suffix: Suffix) -> Self {
        Self { replica, volume, suffix, is_replaced: false }
    }

    /// Whether the disk has failed to say how much of this unfinished replica is good.
    pub fn is_unsalvaged(&self) -> bool {
        self.suffix == Suffix::Writing && self.replica.state == ReplicaState::Corrupt
    }

    pub fn name(&self) -> ReplicaName {
        ReplicaName {
            id: self.replica.block.id,
            stamp: self.replica.block.stamp,
            suffix: self.suffix,
        }
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.volume == other.volume && self.name() == other.name()
    }

    /// Of two that look alike, either may be the damaged one, so neither outdates the other.
    pub fn is_outdated_by(&self, listed: &Self) -> bool {
        listed.replica.state == ReplicaState::Finalized && listed.merit() > self.merit()
    }

    fn merit(&self) -> Merit {
        let Replica { block, state } = self.replica;
        Merit {
            is_current: !self.is_replaced,
            stamp: block.stamp,
            is_finalized: state == ReplicaState::Finalized,
            length: block.length,
        }
    }
}

/// Of two replicas of one block, the greater is the one to use. The first field that differs
/// decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    is_current: bool,
    stamp: GenerationStamp,
    is_finalized: bool,
    length: u64,
}

/// A replica that is being written, for its readers. They need not know its name, which changes.
#[derive(Clone)]
pub(super) struct GrowingReplica {
    pub file: ReplicaFile,
    /// What they may see.
    pub visible: Prefix,
}

#[derive(Default)]
pub(super) struct Catalog {
    entries: BTreeMap<BlockId, Entry>,
    /// Further replicas of listed blocks: what a copy has replaced, or what a volume has come back
    /// with. When the listed one goes, the best of them takes its place.
    spares: BTreeMap<BlockId, Vec<Entry>>,
    /// The listed replicas for which [`Entry::is_unsalvaged`] holds.
    unsalvaged: BTreeSet<BlockId>,
    /// Blocks whose file is being changed, which nothing else may touch.
    claimed: HashSet<BlockId>,
    /// The claimed blocks that readers see through their writer's open file.
    pub growing: HashMap<BlockId, GrowingReplica>,
    /// For each namenode that it is registered with.
    pub unreported: BTreeMap<u64, Unreported>,
    /// Nothing is listed on these.
    failed_volumes: BTreeSet<usize>,
    /// The failed volumes, and any whose replicas are still being adopted.
    incomplete_volumes: BTreeSet<usize>,
    /// By volume.
    holdings: BTreeMap<usize, Holdings>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Holdings {
    pub replicas: u64,
    pub bytes: u64,
}

impl Catalog {
    pub fn used(&self) -> u64 {
        self.holdings.values().map(|holdings| holdings.bytes).sum()
    }

    pub fn holdings(&self, volume: usize) -> Holdings {
        self.holdings.get(&volume).copied().unwrap_or_default()
    }

    fn subtract_from_holdings(&mut self, entry: &Entry) {
        let holdings = self.holdings.entry(entry.volume).or_default();
        holdings.replicas -= 1;
        holdings.bytes -= entry.replica.block.length;
    }

    /// With the length that readers may see.
    pub fn get(&self, id: BlockId) -> Option<Entry> {
        self.entries.get(&id).map(|&entry| self.as_visible(entry))
    }

    fn as_visible(&self, mut entry: Entry) -> Entry {
        if let Some(growing) = self.growing.get(&entry.replica.block.id) {
            entry.replica.block.length = growing.visible.length;
        }
        entry
    }

    pub fn is_claimed(&self, id: BlockId) -> bool {
        self.claimed.contains(&id)
    }

    /// The claimed blocks that have no listed replica. They include all that are being deleted.
    pub fn claimed_and_unlisted(&self) -> Vec<BlockId> {
        self.claimed.iter().copied().filter(|id| !self.entries.contains_key(id)).collect()
    }

    /// False if another has the block.
    pub fn claim(&mut self, id: BlockId) -> bool {
        self.claimed.insert(id)
    }

    /// Ends a claim, and has the block reported. Returns the readers' descriptor, which must not be
    /// closed under the lock.
    #[must_use]
    pub fn release(&mut self, id: BlockId) -> Option<GrowingReplica> {
        let was_claimed = self.claimed.remove(&id);
        debug_assert!(was_claimed, "{id} is released but was not claimed");
        self.promote_spare(id);
        self.note_change(id, Change::Updated);
        self.growing.remove(&id)
    }

    /// Makes this its block's listed replica, unless its volume has failed. Returns the entry that
    /// it replaces.
    pub fn insert(&mut self, entry: Entry) -> Option<Entry> {
        debug_assert_ne!(entry.suffix, Suffix::Copy, "a copy is no replica until it is whole");
        debug_assert!(
            entry.replica.state != ReplicaState::Finalized || entry.suffix == Suffix::Finalized,
            "a replica is finalised only once it has its final name: {entry:?}"
        );
        if self.failed_volumes.contains(&entry.volume) {
            return None;
        }
        let Block { id, length, .. } = entry.replica.block;
        self.forget_spare(entry);
        let holdings = self.holdings.entry(entry.volume).or_default();
        holdings.replicas += 1;
        holdings.bytes += length;
        if entry.is_unsalvaged() {
            self.unsalvaged.insert(id);
        } else {
            self.unsalvaged.remove(&id);
        }
        let entry = Entry { is_replaced: false, ..entry };
        self.entries.insert(id, entry).inspect(|old| self.subtract_from_holdings(old))
    }

    pub fn remove(&mut self, id: BlockId) -> Option<Entry> {
        self.unsalvaged.remove(&id);
        self.entries.remove(&id).inspect(|old| self.subtract_from_holdings(old))
    }

    /// Lets readers see a replica through the file that its writer has open.
    pub fn set_growing(&mut self, id: BlockId, growing: GrowingReplica) {
        debug_assert!(self.is_claimed(id), "{id} is being written without a claim");
        self.growing.insert(id, growing);
    }

    pub fn add_spare(&mut self, entry: Entry) {
        if !self.failed_volumes.contains(&entry.volume) {
            self.spares.entry(entry.replica.block.id).or_default().push(entry);
        }
    }

    pub fn forget_spare(&mut self, entry: Entry) {
        let id = entry.replica.block.id;
        let Some(spares) = self.spares.get_mut(&id) else { return };
        spares.retain(|spare| !spare.is_same_file(&entry));
        if spares.is_empty() {
            self.spares.remove(&id);
        }
    }

    /// Swaps the block's best spare for its listed replica if that is worse or absent, unless the
    /// block is being changed.
    fn promote_spare(&mut self, id: BlockId) {
        if self.is_claimed(id) {
            return;
        }
        let spares = self.spares.get(&id).into_iter().flatten().copied();
        let Some(best) = spares.max_by_key(Entry::merit) else { return };
        if self.entries.get(&id).is_none_or(|listed| listed.merit() < best.merit())
            && let Some(worse) = self.insert(best)
        {
            self.add_spare(worse);
        }
    }

    /// The spares on `volume` that are needless.
    pub fn outdated_on(&self, volume: usize) -> Vec<Entry> {
        let is_outdated = |spare: &&Entry| {
            self.get(spare.replica.block.id).is_some_and(|listed| spare.is_outdated_by(&listed))
        };
        let spares = self.spares.values().flatten();
        spares.filter(|spare| spare.volume == volume).filter(is_outdated).copied().collect()
    }

    pub fn unsalvaged_on(&self, volume: usize) -> Vec<BlockId> {
        self.unsalvaged.iter().copied().filter(|id| self.entries[id].volume == volume).collect()
    }

    /// Whether a block that is not listed is on no volume.
    pub fn has_all_volumes(&self) -> bool {
        self.incomplete_volumes.is_empty()
    }

    pub fn begin_adopting(&mut self, volume: usize) {
        self.failed_volumes.remove(&volume);
    }

    pub fn end_adopting(&mut self, volume: usize) {
        self.incomplete_volumes.remove(&volume);
    }

    /// Takes in replicas that were found on a volume.
    pub fn adopt(&mut self, found: &[Entry]) {
        for &entry in found {
            let id = entry.replica.block.id;
            if self.entries.contains_key(&id) || self.is_claimed(id) {
                self.add_spare(entry);
                self.promote_spare(id);
            } else {
                self.insert(entry);
            }
        }
    }

    /// Forgets all that is on a volume that has failed. Returns how many listed replicas that was.
    pub fn drop_volume(&mut self, volume: usize) -> usize {
        self.failed_volumes.insert(volume);
        self.incomplete_volumes.insert(volume);
        self.spares.retain(|_, spares| {
            spares.retain(|spare| spare.volume != volume);
            !spares.is_empty()
        });
        let on_it = self.entries.iter().filter(|(_, entry)| entry.volume == volume);
        let lost: Vec<_> = on_it.map(|(&id, _)| id).collect();
        for &id in &lost {
            self.remove(id);
            self.promote_spare(id);
            self.note_change(id, Change::Removed);
        }
        lost.len()
    }

    /// Has every namenode hear of the block.
    pub fn note_change(&mut self, id: BlockId, change: Change) {
        for unreported in self.unreported.values_mut() {
            unreported.note(id, change);
        }
    }

    pub fn random_block(&self) -> Option<BlockId> {
        self.entries.keys().nth(fastrand::usize(..=self.entries.len())).copied()
    }

    /// As [`Self::get`], for the next entries in order.
    pub fn page(&self, after: Option<BlockId>) -> impl Iterator<Item = Entry> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let rest = self.entries.range((start, Bound::Unbounded));
        rest.take(REPORT_PAGE).map(|(_, &entry)| self.as_visible(entry))
    }
}
