//! Joins the pieces of large messages, in whatever order they come. No I/O.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::frame::{CallId, Head, Place};
use crate::codec::{Arena, Payload};
use crate::memory::{recycled, spare};
use crate::wire::Malformed;
use crate::{Bulk, Error, ErrorKind};

/// A part's buffer is at most this many times what has arrived. It is generous so that a
/// megabyte is allocated once, at its first TCP fragment.
const GROWTH: usize = 32;
/// No sender's pieces are this small on average.
const SMALLEST_PIECE: usize = 128;

/// Each message carries a ticket of type `T`, given by the role that admitted it.
pub(super) struct Inbox<T> {
    partial: FxHashMap<CallId, Partial<T>>,
    arena: Arena,
}

struct Partial<T> {
    ticket: T,
    parts: Vec<Part>,
}

struct Part {
    length: usize,
    missing: usize,
    /// The start of the part, without gaps.
    bytes: Vec<u8>,
    /// Pieces that have overtaken others, by offset.
    early: BTreeMap<usize, Box<[u8]>>,
    /// Set instead if the part arrived in one buffer that can be kept.
    whole: Option<Bulk>,
}

pub(super) enum Data<'a> {
    Borrowed(&'a [u8]),
    /// All of one part.
    Whole(Bulk),
}

impl Part {
    fn new(length: u32) -> Self {
        Self {
            length: length as usize,
            missing: length as usize,
            bytes: Vec::new(),
            early: BTreeMap::new(),
            whole: None,
        }
    }

    fn has_room(&self, offset: usize, length: usize) -> bool {
        length <= self.missing && offset + length <= self.length
    }

    fn write(&mut self, offset: usize, data: &[u8]) -> Result<(), Error> {
        if offset != self.bytes.len() {
            if self.early.len() > self.length / SMALLEST_PIECE + 1 {
                return Err(Malformed("a message comes in slivers").into());
            }
            self.early.insert(offset, data.into());
            return Ok(());
        }
        self.append(data)?;
        while let Some(next) = self.early.remove(&self.bytes.len()) {
            self.append(&next)?;
        }
        Ok(())
    }

    /// Memory follows the bytes that have come, not the length that the peer has announced.
    fn append(&mut self, data: &[u8]) -> Result<(), Error> {
        let needed = self.bytes.len() + data.len();
        if needed > self.bytes.capacity() {
            let capacity = (needed * GROWTH).min(self.length).max(needed);
            if self.bytes.is_empty()
                && let Some(spare) = spare(capacity)
            {
                self.bytes = spare;
            }
            self.bytes.try_reserve_exact(capacity - self.bytes.len()).map_err(|_| {
                Error::new(
                    ErrorKind::Other,
                    format_args!("there is no memory for a message of {} bytes", self.length),
                )
            })?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn finish(self) -> Result<Bulk, Malformed> {
        let bulk = self.whole.unwrap_or_else(|| recycled(self.bytes).into());
        if bulk.len() == self.length {
            Ok(bulk)
        } else {
            Err(Malformed("the pieces of a message overlap"))
        }
    }
}

impl<T> Inbox<T> {
    pub fn new() -> Self {
        Self { partial: FxHashMap::default(), arena: Arena::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// Starts on an admitted message, and returns it if the head holds all of it.
    pub fn begin(&mut self, head: &Head<'_>, ticket: T) -> Result<Option<(T, Payload)>, Error> {
        if head.data.len() == head.body_length as usize && head.attachment_lengths.is_empty() {
            return Ok(Some((
                ticket,
                Payload { body: self.arena.copy(head.data), attachments: Vec::new() },
            )));
        }
        let lengths = std::iter::once(&head.body_length).chain(&head.attachment_lengths);
        let partial = Partial { ticket, parts: lengths.copied().map(Part::new).collect() };
        if self.partial.insert(head.id, partial).is_some() {
            return Err(Malformed("a message began twice").into());
        }
        self.add(Place { id: head.id, part: 0, offset: 0 }, Data::Borrowed(head.data))
    }

    /// The length of the part at `place`, or `None` if its message was refused or cancelled.
    pub fn part_length(&self, place: Place) -> Option<usize> {
        Some(self.partial.get(&place.id)?.parts.get(usize::from(place.part))?.length)
    }

    /// Adds a piece, and returns the message if that completes it. Pieces of a refused or
    /// cancelled message are still on their way for a while, and are dropped.
    pub fn add(&mut self, place: Place, data: Data<'_>) -> Result<Option<(T, Payload)>, Error> {
        let Some(partial) = self.partial.get_mut(&place.id) else { return Ok(None) };
        let length = match &data {
            Data::Borrowed(bytes) => bytes.len(),
            Data::Whole(bulk) => bulk.len(),
        };
        let offset = place.offset as usize;
        let part = partial
            .parts
            .get_mut(usize::from(place.part))
            .filter(|part| part.has_room(offset, length));
        let part = part.ok_or(Malformed("a piece lies outside its message"))?;
        part.missing -= length;
        match data {
            Data::Borrowed([]) => {}
            Data::Borrowed(bytes) => part.write(offset, bytes)?,
            Data::Whole(bulk) => part.whole = Some(bulk),
        }
        if partial.parts.iter().any(|part| part.missing > 0) {
            return Ok(None);
        }
        let Some(Partial { ticket, parts }) = self.partial.remove(&place.id) else {
            return Ok(None);
        };
        let mut parts = parts.into_iter().map(Part::finish);
        let body = parts.next().transpose()?.unwrap_or_default().into();
        Ok(Some((ticket, Payload { body, attachments: parts.collect::<Result<_, _>>()? })))
    }

    /// Drops a message that will not be finished.
    pub fn abandon(&mut self, id: CallId) -> Option<T> {
        self.partial.remove(&id).map(|partial| partial.ticket)
    }
}
