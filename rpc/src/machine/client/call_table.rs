//! The client's calls by id, with no hashing.
//!
//! A call's slot is the low bits of its id. Ids count up, and skip those whose slot is taken.

use crate::machine::ids::CallId;

const FIRST_SIZE: usize = 4;

pub(super) struct CallTable<T> {
    /// A power of two of them, and at most half are taken.
    slots: Vec<Option<(CallId, T)>>,
    len: usize,
    next_id: u64,
}

impl<T> CallTable<T> {
    pub fn new() -> Self {
        Self { slots: empty_slots(FIRST_SIZE), len: 0, next_id: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn index(&self, id: CallId) -> usize {
        id.0 as usize & (self.slots.len() - 1)
    }

    /// An id that has never been used, for the next [`Self::insert`].
    #[inline]
    pub fn new_id(&mut self) -> CallId {
        if 2 * self.len >= self.slots.len() {
            self.grow();
        }
        loop {
            let id = CallId(self.next_id);
            self.next_id += 1;
            if self.slots[self.index(id)].is_none() {
                return id;
            }
        }
    }

    /// Ids whose low bits differ still do with one bit more, so none collide.
    #[cold]
    fn grow(&mut self) {
        let doubled = empty_slots(2 * self.slots.len());
        for (id, value) in std::mem::replace(&mut self.slots, doubled).into_iter().flatten() {
            let index = self.index(id);
            self.slots[index] = Some((id, value));
        }
    }

    #[inline]
    pub fn insert(&mut self, id: CallId, value: T) {
        let index = self.index(id);
        assert!(self.slots[index].is_none(), "a new id has a free slot");
        self.slots[index] = Some((id, value));
        self.len += 1;
    }

    #[inline]
    pub fn get_mut(&mut self, id: CallId) -> Option<&mut T> {
        let index = self.index(id);
        self.slots[index].as_mut().filter(|(own_id, _)| *own_id == id).map(|(_, value)| value)
    }

    #[inline]
    pub fn remove(&mut self, id: CallId) -> Option<T> {
        let index = self.index(id);
        let (_, value) = self.slots[index].take_if(|(own_id, _)| *own_id == id)?;
        self.len -= 1;
        Some(value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (CallId, &mut T)> {
        self.slots.iter_mut().flatten().map(|(id, value)| (*id, value))
    }

    /// Gives back the memory that a burst of calls has taken.
    pub fn shrink_if_empty(&mut self) {
        if self.len == 0 && self.slots.len() > FIRST_SIZE {
            self.slots = empty_slots(FIRST_SIZE);
        }
    }
}

fn empty_slots<T>(count: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(count).collect()
}

#[test]
fn a_table_agrees_with_a_map_and_never_repeats_an_id() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = CallTable::new();
    let mut map = std::collections::BTreeMap::new();
    let mut last_id = None;
    for value in 0..20_000 {
        if random.u8(..5) < 2 {
            let id = table.new_id();
            assert!(last_id.replace(id) < Some(id));
            table.insert(id, value);
            map.insert(id, value);
        }
        let id = CallId(random.u64(..=table.next_id));
        assert_eq!(table.get_mut(id), map.get_mut(&id));
        assert_eq!(table.remove(id), map.remove(&id));
        table.shrink_if_empty();
        assert_eq!(table.len(), map.len());
    }
}
