//! Joins the pieces of large messages, in whatever order they come.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::frame::{Head, Heading, MessagePosition};
use super::ids::MessageId;
use super::placed::PlacedPart;
use crate::codec::Payload;
use crate::memory::{recycle_on_drop, take_spare_buffer};
use crate::region::WeakDestination;
use crate::verbs::WriteClaim;
use crate::wire::Malformed;
use crate::{Bulk, Error, ErrorKind};

/// A part's buffer is at most this many times what has arrived. It is generous so that a
/// megabyte is allocated once, at its first TCP fragment.
const GROWTH: usize = 32;
/// No honest sender's pieces are this small on average. Smaller ones would cost more to track than
/// they carry.
const SMALLEST_PIECE: usize = 128;

#[derive(Default)]
pub(super) struct Inbox {
    partial: BTreeMap<MessageId, PartialMessage>,
}

struct PartialMessage {
    parts: Vec<Part>,
    streams: u8,
}

/// The body or one attachment.
struct Part {
    length: usize,
    missing: usize,
    /// The start of the part, without gaps.
    bytes: Vec<u8>,
    /// Pieces that have overtaken others, by offset.
    early: BTreeMap<usize, Box<[u8]>>,
    /// Set instead if the part arrived in one buffer that can be kept.
    whole: Option<Bulk>,
    /// Set instead if the part has a destination, until it is `whole`.
    placed: Option<PlacedPart>,
}

/// Memory of a part's own, for a link to fill.
pub(crate) enum LentBuffer {
    /// To append to. It must come back as [`PieceData::Appended`] before any other piece of the
    /// part is added.
    Tail(Vec<u8>),
    /// The bytes that were asked for, in the destination. It comes back as [`PieceData::Placed`].
    Region(WriteClaim),
}

impl LentBuffer {
    /// Gives it back with `bytes` in it.
    pub fn filled_with(self, bytes: &[u8]) -> PieceData<'static> {
        match self {
            Self::Tail(mut buffer) => {
                buffer.extend_from_slice(bytes);
                PieceData::Appended(buffer)
            }
            Self::Region(mut claim) => {
                claim[..bytes.len()].copy_from_slice(bytes);
                PieceData::Placed(claim, bytes.len())
            }
        }
    }
}

/// The bytes of a piece, as a link hands them in.
pub(crate) enum PieceData<'a> {
    Borrowed(&'a [u8]),
    /// All of one part.
    Whole(Bulk),
    /// The buffer that the inbox has lent, with what has been appended to it since.
    Appended(Vec<u8>),
    /// The claim that the inbox has lent, and how many of its first bytes have been written.
    Placed(WriteClaim, usize),
}

impl PieceData<'_> {
    pub(super) fn length(&self, position: MessagePosition) -> usize {
        match self {
            Self::Borrowed(bytes) => bytes.len(),
            Self::Whole(bulk) => bulk.len(),
            Self::Appended(buffer) => buffer.len() - position.offset as usize,
            Self::Placed(_, filled) => *filled,
        }
    }
}

const OVERLAP: Malformed = Malformed("the pieces of a message overlap");
const SLIVERS: Malformed = Malformed("a message comes in slivers");

impl Part {
    fn new(length: usize) -> Self {
        Self {
            length,
            missing: length,
            bytes: Vec::new(),
            early: BTreeMap::new(),
            whole: None,
            placed: None,
        }
    }

    fn can_take(&self, offset: usize, length: usize) -> bool {
        length <= self.missing && offset + length <= self.length
    }

    fn add(&mut self, offset: usize, data: PieceData<'_>) -> Result<(), Error> {
        match (data, &mut self.placed) {
            (PieceData::Borrowed([]), _) => {}
            (PieceData::Borrowed(bytes), None) => self.write(offset, bytes)?,
            (PieceData::Whole(bulk), None) => self.whole = Some(bulk),
            (PieceData::Appended(buffer), None) => self.bytes = buffer,
            (PieceData::Borrowed(bytes), Some(placed)) => {
                let mut claim = placed.lend(offset, bytes.len()).ok_or(OVERLAP)?;
                claim.copy_from_slice(bytes);
                placed.take_back(offset, claim, bytes.len());
            }
            (PieceData::Placed(claim, filled), Some(placed)) => {
                placed.take_back(offset, claim, filled)
            }
            _ => return Err(Malformed("a piece is of an earlier message with its id").into()),
        }
        if self.placed.as_ref().is_some_and(|placed| placed.stretches() > self.most_pieces()) {
            return Err(SLIVERS.into());
        }
        if let Some(placed) = self.placed.take_if(|_| self.missing == 0) {
            self.whole = placed.finish();
        }
        self.append_early_pieces()
    }

    fn most_pieces(&self) -> usize {
        self.length / SMALLEST_PIECE + 2
    }

