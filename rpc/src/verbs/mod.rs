//! Owned wrappers of libibverbs objects: the only `unsafe` code in the workspace.
//!
//! The contract: a child holds its parent, so objects are destroyed in a valid order; and a
//! buffer or a claim named in a work request is owned by its queue pair until that request
//! completes or the queue pair is destroyed, so safe code never sees memory that the device may
//! be writing.
#![allow(unsafe_code)]

#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod bindings;
mod buf_mut;
mod buffer;
mod claims;
mod completion_queue;
mod context;
mod domain;
mod events;
mod keys;
#[cfg(test)]
mod layout_test;
mod library;
mod path;
mod queue_pair;
mod queues;
mod region_memory;
mod status;
mod work;
mod work_queue;

use std::io;
use std::ptr::NonNull;

pub(crate) use buffer::{Buffer, Lender, SlabPosition};
pub(crate) use context::{DeviceContext, DeviceList, GidEntry, ListedDevice, PortAttributes};
pub(crate) use domain::{MemoryKey, ProtectionDomain};
pub(crate) use events::{DeviceEvent, EventStream};
pub(crate) use keys::{KeyLookup, MemoryKeys};
pub(crate) use library::Library;
pub(crate) use path::{GlobalRoute, PathAttributes};
pub(crate) use queue_pair::Depths;
pub(crate) use queues::{Completion, FailedWork, QueuePlacement, Queues, WatchedQueues};
pub(crate) use region_memory::{ReadClaim, RegionMemory, WriteClaim};
pub(crate) use status::WorkStatus;
pub(crate) use work::{QueuePairKind, ReceiveBuffer, SendData, Signalling};

/// A verb that failed, with the system's reason.
#[derive(Debug, thiserror::Error)]
#[error("{verb} failed: {cause}")]
pub(crate) struct VerbError {
    pub verb: &'static str,
    pub cause: io::Error,
}

impl VerbError {
    pub fn errno(&self) -> Option<i32> {
        self.cause.raw_os_error()
    }

    fn from_errno(verb: &'static str) -> Self {
        Self { verb, cause: io::Error::last_os_error() }
    }
}

/// Checks a verb's status. Most return an errno; some providers return it negated, and the
/// older verbs return -1 and set `errno`.
fn check(verb: &'static str, status: i32) -> Result<(), VerbError> {
    match status {
        0 => Ok(()),
        -1 => Err(VerbError::from_errno(verb)),
        code => Err(VerbError { verb, cause: io::Error::from_raw_os_error(code.saturating_abs()) }),
    }
}

/// Checks a verb that returns null and sets `errno`.
fn created<T>(verb: &'static str, object: *mut T) -> Result<NonNull<T>, VerbError> {
    NonNull::new(object).ok_or_else(|| VerbError::from_errno(verb))
}

/// Checks a verb that destroys something. If it failed, the caller must leak whatever the
/// device can still reach. After a card's reset or removal, these verbs fail with `EIO`, but the
/// kernel has released the object already.
fn destroyed(verb: &'static str, status: i32) -> bool {
    match check(verb, status) {
        Err(error) if error.errno() != Some(libc::EIO) => {
            tracing::warn!("{error}; leaking the object and its memory");
            false
        }
        _ => true,
    }
}

/// Makes one of libibverbs' event descriptors non-blocking.
fn set_nonblocking(descriptor: std::os::fd::BorrowedFd<'_>) -> Result<(), VerbError> {
    rustix::fs::fcntl_getfl(descriptor)
        .and_then(|flags| rustix::fs::fcntl_setfl(descriptor, flags | rustix::fs::OFlags::NONBLOCK))
        .map_err(|errno| VerbError { verb: "fcntl", cause: errno.into() })
}

#[test]
fn an_object_of_a_removed_card_counts_as_destroyed_and_a_busy_one_does_not() {
    assert_eq!(
        [0, libc::EIO, -libc::EIO, libc::EBUSY].map(|status| destroyed("verb", status)),
        [true, true, true, false]
    );
}
