//! A table for ids that are handed out in order. It needs little more memory than its values do,
//! and never moves them all at once as a hash table does.
//!
//! It is made of shared pages that are copied when they change, so an image can be written from a
//! clone while the namespace moves on.

use std::collections::hash_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use verbline_protocol::{BlockId, InodeId};

const PAGE: u64 = u64::BITS as u64;

pub(crate) trait Id: Copy {
    fn from_number(number: u64) -> Self;
    fn number(self) -> u64;
}

impl Id for InodeId {
    fn from_number(number: u64) -> Self {
        Self(number)
    }

    fn number(self) -> u64 {
        self.0
    }
}

impl Id for BlockId {
    fn from_number(number: u64) -> Self {
        Self(number)
    }

    fn number(self) -> u64 {
        self.0
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct IdTable<K, V> {
    pages: FxHashMap<u64, Arc<Page<V>>>,
    count: usize,
    key: PhantomData<K>,
}

/// The values that exist among 64 consecutive ids.
#[derive(Debug, Clone, PartialEq)]
struct Page<V> {
    /// A bit for each id that has a value.
    present: u64,
    values: Vec<V>,
}

fn bit(id: impl Id) -> u64 {
    1 << (id.number() % PAGE)
}

impl<V> Page<V> {
    fn is_consistent(&self) -> bool {
        self.present.count_ones() as usize == self.values.len()
    }

    /// As a binary search: where the value is, or else where it would go.
    fn position(&self, id: impl Id) -> Result<usize, usize> {
        let position = (self.present & (bit(id) - 1)).count_ones() as usize;
        if self.present & bit(id) == 0 { Err(position) } else { Ok(position) }
    }
}

impl<K, V> Default for IdTable<K, V> {
    fn default() -> Self {
        Self { pages: FxHashMap::default(), count: 0, key: PhantomData }
    }
}

impl<K: Id, V: Clone> IdTable<K, V> {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, id: K) -> Option<&V> {
        let page = self.pages.get(&(id.number() / PAGE))?;
        page.values.get(page.position(id).ok()?)
    }

    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        let page = self.pages.get_mut(&(id.number() / PAGE))?;
        let position = page.position(id).ok()?;
        Arc::make_mut(page).values.get_mut(position)
    }

    /// Returns the value that the id has had.
    pub fn insert(&mut self, id: K, value: V) -> Option<V> {
        let new_page = || Arc::new(Page { present: 0, values: Vec::new() });
        let page = Arc::make_mut(self.pages.entry(id.number() / PAGE).or_insert_with(new_page));
        let position = match page.position(id) {
            Ok(position) => return Some(std::mem::replace(&mut page.values[position], value)),
            Err(position) => position,
        };
        page.present |= bit(id);
        page.values.insert(position, value);
        if id.number() % PAGE == PAGE - 1 || page.values.capacity() > PAGE as usize {
            page.values.shrink_to_fit();
        }
        debug_assert!(page.is_consistent(), "a page's bits and values differ in number");
        self.count += 1;
        None
    }

    pub fn remove(&mut self, id: K) -> Option<V> {
        let Entry::Occupied(mut entry) = self.pages.entry(id.number() / PAGE) else {
            return None;
        };
        let position = entry.get().position(id).ok()?;
        let page = Arc::make_mut(entry.get_mut());
        page.present &= !bit(id);
        let value = page.values.remove(position);
        if page.values.is_empty() {
            entry.remove();
        } else if page.values.len() <= page.values.capacity() / 4 {
            page.values.shrink_to_fit();
        }
        self.count -= 1;
        Some(value)
    }

    /// In the order of the ids.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let mut pages: Vec<_> = self.pages.iter().collect();
        pages.sort_unstable_by_key(|(number, _)| **number);
        pages.into_iter().flat_map(|(number, page)| {
            let ids = (0..PAGE).map(move |slot| K::from_number(number * PAGE + slot));
            ids.filter(|&id| page.present & bit(id) != 0).zip(&page.values)
        })
    }
}
