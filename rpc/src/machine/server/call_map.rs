//! The server's calls by id. One has a field of its own, so that a lone call needs no hashing.

use rustc_hash::FxHashMap;

use crate::machine::ids::CallId;

pub(super) struct CallMap<T> {
    first: Option<(CallId, T)>,
    others: FxHashMap<CallId, T>,
}

impl<T> CallMap<T> {
    pub fn new() -> Self {
        Self { first: None, others: FxHashMap::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    #[inline]
    pub fn insert(&mut self, id: CallId, call: T) {
        debug_assert!(self.get_mut(id).is_none(), "an id that is in use is refused before this");
        if self.first.is_none() {
            self.first = Some((id, call));
        } else {
            self.others.insert(id, call);
        }
    }

    #[inline]
    pub fn get_mut(&mut self, id: CallId) -> Option<&mut T> {
        match &mut self.first {
            Some((first, call)) if *first == id => Some(call),
            _ => self.others.get_mut(&id),
        }
    }

    #[inline]
    pub fn remove(&mut self, id: CallId) -> Option<T> {
        match self.first.take_if(|(first, _)| *first == id) {
            Some((_, call)) => Some(call),
            None => self.others.remove(&id),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        self.first.take_if(|(_, call)| !keep(call));
        self.others.retain(|_, call| keep(call));
    }
}
