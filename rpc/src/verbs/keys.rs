//! The keys of one stretch of memory, one for each domain that has used it.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{MemoryKey, ProtectionDomain};

/// How long a refusal stands before a domain is asked again.
const BACK_OFF_AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub(crate) struct MemoryKeys {
    pub addresses: Range<usize>,
    /// Held while a key is made, so that no domain gets two.
    pub registering: Mutex<()>,
    entries: Mutex<Vec<(Weak<ProtectionDomain>, KeyState)>>,
}

enum KeyState {
    Pending(Vec<Waker>),
    Ready(Arc<MemoryKey>),
    RefusedAt(Instant),
}

pub(crate) enum KeyLookup {
    Ready(Arc<MemoryKey>),
    Refused,
    /// A registration is under way. The waker is woken when that is [settled](MemoryKeys::settle).
    Pending,
    /// As `Pending`, but it is the caller who must register the memory and settle the outcome.
    Missing,
}

fn is_same(known: &Weak<ProtectionDomain>, domain: &Arc<ProtectionDomain>) -> bool {
    known.as_ptr() == Arc::as_ptr(domain)
}

impl MemoryKeys {
    pub fn new(addresses: Range<usize>) -> Arc<Self> {
        Arc::new(Self { addresses, registering: Mutex::default(), entries: Mutex::default() })
    }

    pub fn has(&self, domain: &Arc<ProtectionDomain>) -> bool {
        let entries = self.entries.lock();
        entries
            .iter()
            .any(|(own, entry)| is_same(own, domain) && matches!(entry, KeyState::Ready(_)))
    }

    pub fn has_any(&self) -> bool {
        self.entries.lock().iter().any(|(_, entry)| matches!(entry, KeyState::Ready(_)))
    }

    /// The domain's key. If it has none yet, this stores `waker`.
    pub fn look_up_or_wait(&self, domain: &Arc<ProtectionDomain>, waker: &Waker) -> KeyLookup {
        let mut entries = self.entries.lock();
        entries.retain(|(_, entry)| {
            !matches!(entry, KeyState::RefusedAt(time) if time.elapsed() >= BACK_OFF_AFTER_REFUSAL)
        });
        match entries.iter_mut().find(|(own, _)| is_same(own, domain)) {
            Some((_, KeyState::Ready(key))) => KeyLookup::Ready(Arc::clone(key)),
            Some((_, KeyState::RefusedAt(_))) => KeyLookup::Refused,
            Some((_, KeyState::Pending(wakers))) => {
                if !wakers.iter().any(|waiting| waiting.will_wake(waker)) {
                    wakers.push(waker.clone());
                }
                KeyLookup::Pending
            }
            None => {
                entries.push((Arc::downgrade(domain), KeyState::Pending(vec![waker.clone()])));
                KeyLookup::Missing
            }
        }
    }

    /// Records the domain's key, or its refusal.
    pub fn settle(&self, domain: &Arc<ProtectionDomain>, key: Option<Arc<MemoryKey>>) {
        let entry = key.map_or_else(|| KeyState::RefusedAt(Instant::now()), KeyState::Ready);
        self.replace(domain, Some(entry));
    }

    pub fn forget(&self, domain: &Arc<ProtectionDomain>) {
        self.replace(domain, None);
    }

    fn replace(&self, domain: &Arc<ProtectionDomain>, new: Option<KeyState>) {
        let mut entries = self.entries.lock();
        let index = entries.iter().position(|(own, _)| is_same(own, domain));
        let old = index.map(|index| entries.swap_remove(index));
        entries.extend(new.map(|entry| (Arc::downgrade(domain), entry)));
        drop(entries);
        if let Some((_, KeyState::Pending(wakers))) = old {
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Unregisters the memory everywhere.
    pub fn clear(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        drop(entries);
    }
}
