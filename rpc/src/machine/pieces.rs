//! Decides which of several large messages sends its next piece.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::frame::Place;
use super::ids::MessageId;
use crate::Bulk;

/// A stretch of one part of a message.
#[derive(Debug)]
pub(crate) struct Piece {
    pub place: Place,
    pub data: Bulk,
}

struct Queued {
    /// Counts up with each message.
    arrival: u64,
    remaining: usize,
    pieces: VecDeque<Piece>,
}

/// Turns alternate between the message with the least left and the oldest. A short message
/// thus passes a long one without starving it, and equal ones finish one after the other,
/// which lets a pipeline start on the first.
#[derive(Default)]
pub(super) struct Pieces {
    messages: BTreeMap<MessageId, Queued>,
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
        let id = piece.place.id;
        let queued = self.messages.entry(id).or_insert_with(|| {
            self.arrivals += 1;
            self.by_arrival.insert(self.arrivals, id);
            Queued { arrival: self.arrivals, remaining: 0, pieces: VecDeque::new() }
        });
        self.by_size.remove(&(queued.remaining, queued.arrival));
        queued.remaining += piece.data.len();
        self.bytes += piece.data.len();
        queued.pieces.push_back(piece);
        self.by_size.insert((queued.remaining, queued.arrival));
    }

    fn turn(&self) -> Option<MessageId> {
        if self.oldest_next {
            self.by_arrival.values().next().copied()
        } else {
            let (_, arrival) = self.by_size.first()?;
            self.by_arrival.get(arrival).copied()
        }
    }

    /// What [`Self::take`] would cut its piece from.
    pub fn peek(&self) -> Option<&Piece> {
        self.messages.get(&self.turn()?)?.pieces.front()
    }

    /// The next piece, of at most `limit` bytes.
    pub fn take(&mut self, limit: usize) -> Option<Piece> {
        let id = self.turn()?;
        self.oldest_next = !self.oldest_next;
        let queued = self.messages.get_mut(&id)?;
        let mut piece = queued.pieces.pop_front()?;
        if piece.data.len() > limit {
            let rest = Piece { place: piece.place.after(limit), data: piece.data.slice(limit..) };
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
        if let Some(Queued { arrival, remaining, .. }) = self.messages.remove(&id) {
            self.bytes -= remaining;
            self.by_arrival.remove(&arrival);
            self.by_size.remove(&(remaining, arrival));
        }
    }
}
