//! One stream that this end receives: its batches in order, and the credit that it has granted.

use std::collections::VecDeque;
use std::task::{Poll, Waker};

use super::credit::{FIRST_WINDOW, MAX_WINDOW};
use super::memory::{MemoryNeed, StreamMemory};
use crate::Error;
use crate::codec::Payload;
use crate::machine::exchange::store_waker;
use crate::region::WeakDestination;

/// A window grows by this factor.
const GROWTH: usize = 4;
/// Credit is granted once this part of the window is free, not for every batch.
const GRANTS_PER_WINDOW: usize = 4;
/// An empty queue keeps room for no more batches than this.
const IDLE_CAPACITY: usize = 4;

struct ReceivedBatch {
    cost: usize,
    /// `None` until its last piece has come.
    payload: Option<Payload>,
}

pub(super) struct Receiver {
    /// In the order of their heads, which is the sender's.
    batches: VecDeque<ReceivedBatch>,
    next_sequence: u32,
    /// How many of `batches` have no payload yet.
    unfinished: usize,
    /// The cost of `batches`.
    buffered: usize,
    /// What the sender may still spend.
    credit: usize,
    window: usize,
    /// Its part of the connection's [`StreamMemory`]: what `buffered` and `credit` have beyond
    /// the first window.
    memory: usize,
    /// The credit that the sender's next batch takes, if that is more than it has.
    wanted: usize,
    /// Whether that batch is parked.
    sender_can_wait: bool,
    sender_was_blocked: bool,
    /// Set while the reader waits.
    reader: Option<Waker>,
    /// Where the reader wants the next batch, while it waits for that to begin.
    destination: Option<WeakDestination>,
    /// Whether large items may come before they are asked for. Not until the reader has shown that
    /// it has no destinations for them.
    reads_ahead: bool,
    /// What follows `batches`.
    ending: Option<Result<(), Error>>,
    /// Whether the sender may still have a record of the stream.
    pub is_under_way: bool,
    /// Whether it is in the queue of those that wait for memory.
    pub is_queued: bool,
}

impl Receiver {
    pub fn new() -> Self {
        Self {
            batches: VecDeque::new(),
            next_sequence: 0,
            unfinished: 0,
            buffered: 0,
            credit: FIRST_WINDOW,
            window: FIRST_WINDOW,
            memory: 0,
            wanted: 0,
            sender_can_wait: false,
            sender_was_blocked: false,
            reader: None,
            destination: None,
            reads_ahead: false,
            ending: None,
            is_under_way: true,
            is_queued: false,
        }
    }

    /// Makes an entry for a batch whose head has come, and returns any destination for it.
    pub fn begin_batch(
        &mut self,
        sequence: u32,
        cost: usize,
    ) -> Result<Option<WeakDestination>, Error> {
        if sequence != self.next_sequence || self.ending.is_some() {
            return Err(Error::violation("a stream's items came out of turn"));
        }
        let credit = self.credit.checked_sub(cost);
        self.credit = credit.ok_or_else(|| Error::violation("it sent items without credit"))?;
        self.buffered += cost;
        self.wanted = 0;
        self.next_sequence = sequence.wrapping_add(1);
        self.unfinished += 1;
        self.batches.push_back(ReceivedBatch { cost, payload: None });
        Ok(self.destination.take())
    }

    pub fn finish_batch(&mut self, sequence: u32, payload: Payload) {
        let first = self.next_sequence.wrapping_sub(self.batches.len() as u32);
        if let Some(batch) = self.batches.get_mut(sequence.wrapping_sub(first) as usize) {
            batch.payload = Some(payload);
            self.unfinished -= 1;
        }
    }

    pub fn on_want(&mut self, bytes: usize, can_wait: bool) {
        self.wanted = bytes;
        self.sender_can_wait = can_wait;
        self.sender_was_blocked = true;
    }

    pub fn on_return(&mut self, bytes: usize) -> Result<(), Error> {
        let credit = self.credit.checked_sub(bytes);
        self.credit = credit.ok_or_else(|| Error::violation("it returned credit that it lacks"))?;
        self.window = FIRST_WINDOW;
        self.sender_was_blocked = false;
        Ok(())
    }

    pub fn on_end(&mut self, outcome: Result<(), Error>) {
        self.ending.get_or_insert(outcome);
        self.credit = 0;
        self.wanted = 0;
    }

    /// Whether the sender has ended the stream, and all that it sent has come.
    pub fn is_complete(&self) -> bool {
        self.ending.is_some() && self.unfinished == 0
    }

