//! Everything that waits to be sent, and the order in which it becomes frames.
//!
//! Probes go first, and then control frames, which may overtake messages. A message starts with its
//! head. What does not fit that is queued as *pieces*: large parts as *transfers* for the bulk path
//! if the link has one, and the others as fragments. A stream's batches never overtake the message
//! that opens it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::backlog::Backlog;
use super::frame::{
    FRAGMENT_OVERHEAD, Frame, MAX_FRAGMENT, MIN_ROOM, MessagePosition, Offer, Signal,
};
use super::ids::{CallId, MessageId, StreamId};
use super::message::Message;
use super::pieces::{Piece, Pieces};
use super::sink::Sink;
use super::stream_queues::{StreamEntry, StreamQueues};
use super::terms::Terms;
use crate::Bulk;
use crate::bulk::BULK_THRESHOLD;
use crate::codec::Payload;
use crate::seal::Tag;

/// Less room than this is left empty rather than filled with a sliver of a fragment.
const MIN_FRAGMENT: usize = 256;

/// The kinds of traffic. They take turns at being first in a send, so none starves another.
#[derive(Clone, Copy)]
enum TrafficClass {
    Calls,
    Streams,
    Fragments,
}

impl TrafficClass {
    fn next(self) -> Self {
        match self {
            Self::Calls => Self::Streams,
            Self::Streams => Self::Fragments,
            Self::Fragments => Self::Calls,
        }
    }
}

pub(crate) struct Outbox {
    has_bulk_path: bool,
    probe: bool,
    probe_answer: bool,
    control: VecDeque<Frame<'static>>,
    /// Requests or replies of which nothing has been sent.
    ready: VecDeque<Message>,
    streams: StreamQueues,
    /// How many bytes are left of each message whose head has been sent.
    begun: BTreeMap<MessageId, usize>,
    fragments: Pieces,
    transfers: Pieces,
    /// The class that came first in the last send.
    first: TrafficClass,
    pub(super) backlog: Backlog,
    /// Whether any part of a message has left since this was last cleared.
    pub(super) has_moved: bool,
}

impl Outbox {
    pub(super) fn new(terms: &Terms) -> Self {
        Self {
            has_bulk_path: terms.has_bulk_path,
            probe: false,
            probe_answer: false,
            control: VecDeque::new(),
            ready: VecDeque::new(),
            streams: StreamQueues::default(),
            begun: BTreeMap::new(),
            fragments: Pieces::default(),
            transfers: Pieces::default(),
            first: TrafficClass::Calls,
            backlog: Backlog::new(terms.agreement.message_size, &terms.outgoing),
            has_moved: false,
        }
    }

    /// Queues a request or a reply.
    #[inline]
    pub(super) fn send(&mut self, message: Message) {
        debug_assert_eq!(message.id.stream, 0, "a batch goes through its stream's queue");
        for stream in message.id.call.streams(message.payload.streams) {
            self.streams.pause(stream);
        }
        self.ready.push_back(message);
    }

    /// Queues a frame that may overtake messages.
    pub(super) fn send_control(&mut self, frame: Frame<'static>) {
        self.control.push_back(frame);
    }

    pub(super) fn send_batch(&mut self, stream: StreamId, batch: Message) {
        debug_assert_eq!(batch.id.stream_id(), Some(stream), "a batch is of its own stream");
        self.backlog.add(batch.id, &batch.payload);
        self.streams.push(stream, StreamEntry::Batch(batch));
    }

    /// Queues a signal behind the stream's batches.
    pub(super) fn send_signal(&mut self, stream: StreamId, signal: Signal) {
        self.streams.push(stream, StreamEntry::Signal(signal));
    }

    pub fn queue_probe(&mut self) {
        self.probe = true;
    }

    pub(super) fn answer_probe(&mut self) {
        self.probe_answer = true;
    }

    /// Takes back a request or a reply of which nothing has been sent; false if it is too late.
    pub(super) fn withdraw(&mut self, call: CallId) -> bool {
        let index = self.ready.iter().position(|message| message.id.call == call);
        let Some(message) = index.and_then(|index| self.ready.remove(index)) else { return false };
        self.backlog.remove(message.id.as_range());
        true
    }

