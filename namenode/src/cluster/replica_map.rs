//! Which datanode has which replica of each block.
//!
//! Nearly every block has a few finalised replicas that are all alike, and then takes 32 bytes.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use verbline_protocol::{Block, BlockId, DatanodeId, GenerationStamp, Replica, ReplicaState};

use crate::id_table::IdTable;

const USUAL_HOLDERS: usize = 4;

/// A block is in one of the two tables at most.
#[derive(Default)]
pub(super) struct ReplicaMap {
    usual: IdTable<BlockId, UniformReplicas>,
    unusual: FxHashMap<BlockId, Vec<(DatanodeId, Replica)>>,
    /// Every datanode that has had a usual replica. Each is known by its place here, from 1.
    holders: Vec<DatanodeId>,
    numbers: FxHashMap<DatanodeId, NonZeroU32>,
}

#[derive(Clone, Copy)]
struct UniformReplicas {
    stamp: GenerationStamp,
    length: u64,
    holders: [Option<NonZeroU32>; USUAL_HOLDERS],
}

impl ReplicaMap {
    pub fn of(&self, id: BlockId) -> impl Iterator<Item = (DatanodeId, Replica)> {
        let usual = self.usual.get(id).into_iter().flat_map(move |uniform| {
            let block = Block { id, stamp: uniform.stamp, length: uniform.length };
            let replica = Replica { block, state: ReplicaState::Finalized };
            let numbers = uniform.holders.iter().flatten();
            numbers.map(move |number| (self.holders[number.get() as usize - 1], replica))
        });
        usual.chain(self.unusual.get(&id).into_iter().flatten().copied())
    }

    pub fn on(&self, holder: DatanodeId, id: BlockId) -> Option<Replica> {
        self.of(id).find(|(other, _)| *other == holder).map(|(_, replica)| replica)
    }

    /// In the place of any other that `holder` has of the block.
    pub fn insert(&mut self, holder: DatanodeId, replica: Replica) {
        let id = replica.block.id;
        let others = self.of(id).filter(|(other, _)| *other != holder);
        self.set(id, others.chain([(holder, replica)]).collect());
    }

    pub fn remove(&mut self, holder: DatanodeId, id: BlockId) {
        if self.on(holder, id).is_some() {
            self.set(id, self.of(id).filter(|(other, _)| *other != holder).collect());
        }
    }

    /// Removes and returns all of the block's.
    pub fn take(&mut self, id: BlockId) -> Vec<(DatanodeId, Replica)> {
        let all = self.of(id).collect();
        self.set(id, Vec::new());
        all
    }

    fn set(&mut self, id: BlockId, replicas: Vec<(DatanodeId, Replica)>) {
        debug_assert!(
            replicas.iter().all(|(_, replica)| replica.block.id == id),
            "a replica is listed under another block"
        );
        self.unusual.remove(&id);
        if let Some(uniform) = self.pack(&replicas) {
            self.usual.insert(id, uniform);
            return;
        }
        self.usual.remove(id);
        if !replicas.is_empty() {
            self.unusual.insert(id, replicas);
        }
    }

    fn pack(&mut self, replicas: &[(DatanodeId, Replica)]) -> Option<UniformReplicas> {
        let &(_, first) = replicas.first()?;
        let is_usual = first.state == ReplicaState::Finalized
            && replicas.len() <= USUAL_HOLDERS
            && replicas.iter().all(|(_, replica)| *replica == first);
        if !is_usual {
            return None;
        }
        let mut holders = [None; USUAL_HOLDERS];
        for (slot, &(holder, _)) in holders.iter_mut().zip(replicas) {
            *slot = Some(self.intern(holder)?);
        }
        Some(UniformReplicas { stamp: first.block.stamp, length: first.block.length, holders })
    }

    fn intern(&mut self, holder: DatanodeId) -> Option<NonZeroU32> {
        if let Some(&number) = self.numbers.get(&holder) {
            return Some(number);
        }
        let number = NonZeroU32::new(u32::try_from(self.holders.len() + 1).ok()?)?;
        self.holders.push(holder);
        self.numbers.insert(holder, number);
        Some(number)
    }
}

#[test]
fn it_agrees_with_a_plain_map_through_random_changes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut map = ReplicaMap::default();
    let mut plain = std::collections::BTreeMap::new();
    for _ in 0..20_000 {
        let id = BlockId(random.u64(60..70));
        let holder = DatanodeId(uuid::Uuid::from_u128(random.u128(..6)));
        let block =
            Block { id, stamp: GenerationStamp(random.u64(..8) / 7), length: random.u64(..8) / 7 };
        let state =
            if random.u8(..8) == 0 { ReplicaState::Corrupt } else { ReplicaState::Finalized };
        if random.bool() {
            map.insert(holder, Replica { block, state });
            plain.insert((id, holder), Replica { block, state });
        } else {
            map.remove(holder, id);
            plain.remove(&(id, holder));
        }
        let mut found: Vec<_> = map.of(id).collect();
        found.sort_by_key(|(holder, _)| *holder);
        let of_block = plain.iter().filter(|((other, _), _)| *other == id);
        assert_eq!(
            found,
            Vec::from_iter(of_block.map(|(&(_, holder), &replica)| (holder, replica)))
        );
    }
    assert_eq!(size_of::<UniformReplicas>(), 32);
}
