//! What each stream has ready to send. Streams take turns, and one with nothing to send has no
//! entry here.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::frame::Signal;
use super::ids::StreamId;
use super::message::Message;

/// A sender's signals stay in order with its batches.
pub(super) enum StreamEntry {
    Batch(Message),
    Signal(Signal),
}

#[derive(Default)]
pub(super) struct StreamQueues {
    queues: FxHashMap<StreamId, VecDeque<StreamEntry>>,
    /// The streams that may send. It can name some that have been removed.
    turns: VecDeque<StreamId>,
}

impl StreamQueues {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Holds a stream's entries back until [`Self::resume`], so that none overtakes the message
    /// that opens the stream.
    pub fn pause(&mut self, stream: StreamId) {
        self.queues.insert(stream, VecDeque::new());
    }

    pub fn resume(&mut self, stream: StreamId) {
        self.turns.push_back(stream);
    }

    pub fn push(&mut self, stream: StreamId, entry: StreamEntry) {
        let queue = self.queues.entry(stream).or_insert_with(|| {
            self.turns.push_back(stream);
            VecDeque::new()
        });
        // Only the latest want counts, so a peer cannot make them pile up.
        let is_want =
            |entry: &StreamEntry| matches!(entry, StreamEntry::Signal(Signal::Want { .. }));
        if is_want(&entry) && queue.back().is_some_and(is_want) {
            queue.pop_back();
        }
        queue.push_back(entry);
    }

    pub fn remove(&mut self, stream: StreamId) {
        self.queues.remove(&stream);
    }

    /// The entry whose turn it is.
    pub fn peek(&mut self) -> Option<(StreamId, &StreamEntry)> {
        loop {
            let stream = *self.turns.front()?;
            if self.queues.get(&stream).is_some_and(|queue| !queue.is_empty()) {
                return Some((stream, self.queues.get(&stream)?.front()?));
            }
            self.queues.remove(&stream);
            self.turns.pop_front();
        }
    }

    /// Takes the entry that [`Self::peek`] has shown.
    pub fn pop(&mut self) -> Option<StreamEntry> {
        let stream = self.turns.pop_front()?;
        let queue = self.queues.get_mut(&stream)?;
        let entry = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&stream);
        } else {
            self.turns.push_back(stream);
        }
        entry
    }
}
