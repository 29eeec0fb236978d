//! Everything that waits to be sent, and the order in which it becomes frames. No I/O.

use std::collections::VecDeque;

use bytes::BufMut;

use super::frame::{CallId, FRAGMENT_OVERHEAD, Frame, Head, Heading, MAX_FRAME, MIN_ROOM, Place};
use super::streams::{Piece, Streams};
use crate::bulk::BULK_THRESHOLD;
use crate::codec::Payload;
use crate::{Bulk, Error};

/// Less room than this is left empty rather than filled with a sliver of a fragment.
const MIN_FRAGMENT: usize = 256;

#[derive(Debug)]
pub(crate) struct Message {
    pub id: CallId,
    pub heading: Heading<'static>,
    pub payload: Payload,
}

#[derive(Default)]
pub(crate) struct Outbox {
    has_bulk_path: bool,
    probe: bool,
    probe_answer: bool,
    control: VecDeque<Frame<'static>>,
    /// Messages of which nothing has been sent.
    ready: VecDeque<Message>,
    ready_bytes: usize,
    fragments: Streams,
    fragments_first: bool,
    transfers: Streams,
    /// Pieces whose offers await an answer, oldest first; `None` if cancelled meanwhile.
    offered: VecDeque<Option<Piece>>,
}

impl Outbox {
    pub(super) fn new(has_bulk_path: bool) -> Self {
        Self { has_bulk_path, ..Self::default() }
    }

    pub fn send(&mut self, message: Message) {
        self.ready_bytes += message.payload.length();
        self.ready.push_back(message);
    }

    pub fn fail(&mut self, id: CallId, error: Error) {
        self.control.push_back(Frame::Failure(id, error));
    }

    pub fn cancel(&mut self, id: CallId) {
        self.control.push_back(Frame::Cancel(id));
    }

    pub fn say_goodbye(&mut self) {
        self.control.push_back(Frame::Goodbye);
    }

    pub(super) fn probe(&mut self) {
        self.probe = true;
    }

    pub(super) fn answer_probe(&mut self) {
        self.probe_answer = true;
    }

    /// Takes back a message of which nothing has been sent; false if it is too late for that.
    pub fn withdraw(&mut self, id: CallId) -> bool {
        let index = self.ready.iter().position(|message| message.id == id);
        let message = index.and_then(|index| self.ready.remove(index));
        message.inspect(|message| self.ready_bytes -= message.payload.length()).is_some()
    }

    /// Drops the rest of a message that has begun; false if none was left.
    pub fn cut_short(&mut self, id: CallId) -> bool {
        let mut found = self.fragments.remove(id) | self.transfers.remove(id);
        for offer in &mut self.offered {
            found |= offer.take_if(|piece| piece.place.id == id).is_some();
        }
        found
    }

    /// The messages that the peer certainly does not have whole.
    pub fn unfinished(&self) -> impl Iterator<Item = CallId> {
        let offered = self.offered.iter().flatten().map(|piece| piece.place.id);
        self.ready
            .iter()
            .map(|message| message.id)
            .chain(self.fragments.ids())
            .chain(self.transfers.ids())
            .chain(offered)
    }

    pub fn queued_bytes(&self) -> usize {
        self.ready_bytes + self.fragments.bytes() + self.transfers.bytes()
    }

    pub(super) fn queued_entries(&self) -> usize {
        self.control.len() + self.ready.len() + self.fragments.len() + self.transfers.len()
    }

    pub(super) fn has_probe(&self) -> bool {
        self.probe || self.probe_answer
    }

    pub(super) fn has_frames(&self) -> bool {
        self.has_probe()
            || !(self.control.is_empty() && self.ready.is_empty() && self.fragments.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        !self.has_frames() && self.transfers.is_empty() && self.offered.is_empty()
    }

    pub(super) fn fill_with_probes(&mut self, out: &mut impl BufMut) {
        self.probe = self.probe && !Frame::Probe.write(out);
        self.probe_answer = self.probe_answer && !Frame::ProbeAnswer.write(out);
    }

    pub(super) fn fill_with_control(&mut self, out: &mut impl BufMut) {
        self.fill_with_probes(out);
        while self.control.front().is_some_and(|frame| frame.write(out)) {
            self.control.pop_front();
        }
    }

    /// Packs one send with as many frames as fit. With [`MIN_ROOM`] bytes of room, it always
    /// makes progress.
    pub(super) fn fill(&mut self, out: &mut impl BufMut) {
        self.fill_with_control(out);
        if !self.control.is_empty() {
            return;
        }
        // Taking turns keeps a stream of small calls from starving a large one.
        self.fragments_first = !self.fragments_first;
        if self.fragments_first {
            self.fill_with_fragments(out);
        }
        while self.begin_message(out) {}
        self.fill_with_fragments(out);
    }

    fn begin_message(&mut self, out: &mut impl BufMut) -> bool {
        let Some(Message { id, heading, payload }) = self.ready.front() else { return false };
        let mut head = Head {
            id: *id,
            heading: heading.clone(),
            body_length: payload.body.len() as u32,
            attachment_lengths: payload.attachments.iter().map(|bulk| bulk.len() as u32).collect(),
            data: &payload.body,
        };
        // A message that could go whole in the next send waits for that.
        if head.overhead() + head.data.len() > MIN_ROOM {
            let room = out.remaining_mut().min(MAX_FRAME).saturating_sub(head.overhead());
            head.data = &head.data[..room.min(head.data.len())];
        }
        let sent = head.data.len();
        if !Frame::Head(head).write(out) {
            return false;
        }
        let Some(Message { id, payload, .. }) = self.ready.pop_front() else { return false };
        self.ready_bytes -= payload.length();
        if sent < payload.body.len() {
            self.queue(
                Place { id, part: 0, offset: sent as u32 },
                payload.body.slice(sent..).into(),
            );
        }
        for (part, data) in (1..).zip(payload.attachments) {
            self.queue(Place { id, part, offset: 0 }, data);
        }
        true
    }

    fn queue(&mut self, place: Place, data: Bulk) {
        let bulk = self.has_bulk_path && data.len() >= BULK_THRESHOLD;
        if bulk { &mut self.transfers } else { &mut self.fragments }.push(Piece { place, data });
    }

    fn fill_with_fragments(&mut self, out: &mut impl BufMut) {
        while !self.fragments.is_empty()
            && out.remaining_mut() >= MIN_FRAGMENT
            && let Some(piece) =
                self.fragments.take(out.remaining_mut().min(MAX_FRAME) - FRAGMENT_OVERHEAD)
        {
            Frame::Fragment(piece.place, &piece.data).write(out);
        }
    }
}

/// The bulk path's side of the outbox.
impl Outbox {
    pub(super) fn transfers(&mut self) -> &mut Streams {
        &mut self.transfers
    }

    pub(super) fn offer(&mut self, piece: Piece) {
        self.control.push_back(Frame::Offer(piece.place, piece.data.len() as u32));
        self.offered.push_back(Some(piece));
    }

    pub(super) fn answer_offer(&mut self, accept: bool) {
        self.control.push_back(if accept { Frame::Accept } else { Frame::Decline });
    }

    /// The piece whose offer the peer has just answered, unless it was cancelled.
    pub(super) fn take_offered(&mut self) -> Option<Piece> {
        self.offered.pop_front().flatten()
    }

    pub(super) fn send_as_fragments(&mut self, piece: Piece) {
        self.fragments.push(piece);
    }
}
