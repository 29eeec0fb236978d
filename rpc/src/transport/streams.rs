//! Decides which of several large messages sends its next piece.

use std::collections::VecDeque;

use super::frame::{CallId, Place};
use crate::Bulk;

/// A stretch of one part of a message.
#[derive(Debug)]
pub(super) struct Piece {
    pub place: Place,
    pub data: Bulk,
}

struct Stream {
    id: CallId,
    pieces: VecDeque<Piece>,
    remaining: usize,
}

/// Turns alternate between the message with the least left and the oldest. A short message
/// thus passes a long one without starving it, and equal ones finish one after the other,
/// which lets a pipeline start on the first.
#[derive(Default)]
pub(super) struct Streams {
    streams: VecDeque<Stream>,
    oldest_next: bool,
}

impl Streams {
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn len(&self) -> usize {
        self.streams.len()
    }

    pub fn push(&mut self, piece: Piece) {
        let id = piece.place.id;
        match self.streams.iter_mut().rfind(|stream| stream.id == id) {
            Some(stream) => {
                stream.remaining += piece.data.len();
                stream.pieces.push_back(piece);
            }
            None => self.streams.push_back(Stream {
                id,
                remaining: piece.data.len(),
                pieces: [piece].into(),
            }),
        }
    }

    fn turn(&self) -> Option<usize> {
        let mut indexes = 0..self.streams.len();
        if self.oldest_next {
            indexes.next()
        } else {
            indexes.min_by_key(|&index| self.streams[index].remaining)
        }
    }

    /// What [`Self::take`] would cut its piece from.
    pub fn peek(&self) -> Option<&Bulk> {
        Some(&self.streams[self.turn()?].pieces.front()?.data)
    }

    /// The next piece, of at most `limit` bytes.
    pub fn take(&mut self, limit: usize) -> Option<Piece> {
        let index = self.turn()?;
        self.oldest_next = !self.oldest_next;
        let stream = &mut self.streams[index];
        let mut piece = stream.pieces.pop_front()?;
        if piece.data.len() > limit {
            let place = Place { offset: piece.place.offset + limit as u32, ..piece.place };
            stream.pieces.push_front(Piece { place, data: piece.data.slice(limit..) });
            piece.data = piece.data.slice(..limit);
        }
        stream.remaining -= piece.data.len();
        if stream.pieces.is_empty() {
            self.streams.remove(index);
        }
        Some(piece)
    }

    /// Drops what is left of a message; false if nothing was.
    pub fn remove(&mut self, id: CallId) -> bool {
        let before = self.streams.len();
        self.streams.retain(|stream| stream.id != id);
        self.streams.len() < before
    }

    pub fn ids(&self) -> impl Iterator<Item = CallId> {
        self.streams.iter().map(|stream| stream.id)
    }

    pub fn bytes(&self) -> usize {
        self.streams.iter().map(|stream| stream.remaining).sum()
    }
}
