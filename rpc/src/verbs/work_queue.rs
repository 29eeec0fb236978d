//! A queue pair's own record of its send or receive queue, and the chains in which work requests
//! are posted.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr::{self, NonNull};

use super::bindings::{ibv_qp, ibv_recv_wr, ibv_send_wr, ibv_sge};

/// Work requests chained into one post.
const CHAIN_LENGTH: usize = 8;

/// Work requests, oldest first: those that the device has, then those that are only staged. Each
/// has a sequence number, which its completion brings back.
pub(super) struct WorkQueue<T> {
    entries: VecDeque<T>,
    depth: u16,
    posted: usize,
    first_sequence: u32,
}

impl<T> WorkQueue<T> {
    pub fn new(depth: u16) -> Self {
        Self { entries: VecDeque::with_capacity(depth.into()), depth, posted: 0, first_sequence: 0 }
    }

    #[inline]
    pub fn stage(&mut self, entry: T) {
        debug_assert!(self.entries.len() < self.depth.into(), "flow control keeps to the depth");
        self.entries.push_back(entry);
    }

    #[inline]
    pub fn has_staged(&self) -> bool {
        self.posted < self.entries.len()
    }

    /// The oldest staged entries that fit one chain, with their sequence numbers.
    pub fn next_chain(&self) -> impl Iterator<Item = (u32, &T)> {
        let first = self.first_sequence.wrapping_add(self.posted as u32);
        let sequences = (0..).map(move |step| first.wrapping_add(step));
        sequences.zip(self.entries.range(self.posted..)).take(CHAIN_LENGTH)
    }

    #[inline]
    pub fn mark_posted(&mut self, count: usize) {
        self.posted += count;
    }

    /// Releases the oldest entry, if the completion of request `sequence` covers it.
    pub fn release(&mut self, sequence: u32) -> Option<T> {
        if sequence.wrapping_sub(self.first_sequence) as usize >= self.posted {
            return None;
        }
        self.posted -= 1;
        self.first_sequence = self.first_sequence.wrapping_add(1);
        self.entries.pop_front()
    }

    /// Never frees the entries, because the device may still reach their memory.
    pub fn leak(&mut self) {
        std::mem::forget(std::mem::take(&mut self.entries));
    }
}

/// The requests of one post. They are zeroed once, and each post sets the same fields again.
#[derive(Default)]
pub(super) struct RequestChain {
    pub elements: [ibv_sge; CHAIN_LENGTH],
    pub sends: [ibv_send_wr; CHAIN_LENGTH],
    pub receives: [ibv_recv_wr; CHAIN_LENGTH],
}

/// The two fields that libibverbs' send and receive requests have in common.
pub(super) trait WorkRequest {
    fn link(&mut self, element: *mut ibv_sge, next: *mut Self);
}

impl WorkRequest for ibv_send_wr {
    #[inline]
    fn link(&mut self, element: *mut ibv_sge, next: *mut Self) {
        self.sg_list = element;
        self.next = next;
    }
}

impl WorkRequest for ibv_recv_wr {
    #[inline]
    fn link(&mut self, element: *mut ibv_sge, next: *mut Self) {
        self.sg_list = element;
        self.next = next;
    }
}

/// Links `requests` into a list, each with its scatter/gather element, and returns the status of
/// posting that.
///
/// # Safety
/// `pair` must be live, and `post` its provider's function. There must be at least one request,
/// and an element for each. The memory that those name must stay the device's until their
/// completions, even if the post fails half-way.
#[inline]
pub(super) unsafe fn post_chain<R: WorkRequest>(
    post: unsafe extern "C" fn(*mut ibv_qp, *mut R, *mut *mut R) -> c_int,
    pair: NonNull<ibv_qp>,
    requests: &mut [R],
    elements: &mut [ibv_sge],
) -> c_int {
    let count = requests.len();
    debug_assert!((1..=elements.len()).contains(&count), "a chain has an element for each request");
    let requests = requests.as_mut_ptr();
    let elements = elements.as_mut_ptr();
    // SAFETY: `count` is within both slices, which outlive the call. The rest is the caller's.
    unsafe {
        for index in 0..count {
            let next = if index + 1 < count { requests.add(index + 1) } else { ptr::null_mut() };
            (*requests.add(index)).link(elements.add(index), next);
        }
        post(pair.as_ptr(), requests, &mut ptr::null_mut())
    }
}
