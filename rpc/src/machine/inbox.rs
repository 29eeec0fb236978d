//! Joins the pieces of large messages, in whatever order they come.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::frame::{Head, Heading, Place};
use super::ids::MessageId;
use crate::codec::Payload;
use crate::memory::{recycled, spare};
use crate::wire::Malformed;
use crate::{Bulk, Error, ErrorKind};

/// A part's buffer is at most this many times what has arrived. It is generous so that a
/// megabyte is allocated once, at its first TCP fragment.
const GROWTH: usize = 32;
/// No sender's pieces are this small on average.
const SMALLEST_PIECE: usize = 128;

#[derive(Default)]
pub(super) struct Inbox {
    partial: BTreeMap<MessageId, Partial>,
}

struct Partial {
    parts: Vec<Part>,
    streams: u8,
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

pub(crate) enum Data<'a> {
    Borrowed(&'a [u8]),
    /// All of one part.
    Whole(Bulk),
    /// The buffer that the inbox has lent, with what has been appended to it since.
    Appended(Vec<u8>),
}

impl Part {
    fn new(length: usize) -> Self {
        Self { length, missing: length, bytes: Vec::new(), early: BTreeMap::new(), whole: None }
    }

    fn has_room(&self, offset: usize, length: usize) -> bool {
        length <= self.missing && offset + length <= self.length
    }

    fn write(&mut self, offset: usize, data: &[u8]) -> Result<(), Error> {
        if offset == self.bytes.len() {
            return self.append(data);
        }
        if self.early.len() > self.length / SMALLEST_PIECE + 1 {
            return Err(Malformed("a message comes in slivers").into());
        }
        self.early.insert(offset, data.into());
        Ok(())
    }

    fn append(&mut self, data: &[u8]) -> Result<(), Error> {
        self.reserve(data.len())?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn append_early_pieces(&mut self) -> Result<(), Error> {
        while let Some(next) = self.early.remove(&self.bytes.len()) {
            self.append(&next)?;
        }
        Ok(())
    }

    /// Memory follows the bytes that are coming, not the length that the peer has announced.
    fn reserve(&mut self, more: usize) -> Result<(), Error> {
        let needed = self.bytes.len() + more;
        if needed <= self.bytes.capacity() {
            return Ok(());
        }
        let capacity = (needed * GROWTH).min(self.length).max(needed);
        if self.bytes.is_empty()
            && let Some(spare) = spare(capacity)
        {
            self.bytes = spare;
        }
        self.bytes.try_reserve_exact(capacity - self.bytes.len()).map_err(|_| {
            let text = format!("there is no memory for a message of {} bytes", self.length);
            Error::new(ErrorKind::Other, text)
        })
    }

    fn is_sound(&self) -> bool {
        self.whole.as_ref().map_or(self.bytes.len(), |whole| whole.len()) == self.length
    }

    fn into_body(self) -> Vec<u8> {
        self.whole.map_or(self.bytes, |whole| whole.to_vec())
    }

    fn into_attachment(self) -> Bulk {
        self.whole.unwrap_or_else(|| recycled(self.bytes).into())
    }
}

impl Inbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// Starts on an admitted message, and returns it if the head holds all of it.
    #[inline]
    pub fn begin(&mut self, head: &Head<'_>) -> Result<Option<Payload>, Error> {
        if head.data.len() < head.body_length as usize || !head.attachment_lengths.is_empty() {
            return self.begin_partial(head);
        }
        if head.heading == Heading::Items {
            // Items may wait long for their reader, and are counted by their length.
            return Ok(Some(Payload::new(head.data.to_vec(), Vec::new(), 0)));
        }
        let mut payload = Payload::spare();
        payload.body.extend_from_slice(head.data);
        payload.streams = head.streams;
        Ok(Some(payload))
    }

    fn begin_partial(&mut self, head: &Head<'_>) -> Result<Option<Payload>, Error> {
        let parts = head.part_lengths().map(Part::new).collect();
        if self.partial.insert(head.id, Partial { parts, streams: head.streams }).is_some() {
            return Err(Malformed("a message began twice").into());
        }
        self.add(Place { id: head.id, part: 0, offset: 0 }, Data::Borrowed(head.data))
    }

    /// The length of the part at `place`, or `None` if its message was refused or cancelled.
    pub fn part_length(&self, place: Place) -> Option<usize> {
        Some(self.partial.get(&place.id)?.parts.get(usize::from(place.part))?.length)
    }

    /// The part's own buffer, if the `length` bytes at `place` come next in it. It has room for
    /// them, and must come back as [`Data::Appended`] before any other piece of the part is added.
    pub fn lend(&mut self, place: Place, length: usize) -> Result<Option<Vec<u8>>, Error> {
        let offset = place.offset as usize;
        let part = self
            .partial
            .get_mut(&place.id)
            .and_then(|partial| partial.parts.get_mut(usize::from(place.part)))
            .filter(|part| part.has_room(offset, length) && part.bytes.len() == offset);
        let Some(part) = part else { return Ok(None) };
        part.reserve(length)?;
        Ok(Some(std::mem::take(&mut part.bytes)))
    }

    /// Adds a piece, and returns the message if that completes it. Pieces of a refused or
    /// cancelled message are still on their way for a while, and are dropped.
    pub fn add(&mut self, place: Place, data: Data<'_>) -> Result<Option<Payload>, Error> {
        let Some(partial) = self.partial.get_mut(&place.id) else { return Ok(None) };
        let offset = place.offset as usize;
        let length = match &data {
            Data::Borrowed(bytes) => bytes.len(),
            Data::Whole(bulk) => bulk.len(),
            Data::Appended(buffer) => buffer.len() - offset,
        };
        let part = partial
            .parts
            .get_mut(usize::from(place.part))
            .filter(|part| part.has_room(offset, length))
            .ok_or(Malformed("a piece lies outside its message"))?;
        part.missing -= length;
        match data {
            Data::Borrowed([]) => {}
            Data::Borrowed(bytes) => part.write(offset, bytes)?,
            Data::Whole(bulk) => part.whole = Some(bulk),
            Data::Appended(buffer) => part.bytes = buffer,
        }
        part.append_early_pieces()?;
        if partial.parts.iter().any(|part| part.missing > 0) {
            return Ok(None);
        }
        let Some(Partial { parts, streams }) = self.partial.remove(&place.id) else {
            return Ok(None);
        };
        if !parts.iter().all(Part::is_sound) {
            return Err(Malformed("the pieces of a message overlap").into());
        }
        let mut parts = parts.into_iter();
        let body = parts.next().map(Part::into_body).unwrap_or_default();
        Ok(Some(Payload::new(body, parts.map(Part::into_attachment).collect(), streams)))
    }

    /// Drops messages that will not be finished.
    pub fn abandon(&mut self, ids: RangeInclusive<MessageId>) {
        while let Some((&id, _)) = self.partial.range(ids.clone()).next() {
            self.partial.remove(&id);
        }
    }
}