    /// Ends the stream with `cause` after the last batch that follows no gap.
    pub fn break_off(&mut self, cause: &Error) {
        let whole = self.batches.iter().take_while(|batch| batch.payload.is_some()).count();
        self.buffered -= self.batches.drain(whole..).map(|batch| batch.cost).sum::<usize>();
        self.unfinished = 0;
        self.ending = None;
        self.on_end(Err(cause.clone()));
    }

    /// The reader's waker, if it waits and there is something for it.
    pub fn reader_to_wake(&mut self) -> Option<Waker> {
        let is_readable = match self.batches.front() {
            Some(batch) => batch.payload.is_some(),
            None => self.ending.is_some(),
        };
        self.reader.take_if(|_| is_readable)
    }

    pub fn poll_batch(
        &mut self,
        waker: &Waker,
        destination: Option<WeakDestination>,
    ) -> Poll<Option<Result<Payload, Error>>> {
        self.reads_ahead = destination.is_none();
        self.destination = destination.filter(|_| self.batches.is_empty());
        if let Some(ReceivedBatch { cost, payload: payload @ Some(_) }) = self.batches.front_mut() {
            let payload = payload.take();
            self.buffered -= *cost;
            self.batches.pop_front();
            return Poll::Ready(payload.map(Ok));
        }
        if self.batches.is_empty() {
            debug_assert_eq!(self.buffered, 0, "only batches count as buffered");
            self.batches.shrink_to(IDLE_CAPACITY);
            if let Some(ending) = &self.ending {
                return Poll::Ready(ending.clone().err().map(Err));
            }
        }
        store_waker(&mut self.reader, waker);
        Poll::Pending
    }

    /// Whether nothing moves until there is memory for the sender's next batch.
    pub fn waits_for_memory(&self) -> bool {
        self.wanted > self.credit && self.reader.is_some() && self.batches.is_empty()
    }

    /// Gives back the memory that is no longer needed, and returns the credit to grant now.
    pub fn replenish(&mut self, memory: &mut StreamMemory) -> usize {
        let before = self.credit;
        // First, so that memory which was granted for an awaited item does not turn into a window.
        let needed = self.memory_for(self.credit);
        memory.shrink(&mut self.memory, needed);
        if self.ending.is_none() {
            self.grow_window();
            if self.cover_wanted(memory) {
                self.fill_window(memory);
            }
        }
        self.credit - before
    }

    pub fn free(mut self, memory: &mut StreamMemory) {
        memory.shrink(&mut self.memory, 0);
    }

    /// If the reader waits although the sender had more, the window is what holds both back.
    fn grow_window(&mut self) {
        if !self.reads_ahead {
            self.window = FIRST_WINDOW;
        } else if self.reader.is_some() && std::mem::take(&mut self.sender_was_blocked) {
            self.window = (self.window.max(self.wanted) * GROWTH).min(MAX_WINDOW);
        }
    }

    /// Raises the credit to what the sender's next batch takes; false if that must wait.
    fn cover_wanted(&mut self, memory: &mut StreamMemory) -> bool {
        if self.wanted > self.credit {
            let need =
                if self.waits_for_memory() { MemoryNeed::AwaitedItem } else { MemoryNeed::Item };
            let is_put_off = need == MemoryNeed::Item && self.sender_can_wait && !self.reads_ahead;
            // With a byte to spare, the sender has its next item ready by the time it is asked for.
            let credit =
                self.wanted + usize::from(need == MemoryNeed::AwaitedItem && !self.reads_ahead);
            if is_put_off
                || self.buffered > MAX_WINDOW
                || !self.try_raise_credit(credit, memory, need)
            {
                return false;
            }
        }
        self.wanted = 0;
        true
    }

    /// Without memory for the window, it shrinks. The first window needs none.
    fn fill_window(&mut self, memory: &mut StreamMemory) {
        loop {
            let free = self.window.saturating_sub(self.buffered + self.credit);
            if free < self.window / GRANTS_PER_WINDOW
                || self.try_raise_credit(self.credit + free, memory, MemoryNeed::Window)
            {
                return;
            }
            self.window = (self.window / 2).max(FIRST_WINDOW);
        }
    }

    fn try_raise_credit(
        &mut self,
        credit: usize,
        memory: &mut StreamMemory,
        need: MemoryNeed,
    ) -> bool {
        let needed = self.memory_for(credit);
        let fits = memory.try_grow(&mut self.memory, needed, need);
        if fits {
            self.credit = credit;
        }
        fits
    }

    fn memory_for(&self, credit: usize) -> usize {
        (self.buffered + credit).saturating_sub(FIRST_WINDOW)
    }
}