    /// Drops the rest of those messages that have begun.
    #[inline]
    pub(super) fn cut_short(&mut self, ids: RangeInclusive<MessageId>) {
        while !self.begun.is_empty()
            && let Some((&id, _)) = self.begun.range(ids.clone()).next()
        {
            self.begun.remove(&id);
            self.fragments.remove(id);
            self.transfers.remove(id);
        }
        self.backlog.remove(ids);
    }

    /// Drops all that is left of a stream.
    pub(super) fn drop_stream(&mut self, stream: StreamId) {
        self.streams.remove(stream);
        self.cut_short(stream.all_batches());
    }

    /// Drops everything, because the connection has ended.
    pub(super) fn clear(&mut self) {
        self.control.clear();
        self.ready.clear();
        self.streams = StreamQueues::default();
        self.begun.clear();
        self.fragments = Pieces::default();
        self.transfers = Pieces::default();
        self.backlog.clear();
    }

    /// The calls whose own message the peer certainly does not have whole.
    pub(super) fn unfinished_calls(&self) -> impl Iterator<Item = CallId> {
        let ready = self.ready.iter().map(|message| &message.id);
        ready.chain(self.begun.keys()).filter(|id| id.stream == 0).map(|id| id.call)
    }

    /// How many entries there are of the kinds that a peer's frames can cause.
    #[inline]
    pub(super) fn queued_answers(&self) -> usize {
        self.control.len() + self.ready.len()
    }

    #[inline]
    pub fn has_probe(&self) -> bool {
        self.probe || self.probe_answer
    }

    #[inline]
    pub fn has_frames(&self) -> bool {
        self.has_probe() || !self.control.is_empty() || self.has_frames_of_messages()
    }

    #[inline]
    fn has_frames_of_messages(&self) -> bool {
        !(self.ready.is_empty() && self.streams.is_empty() && self.fragments.is_empty())
    }

    #[inline]
    pub(super) fn has_messages(&self) -> bool {
        self.has_frames_of_messages() || !self.begun.is_empty()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_frames() && self.begun.is_empty()
    }

    pub fn fill_with_probes(&mut self, out: &mut impl Sink) {
        self.probe = self.probe && !Frame::Probe.write(out);
        self.probe_answer = self.probe_answer && !Frame::ProbeAnswer.write(out);
    }

    pub fn fill_with_control(&mut self, out: &mut impl Sink) {
        self.fill_with_probes(out);
        while self.control.front().is_some_and(|frame| frame.write(out)) {
            self.control.pop_front();
        }
    }

    /// Packs one send with as many frames as fit. With [`MIN_ROOM`] bytes of room, it always
    /// makes progress.
    #[inline]
    pub fn fill(&mut self, out: &mut impl Sink) {
        if self.has_probe() || !self.control.is_empty() {
            self.fill_with_control(out);
            if !self.control.is_empty() {
                return;
            }
        }
        if self.streams.is_empty() && self.fragments.is_empty() {
            self.fill_with_calls(out);
        }
        if self.has_frames_of_messages() {
            self.fill_in_turns(out);
        }
    }

    fn fill_in_turns(&mut self, out: &mut impl Sink) {
        self.first = self.first.next();
        // Fragments come last as well, for the messages that begin in this send.
        for class in
            [self.first, self.first.next(), self.first.next().next(), TrafficClass::Fragments]
        {
            match class {
                TrafficClass::Calls => self.fill_with_calls(out),
                TrafficClass::Streams => self.fill_with_streams(out),
                TrafficClass::Fragments => self.fill_with_fragments(out),
            }
        }
    }

    #[inline]
    fn fill_with_calls(&mut self, out: &mut impl Sink) {
        while let Some(start) = self.ready.front().and_then(|message| message.begin_head(out))
            && let Some(Message { id, payload, .. }) = self.ready.pop_front()
        {
            for stream in id.call.streams(payload.streams) {
                self.streams.resume(stream);
            }
            self.finish_head(id, payload, start, out);
        }
    }

    fn fill_with_streams(&mut self, out: &mut impl Sink) {
        while let Some((stream, entry)) = self.streams.peek() {
            let start = match entry {
                StreamEntry::Batch(batch) => batch.begin_head(out),
                StreamEntry::Signal(signal) => {
                    Frame::Stream(stream, signal.clone()).write(out).then_some(0)
                }
            };
            let Some(start) = start else { return };
            self.has_moved = true;
            if let Some(StreamEntry::Batch(Message { id, payload, .. })) = self.streams.pop() {
                self.finish_head(id, payload, start, out);
            }
        }
    }

