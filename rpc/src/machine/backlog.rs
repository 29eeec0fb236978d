//! The memory of large replies and of items that wait to be sent, and the work that waits for it
//! to shrink. Nothing that has been made is ever dropped for want of room: instead, handlers and
//! sources are held back from making more.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Poll, Waker};

use rustc_hash::FxHashMap;

use super::ids::MessageId;
use super::quota::{Quota, Share};
use crate::Bulk;
use crate::codec::Payload;

/// The shared quota is charged in steps of this size, so that a short backlog never touches it.
/// A connection with less may always go on, whatever the others hold.
const STEP: usize = 64 << 10;
/// The least that one connection may queue, however small its messages must be.
const MIN_LIMIT: usize = 1 << 20;
/// What keeping one message costs, beside its bytes.
const MESSAGE_OVERHEAD: usize = 128;

/// A handler's or a source's position in the wait queue. Lower ones go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

struct CountedMessage {
    own_bytes: usize,
    /// Kept, so that no other value can get their addresses while they are counted.
    attachments: Vec<Bulk>,
}

pub(super) struct Backlog {
    messages: BTreeMap<MessageId, CountedMessage>,
    /// How many attachments share each stretch of memory, by its address and length. A value that
    /// is in several messages is counted once.
    clones: FxHashMap<(usize, usize), usize>,
    bytes: usize,
    limit: usize,
    share: Share,
    /// A waker is `None` once it has been woken for its turn.
    wait_queue: BTreeMap<Ticket, Option<Waker>>,
    tickets: u64,
}

fn stretch(bulk: &Bulk) -> (usize, usize) {
    (bulk.as_ptr().addr(), bulk.len())
}

impl Backlog {
    pub fn new(limit: usize, quota: &Arc<Quota>) -> Self {
        Self {
            messages: BTreeMap::new(),
            clones: FxHashMap::default(),
            bytes: 0,
            limit: limit.max(MIN_LIMIT),
            share: Share::empty(quota),
            wait_queue: BTreeMap::new(),
            tickets: 0,
        }
    }

    /// Counts a message until it is [removed](Self::remove). Adding it again changes nothing.
    pub fn add(&mut self, id: MessageId, payload: &Payload) {
        if self.messages.contains_key(&id) {
            return;
        }
        let own_bytes = payload.body.len() + MESSAGE_OVERHEAD;
        self.bytes += own_bytes;
        for bulk in &payload.attachments {
            let count = self.clones.entry(stretch(bulk)).or_default();
            if *count == 0 {
                self.bytes += bulk.len();
            }
            *count += 1;
        }
        self.messages
            .insert(id, CountedMessage { own_bytes, attachments: payload.attachments.clone() });
        self.update_share();
    }

    #[inline]
    pub fn contains(&self, id: MessageId) -> bool {
        !self.messages.is_empty() && self.messages.contains_key(&id)
    }

    #[inline]
    pub fn remove(&mut self, ids: RangeInclusive<MessageId>) {
        if !self.messages.is_empty() {
            self.remove_counted(ids);
        }
    }

    fn remove_counted(&mut self, ids: RangeInclusive<MessageId>) {
        while let Some((&id, _)) = self.messages.range(ids.clone()).next()
            && let Some(counted) = self.messages.remove(&id)
        {
            self.bytes -= counted.own_bytes;
            counted.attachments.iter().for_each(|bulk| self.forget_clone(bulk));
        }
        debug_assert!(!self.messages.is_empty() || self.bytes == 0, "all bytes are of a message");
        self.update_share();
    }

    fn forget_clone(&mut self, bulk: &Bulk) {
        if let Entry::Occupied(mut count) = self.clones.entry(stretch(bulk)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                self.bytes -= bulk.len();
            }
        }
    }

    /// Forgets every message. Whoever waits keeps its ticket, and gets its turn.
    pub fn clear(&mut self) {
        self.messages.clear();
        self.clones.clear();
        self.bytes = 0;
        self.update_share();
    }

    fn update_share(&mut self) {
        self.share.resize(self.bytes / STEP * STEP);
    }

    /// Whenever this is false the connection has a backlog of its own, so sending that is sure
    /// to make it true. No connection ever waits for another.
    fn has_room(&self) -> bool {
        let quota = self.share.quota();
        self.bytes < STEP || (self.bytes < self.limit && quota.used() < quota.limit())
    }

    /// Ready once the caller may make more to send. Until then `ticket` holds its place, which
    /// it must [give up](Self::leave) if it stops asking.
    pub fn poll_turn(&mut self, ticket: &mut Option<Ticket>, waker: &Waker) -> Poll<()> {
        let first = self.wait_queue.keys().next().copied();
        if first == *ticket && self.has_room() {
            self.leave(ticket);
            return Poll::Ready(());
        }
        let own_ticket = *ticket.get_or_insert_with(|| {
            self.tickets += 1;
            Ticket(self.tickets)
        });
        self.wait_queue.insert(own_ticket, Some(waker.clone()));
        Poll::Pending
    }

    /// Leaves the wait queue, and returns the waker that was left there.
    #[inline]
    pub fn leave(&mut self, ticket: &mut Option<Ticket>) -> Option<Waker> {
        self.wait_queue.remove(&ticket.take()?)?
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        !self.wait_queue.is_empty()
    }

    /// The waker of the first that waits, if its turn has come. They go one by one, so that what
    /// each makes counts before many more start.
    pub fn take_next_waker(&mut self) -> Option<Waker> {
        if !self.has_room() {
            return None;
        }
        self.wait_queue.first_entry()?.get_mut().take()
    }
}
