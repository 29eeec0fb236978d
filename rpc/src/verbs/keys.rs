//! The keys of one stretch of memory, one for each domain that has used it.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Key, ProtectionDomain};

/// How long a refusal stands before a domain is asked again.
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub(crate) struct Keys {
    pub addresses: Range<usize>,
    /// Held while a key is made, so that no domain gets two.
    pub registering: Mutex<()>,
    entries: Mutex<Vec<(Weak<ProtectionDomain>, Entry)>>,
}

enum Entry {
    Coming(Vec<Waker>),
    Ready(Arc<Key>),
    RefusedAt(Instant),
}

pub(crate) enum Lookup {
    Ready(Arc<Key>),
    Refused,
    /// The waker is woken when that has been [settled](Keys::settle).
    Coming,
    /// The same, and it is the caller who must settle it.
    Missing,
}

fn is_same(known: &Weak<ProtectionDomain>, domain: &Arc<ProtectionDomain>) -> bool {
    known.as_ptr() == Arc::as_ptr(domain)
}

impl Keys {
    pub fn new(addresses: Range<usize>) -> Arc<Self> {
        Arc::new(Self { addresses, registering: Mutex::default(), entries: Mutex::default() })
    }

    pub fn has(&self, domain: &Arc<ProtectionDomain>) -> bool {
        let entries = self.entries.lock();
        entries.iter().any(|(own, entry)| is_same(own, domain) && matches!(entry, Entry::Ready(_)))
    }

    pub fn has_any(&self) -> bool {
        self.entries.lock().iter().any(|(_, entry)| matches!(entry, Entry::Ready(_)))
    }

    pub fn look_up(&self, domain: &Arc<ProtectionDomain>, waker: &Waker) -> Lookup {
        let mut entries = self.entries.lock();
        entries.retain(|(_, entry)| {
            !matches!(entry, Entry::RefusedAt(time) if time.elapsed() >= REST_AFTER_REFUSAL)
        });
        match entries.iter_mut().find(|(own, _)| is_same(own, domain)) {
            Some((_, Entry::Ready(key))) => Lookup::Ready(Arc::clone(key)),
            Some((_, Entry::RefusedAt(_))) => Lookup::Refused,
            Some((_, Entry::Coming(wakers))) => {
                if !wakers.iter().any(|waiting| waiting.will_wake(waker)) {
                    wakers.push(waker.clone());
                }
                Lookup::Coming
            }
            None => {
                entries.push((Arc::downgrade(domain), Entry::Coming(vec![waker.clone()])));
                Lookup::Missing
            }
        }
    }

    /// Records the domain's key, or its refusal.
    pub fn settle(&self, domain: &Arc<ProtectionDomain>, key: Option<Arc<Key>>) {
        let entry = key.map_or_else(|| Entry::RefusedAt(Instant::now()), Entry::Ready);
        self.replace(domain, Some(entry));
    }

    pub fn forget(&self, domain: &Arc<ProtectionDomain>) {
        self.replace(domain, None);
    }

    fn replace(&self, domain: &Arc<ProtectionDomain>, new: Option<Entry>) {
        let mut entries = self.entries.lock();
        let place = entries.iter().position(|(own, _)| is_same(own, domain));
        let old = place.map(|place| entries.swap_remove(place));
        entries.extend(new.map(|entry| (Arc::downgrade(domain), entry)));
        drop(entries);
        if let Some((_, Entry::Coming(wakers))) = old {
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Unregisters the memory everywhere.
    pub fn clear(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        drop(entries);
    }
}
