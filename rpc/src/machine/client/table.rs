//! The client's calls by id, with no hashing.
//!
//! A call's place is the low bits of its id. Ids count up, and skip those whose place is taken.

use crate::machine::ids::CallId;

const FIRST_SIZE: usize = 4;

pub(super) struct Table<T> {
    /// A power of two of them, and at most half are taken.
    places: Vec<Option<(CallId, T)>>,
    len: usize,
    next_id: u64,
}

impl<T> Table<T> {
    pub fn new() -> Self {
        Self { places: empty_places(FIRST_SIZE), len: 0, next_id: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn index(&self, id: CallId) -> usize {
        id.0 as usize & (self.places.len() - 1)
    }

    /// An id that has never been used, for the next [`Self::insert`].
    #[inline]
    pub fn new_id(&mut self) -> CallId {
        if 2 * self.len >= self.places.len() {
            self.grow();
        }
        loop {
            let id = CallId(self.next_id);
            self.next_id += 1;
            if self.places[self.index(id)].is_none() {
                return id;
            }
        }
    }

    /// Ids whose low bits differ still do with one bit more, so none collide.
    #[cold]
    fn grow(&mut self) {
        let doubled = empty_places(2 * self.places.len());
        for (id, value) in std::mem::replace(&mut self.places, doubled).into_iter().flatten() {
            let index = self.index(id);
            self.places[index] = Some((id, value));
        }
    }

    #[inline]
    pub fn insert(&mut self, id: CallId, value: T) {
        let index = self.index(id);
        assert!(self.places[index].is_none(), "a new id has a free place");
        self.places[index] = Some((id, value));
        self.len += 1;
    }

    #[inline]
    pub fn get_mut(&mut self, id: CallId) -> Option<&mut T> {
        let index = self.index(id);
        self.places[index].as_mut().filter(|(own, _)| *own == id).map(|(_, value)| value)
    }

    #[inline]
    pub fn remove(&mut self, id: CallId) -> Option<T> {
        let index = self.index(id);
        let (_, value) = self.places[index].take_if(|(own, _)| *own == id)?;
        self.len -= 1;
        Some(value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (CallId, &mut T)> {
        self.places.iter_mut().flatten().map(|(id, value)| (*id, value))
    }

    /// Gives back the memory of a crowd that has gone.
    pub fn shrink_if_empty(&mut self) {
        if self.len == 0 && self.places.len() > FIRST_SIZE {
            self.places = empty_places(FIRST_SIZE);
        }
    }
}

fn empty_places<T>(count: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(count).collect()
}

#[test]
fn a_table_agrees_with_a_map_and_never_repeats_an_id() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = Table::new();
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
