//! A completion queue with the channel that wakes its reader.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::bindings::*;
use super::{DeviceContext, VerbError, check, created, destroyed, set_nonblocking};

/// Acknowledging takes a lock in libibverbs, so events are acknowledged this many at a time.
const EVENTS_PER_ACKNOWLEDGEMENT: u32 = 1024;

struct CompletionChannel {
    context: Arc<DeviceContext>,
    raw: NonNull<ibv_comp_channel>,
}

impl Drop for CompletionChannel {
    fn drop(&mut self) {
        // SAFETY: the channel is destroyed once, and its one queue is never used again. If that
        // was on a card that has been removed, libibverbs still counts it, and would refuse.
        destroyed("ibv_destroy_comp_channel", unsafe {
            self.raw.as_mut().refcnt = 0;
            (self.context.library.ibv_destroy_comp_channel)(self.raw.as_ptr())
        });
    }
}

pub(super) struct CompletionQueue {
    pub raw: NonNull<ibv_cq>,
    channel: CompletionChannel,
    unacknowledged: AtomicU32,
}

// SAFETY: completion queues and channels may be used from any thread, concurrently.
unsafe impl Send for CompletionQueue {}
// SAFETY: as above.
unsafe impl Sync for CompletionQueue {}

impl CompletionQueue {
    /// `connection_number` picks the completion vector, which spreads interrupts over processors.
    pub fn new(
        context: &Arc<DeviceContext>,
        entries: u16,
        connection_number: u16,
    ) -> Result<Self, VerbError> {
        let library = context.library;
        // SAFETY: the context is open.
        let raw = created("ibv_create_comp_channel", unsafe {
            (library.ibv_create_comp_channel)(context.raw.as_ptr())
        })?;
        let channel = CompletionChannel { context: Arc::clone(context), raw };
        // SAFETY: the channel is live, and its descriptor with it.
        set_nonblocking(unsafe { BorrowedFd::borrow_raw(raw.as_ref().fd) })?;

        // SAFETY: the context is open and this field never changes.
        let vectors = unsafe { (*context.raw.as_ptr()).num_comp_vectors };
        let vector = i32::from(connection_number) % vectors.max(1);
        // SAFETY: the context and the channel are live, and the queue holds both.
        let raw = created("ibv_create_cq", unsafe {
            (library.ibv_create_cq)(
                context.raw.as_ptr(),
                entries.into(),
                ptr::null_mut(),
                raw.as_ptr(),
                vector,
            )
        })?;
        Ok(Self { raw, channel, unacknowledged: 0.into() })
    }

    /// Fills the front of `entries`, which must have been zeroed once, and returns that part.
    pub fn poll<'a>(&self, entries: &'a mut [ibv_wc]) -> Result<&'a [ibv_wc], VerbError> {
        let poll =
            self.channel.context.operations().poll_cq.ok_or_else(|| missing("ibv_poll_cq"))?;
        let capacity = entries.len().try_into().unwrap_or(i32::MAX);
        // SAFETY: the queue is live and `entries` has at least `capacity` places.
        let count = unsafe { poll(self.raw.as_ptr(), capacity, entries.as_mut_ptr()) };
        let filled = usize::try_from(count).ok().and_then(|count| entries.get(..count));
        filled.ok_or_else(|| VerbError {
            verb: "ibv_poll_cq",
            cause: io::Error::other(format!("status {count}")),
        })
    }

    /// Asks for one event, at the next completion.
    pub fn arm(&self) -> Result<(), VerbError> {
        let arm = self
            .channel
            .context
            .operations()
            .req_notify_cq
            .ok_or_else(|| missing("ibv_req_notify_cq"))?;
        // SAFETY: the queue is live.
        check("ibv_req_notify_cq", unsafe { arm(self.raw.as_ptr(), 0) })
    }

    /// Reads one event, if there is one.
    pub fn take_event(&self) -> Result<bool, VerbError> {
        let library = self.channel.context.library;
        let mut queue = MaybeUninit::uninit();
        let mut user_data = MaybeUninit::uninit();
        // SAFETY: the channel is live and both places are valid for writing.
        let status = unsafe {
            (library.ibv_get_cq_event)(
                self.channel.raw.as_ptr(),
                queue.as_mut_ptr(),
                user_data.as_mut_ptr(),
            )
        };
        match check("ibv_get_cq_event", status) {
            Ok(()) => {
                if self.unacknowledged.fetch_add(1, Ordering::Relaxed) >= EVENTS_PER_ACKNOWLEDGEMENT
                {
                    self.acknowledge_events();
                }
                Ok(true)
            }
            Err(error) if error.cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn acknowledge_events(&self) {
        let count = self.unacknowledged.swap(0, Ordering::Relaxed);
        // SAFETY: this is the channel's only queue, so the events that were read were its own.
        unsafe { (self.channel.context.library.ibv_ack_cq_events)(self.raw.as_ptr(), count) };
    }
}

impl AsRawFd for CompletionQueue {
    fn as_raw_fd(&self) -> RawFd {
        // SAFETY: the channel is live and this field never changes.
        unsafe { (*self.channel.raw.as_ptr()).fd }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        self.acknowledge_events();
        // SAFETY: queue pairs hold the queue, so none is left; and no event is unacknowledged, so
        // this does not block.
        destroyed("ibv_destroy_cq", unsafe {
            (self.channel.context.library.ibv_destroy_cq)(self.raw.as_ptr())
        });
    }
}

/// The error for a data-path function that the provider left out of its table.
pub(super) fn missing(verb: &'static str) -> VerbError {
    VerbError { verb, cause: io::ErrorKind::Unsupported.into() }
}

#[test]
#[ignore = "needs an RDMA device: run integration/test"]
fn a_queue_that_a_removed_card_cannot_destroy_leaks_no_descriptor() {
    use super::{DeviceList, Library};

    extern "C" fn card_is_gone(_: *mut ibv_cq) -> std::ffi::c_int {
        libc::EIO
    }
    let library = Library { ibv_destroy_cq: card_is_gone, ..Library::load().unwrap().clone() };
    let list = DeviceList::get(Box::leak(Box::new(library))).unwrap();
    let context = list.iter().next().unwrap().open().unwrap();
    let channels = || {
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = descriptors.filter_map(|entry| entry.path().read_link().ok());
        targets.filter(|target| target.to_string_lossy().contains("infinibandevent")).count()
    };
    let before = channels();
    let queue = CompletionQueue::new(&context, 4, 0).unwrap();
    assert_eq!(channels(), before + 1);
    drop(queue);
    assert_eq!(channels(), before);
}