    fn write(&mut self, offset: usize, data: &[u8]) -> Result<(), Error> {
        if offset == self.bytes.len() {
            self.append(data)?;
        } else if self.early.len() < self.most_pieces() {
            self.early.insert(offset, data.into());
        } else {
            return Err(SLIVERS.into());
        }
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
            && let Some(spare) = take_spare_buffer(capacity)
        {
            self.bytes = spare;
        }
        self.bytes.try_reserve_exact(capacity - self.bytes.len()).map_err(|_| {
            let text = format!("there is no memory for a message of {} bytes", self.length);
            Error::new(ErrorKind::Other, text)
        })
    }

    /// With nothing `missing`, false means that some pieces overlapped.
    fn has_every_byte(&self) -> bool {
        self.whole.as_ref().map_or(self.bytes.len(), |whole| whole.len()) == self.length
    }

    fn into_body(self) -> Vec<u8> {
        self.whole.map_or(self.bytes, |whole| whole.to_vec())
    }

    fn into_attachment(self) -> Bulk {
        self.whole.unwrap_or_else(|| recycle_on_drop(self.bytes).into())
    }
}

impl Inbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// Starts on an admitted message, and returns it if the head holds all of it. Its
    /// attachments arrive in `destination`, if they all fit.
    #[inline]
    pub fn begin(
        &mut self,
        head: &Head<'_>,
        destination: Option<&WeakDestination>,
    ) -> Result<Option<Payload>, Error> {
        if head.data.len() < head.body_length as usize || !head.attachment_lengths.is_empty() {
            return self.begin_partial(head, destination);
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

    fn begin_partial(
        &mut self,
        head: &Head<'_>,
        destination: Option<&WeakDestination>,
    ) -> Result<Option<Payload>, Error> {
        let mut parts: Vec<_> = head.part_lengths().map(Part::new).collect();
        let attached = head.length() - head.body_length as usize;
        if let Some(mut claim) = destination.and_then(|destination| destination.take(attached)) {
            for part in parts.iter_mut().skip(1).filter(|part| part.length > 0) {
                part.placed = Some(PlacedPart::new(claim.split_to(part.length)));
            }
        }
        if self.partial.insert(head.id, PartialMessage { parts, streams: head.streams }).is_some() {
            return Err(Malformed("a message began twice").into());
        }
        self.add(
            MessagePosition { id: head.id, part: 0, offset: 0 },
            PieceData::Borrowed(head.data),
        )
    }

    fn part(&self, position: MessagePosition) -> Option<&Part> {
        self.partial.get(&position.id)?.parts.get(usize::from(position.part))
    }

    /// The length of the part at `position`, or `None` if its message was refused or cancelled.
    pub fn part_length(&self, position: MessagePosition) -> Option<usize> {
        self.part(position).map(|part| part.length)
    }

    pub fn is_placed(&self, position: MessagePosition) -> bool {
        self.part(position).is_some_and(|part| part.placed.is_some())
    }

    /// The part's own memory for the `length` bytes at `position`, if the part has a destination,
    /// or if those bytes come next in it.
    pub fn lend(
        &mut self,
        position: MessagePosition,
        length: usize,
    ) -> Result<Option<LentBuffer>, Error> {
        let offset = position.offset as usize;
        let part = self
            .partial
            .get_mut(&position.id)
            .and_then(|partial| partial.parts.get_mut(usize::from(position.part)))
            .filter(|part| part.can_take(offset, length));
        match part {
            Some(Part { placed: Some(placed), .. }) => {
                Ok(Some(LentBuffer::Region(placed.lend(offset, length).ok_or(OVERLAP)?)))
            }
            Some(part) if part.bytes.len() == offset => {
                part.reserve(length)?;
                Ok(Some(LentBuffer::Tail(std::mem::take(&mut part.bytes))))
            }
            _ => Ok(None),
        }
    }

    /// Adds a piece, and returns the message if that completes it. Pieces of a refused or
    /// cancelled message are still on their way for a while, and are dropped.
    pub fn add(
        &mut self,
        position: MessagePosition,
        data: PieceData<'_>,
    ) -> Result<Option<Payload>, Error> {
        let Some(partial) = self.partial.get_mut(&position.id) else { return Ok(None) };
        let offset = position.offset as usize;
        let length = data.length(position);
        let part = partial
            .parts
            .get_mut(usize::from(position.part))
            .filter(|part| part.can_take(offset, length))
            .ok_or(Malformed("a piece lies outside its message"))?;
        part.missing -= length;
        part.add(offset, data)?;
        if partial.parts.iter().any(|part| part.missing > 0) {
            return Ok(None);
        }
        let Some(PartialMessage { parts, streams }) = self.partial.remove(&position.id) else {
            return Ok(None);
        };
        if !parts.iter().all(Part::has_every_byte) {
            return Err(OVERLAP.into());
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
