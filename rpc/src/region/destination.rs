//! The part of a region where the `Bulk` values of one reply or item go.
//!
//! The machine claims bytes for the attachments once their lengths are known, so that they arrive
//! in place. Any value that has not is copied there when the message is decoded.

use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::memory::Size;
use crate::verbs::WriteClaim;
use crate::{Bulk, Error, ErrorKind};

/// A write claim that values take their bytes from, front to back. Dropping it releases the rest.
#[derive(Clone)]
pub(crate) struct Destination(Arc<DestinationState>);

/// The machine's handle. It is weak, so that a reader that gives up frees the bytes at once.
#[derive(Debug, Clone)]
pub(crate) struct WeakDestination(Weak<DestinationState>);

impl WeakDestination {
    /// See [`Destination::take`].
    pub fn take(&self, length: usize) -> Option<WriteClaim> {
        Destination(self.0.upgrade()?).take(length)
    }
}

struct DestinationState {
    addresses: Range<usize>,
    /// What no value has yet; `None` once it has been given up.
    free: Mutex<Option<WriteClaim>>,
}

impl Destination {
    pub(super) fn new(claim: WriteClaim) -> Self {
        let start = claim.as_ptr().addr();
        let addresses = start..start + claim.len();
        Self(Arc::new(DestinationState { addresses, free: Mutex::new(Some(claim)) }))
    }

    pub fn downgrade(&self) -> WeakDestination {
        WeakDestination(Arc::downgrade(&self.0))
    }

    /// The next `length` bytes, if there are that many.
    fn take(&self, length: usize) -> Option<WriteClaim> {
        let mut free = self.0.free.lock();
        free.as_mut().filter(|free| length <= free.len()).map(|free| free.split_to(length))
    }

    /// Copies `bytes` to the next free ones.
    pub fn copy_in(&self, bytes: &[u8]) -> Result<Bulk, Error> {
        let mut claim = self.take(bytes.len()).ok_or_else(|| {
            let text = format!(
                "a value of {} does not fit its destination, which has {} in all",
                Size(bytes.len()),
                Size(self.0.addresses.len())
            );
            Error::new(ErrorKind::TooLarge, text)
        })?;
        claim.copy_from_slice(bytes);
        Ok(Bulk::from_claim(claim.downgrade()))
    }

    pub fn holds(&self, value: &Bulk) -> bool {
        self.0.addresses.contains(&value.as_ptr().addr())
    }

    /// Releases the claim, unless a value has taken some of it. True if it is released.
    pub fn give_up_if_unused(&self) -> bool {
        let mut free = self.0.free.lock();
        free.take_if(|free| free.len() == self.0.addresses.len());
        free.is_none()
    }
}
