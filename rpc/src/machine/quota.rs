//! A number of bytes that several connections draw on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) struct Quota {
    limit: usize,
    used: AtomicUsize,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into() })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }
}

/// One connection's part of a quota, which goes back when it is dropped. A change of zero bytes
/// does not touch the shared counter.
pub(super) struct Share {
    quota: Arc<Quota>,
    bytes: usize,
}

impl Share {
    pub fn empty(quota: &Arc<Quota>) -> Self {
        Self { quota: Arc::clone(quota), bytes: 0 }
    }

    pub fn quota(&self) -> &Quota {
        &self.quota
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more, unless all shares together would then be over `ceiling`.
    pub fn try_grow(&mut self, bytes: usize, ceiling: usize) -> bool {
        let add = |used: usize| used.checked_add(bytes).filter(|&total| total <= ceiling);
        let fits = bytes == 0
            || self.quota.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if fits {
            self.bytes += bytes;
        }
        fits
    }

    pub fn shrink(&mut self, bytes: usize) {
        debug_assert!(bytes <= self.bytes, "a share gives back only what it has taken");
        self.resize(self.bytes - bytes);
    }

    /// Sets the share, even beyond the limit.
    pub fn resize(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.quota.used.fetch_add(bytes - self.bytes, Ordering::Relaxed);
        } else if bytes < self.bytes {
            self.quota.used.fetch_sub(self.bytes - bytes, Ordering::Relaxed);
        }
        self.bytes = bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}
