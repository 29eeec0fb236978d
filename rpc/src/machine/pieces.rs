//! Decides which of several large messages sends its next piece.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::frame::MessagePosition;
use super::ids::MessageId;
use crate::Bulk;

/// A stretch of one part of a message.
#[derive(Debug)]
pub(crate) struct Piece {
    pub position: MessagePosition,
    pub data: Bulk,
}

struct QueuedMessage {
    /// Counts up with each message.
    arrival: u64,
    remaining: usize,
    pieces: VecDeque<Piece>,
}

/// Turns alternate between the message with the least left and the oldest. A short message
/// thus passes a long one without starving it, and equal ones finish one after the other,
/// which lets the receiver start on the first.
#[derive(Default)]
pub(super) struct Pieces {
    messages: BTreeMap<MessageId, QueuedMessage>,
    by_arrival: BTreeMap<u64, MessageId>,
    /// What is left of each message, and its arrival.
    by_size: BTreeSet<(usize, u64)>,
    arrivals: u64,
    /// What is left of all of them.
    pub bytes: usize,
    oldest_next: bool,
}

impl Pieces {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, piece: Piece) {
        let id = piece.position.id;
        let queued = self.messages.entry(id).or_insert_with(|| {
            self.arrivals += 1;
            self.by_arrival.insert(self.arrivals, id);
            QueuedMessage { arrival: self.arrivals, remaining: 0, pieces: VecDeque::new() }
        });
        self.by_size.remove(&(queued.remaining, queued.arrival));
        queued.remaining += piece.data.len();
        self.bytes += piece.data.len();
        queued.pieces.push_back(piece);
        self.by_size.insert((queued.remaining, queued.arrival));
    }

    fn next_message(&self) -> Option<MessageId> {
        if self.oldest_next {
            self.by_arrival.values().next().copied()
        } else {
            let (_, arrival) = self.by_size.first()?;
            self.by_arrival.get(arrival).copied()
        }
    }

    /// What [`Self::take`] would cut its piece from.
    pub fn peek(&self) -> Option<&Piece> {
        self.messages.get(&self.next_message()?)?.pieces.front()
    }

    /// The next piece, of at most `limit` bytes.
    pub fn take(&mut self, limit: usize) -> Option<Piece> {
        let id = self.next_message()?;
        self.oldest_next = !self.oldest_next;
        let queued = self.messages.get_mut(&id)?;
        let mut piece = queued.pieces.pop_front()?;
        if piece.data.len() > limit {
            let rest =
                Piece { position: piece.position.after(limit), data: piece.data.slice(limit..) };
            queued.pieces.push_front(rest);
            piece.data = piece.data.slice(..limit);
        }
        if queued.pieces.is_empty() {
            self.remove(id);
        } else {
            self.by_size.remove(&(queued.remaining, queued.arrival));
            queued.remaining -= piece.data.len();
            self.bytes -= piece.data.len();
            self.by_size.insert((queued.remaining, queued.arrival));
        }
        Some(piece)
    }

    /// Drops what is left of a message.
    pub fn remove(&mut self, id: MessageId) {
        if let Some(QueuedMessage { arrival, remaining, .. }) = self.messages.remove(&id) {
            self.bytes -= remaining;
            self.by_arrival.remove(&arrival);
            self.by_size.remove(&(remaining, arrival));
        }
        debug_assert!(
            self.by_arrival.len() == self.messages.len()
                && self.by_size.len() == self.messages.len(),
            "each message is in both indexes once"
        );
    }
}