    /// Writes the `start` bytes of the body that the head has announced, and queues the rest.
    #[inline]
    fn finish_head(&mut self, id: MessageId, payload: Payload, start: usize, out: &mut impl Sink) {
        self.has_moved = true;
        if start == payload.body.len() && start <= MIN_ROOM && payload.attachments.is_empty() {
            out.put(&payload.body);
            payload.recycle();
            self.backlog.remove(id.as_range());
        } else {
            self.finish_large_head(id, payload, start, out);
        }
    }

    fn finish_large_head(
        &mut self,
        id: MessageId,
        mut payload: Payload,
        start: usize,
        out: &mut impl Sink,
    ) {
        let body = Bulk::from(std::mem::take(&mut payload.body));
        out.put_shared(body.slice(..start));
        if start < body.len() {
            self.queue_part(
                MessagePosition { id, part: 0, offset: start as u32 },
                body.slice(start..),
            );
        }
        for (part, data) in (1..).zip(payload.attachments.drain(..)) {
            self.queue_part(MessagePosition { id, part, offset: 0 }, data);
        }
        if !self.begun.contains_key(&id) {
            self.backlog.remove(id.as_range());
        }
    }

    fn queue_part(&mut self, position: MessagePosition, data: Bulk) {
        *self.begun.entry(position.id).or_default() += data.len();
        let is_bulk = self.has_bulk_path && data.len() >= BULK_THRESHOLD;
        let pieces = if is_bulk { &mut self.transfers } else { &mut self.fragments };
        pieces.push(Piece { position, data });
    }

    fn fill_with_fragments(&mut self, out: &mut impl Sink) {
        while let Some(next) = self.fragments.peek() {
            let is_attachment = next.position.is_in_attachment();
            let room = if is_attachment { out.room_for_attachment() } else { out.room() };
            if room < MIN_FRAGMENT {
                return;
            }
            let most_bytes = (room - FRAGMENT_OVERHEAD).min(MAX_FRAGMENT);
            let Some(piece) = self.fragments.take(most_bytes) else { return };
            self.note_sent(&piece);
            piece.position.begin_fragment(piece.data.len(), out);
            if is_attachment {
                out.put_attachment(piece.data);
            } else {
                out.put_shared(piece.data);
            }
        }
    }

    fn note_sent(&mut self, piece: &Piece) {
        self.has_moved = true;
        let id = piece.position.id;
        let Some(left) = self.begun.get_mut(&id) else { return };
        *left = left.saturating_sub(piece.data.len());
        if *left == 0 {
            self.begun.remove(&id);
            self.backlog.remove(id.as_range());
        }
    }
}

/// The bulk path's side of the outbox. A piece is taken, and then either offered or sent as
/// fragments. Its message may be cut short at any point between.
impl Outbox {
    #[inline]
    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    /// How many bytes have yet to be offered.
    pub fn transfer_bytes(&self) -> usize {
        self.transfers.bytes
    }

    /// What [`Self::take_transfer`] would cut its piece from.
    pub fn next_transfer(&self) -> Option<&Piece> {
        self.transfers.peek()
    }

    pub fn take_transfer(&mut self, limit: usize) -> Option<Piece> {
        self.transfers.take(limit)
    }

    pub fn offer(&mut self, rail: u8, piece: &Piece, tag: Option<Tag>) {
        let offer = Offer { rail, position: piece.position, length: piece.data.len() as u32, tag };
        self.control.push_back(Frame::Offer(offer));
    }

    pub fn answer_offer(&mut self, rail: u8, is_accepted: bool) {
        self.control.push_back(Frame::Answer { rail, is_accepted });
    }

    /// The peer has accepted the offer of `piece`. False if that need no longer be sent.
    pub fn on_offer_accepted(&mut self, piece: &Piece) -> bool {
        let is_wanted = self.is_wanted(piece);
        if is_wanted {
            self.note_sent(piece);
        }
        is_wanted
    }

    /// Queues a piece that the bulk path has not taken. False if it need no longer be sent.
    pub fn send_as_fragments(&mut self, piece: Piece) -> bool {
        let is_wanted = self.is_wanted(&piece);
        if is_wanted {
            self.fragments.push(piece);
        }
        is_wanted
    }

    fn is_wanted(&self, piece: &Piece) -> bool {
        self.begun.contains_key(&piece.position.id)
    }
}
