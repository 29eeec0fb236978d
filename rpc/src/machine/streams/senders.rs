//! The streams that this end sends: their credit, and the batches that wait for more.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::task::{Poll, Waker, ready};

use super::credit::{BATCH, FIRST_WINDOW, PART_OVERHEAD, cost, highest_cost};
use crate::Error;
use crate::codec::Payload;
use crate::fabric::Side;
use crate::machine::backlog::Ticket;
use crate::machine::exchange::{Exchange, store_waker};
use crate::machine::frame::Signal;
use crate::machine::ids::{CallId, StreamId};
use crate::machine::message::Message;
use crate::machine::quota::Share;
use crate::machine::terms::Terms;

/// A batch that costs more than the stream's credit, or is behind one that does.
struct WaitingBatch {
    batch: Message,
    cost: usize,
    is_parked: bool,
}

/// The memory of *parked* batches: large items that wait at the sender until their readers ask.
struct Parking {
    /// Only a server has one. A client's items are its own application's.
    share: Option<Share>,
    most_bytes: usize,
}

impl Parking {
    /// A reader may never ask, so this gets only half of the quota, and holds back no other work.
    fn try_park(&mut self, cost: usize) -> bool {
        self.share.as_mut().is_none_or(|share| {
            share.bytes() + cost <= self.most_bytes
                && share.try_grow(cost, share.quota().limit() / 2)
        })
    }

    fn release(&mut self, waiting: &WaitingBatch) {
        if let Some(share) = self.share.as_mut().filter(|_| waiting.is_parked) {
            share.shrink(waiting.cost);
        }
    }
}

struct Sender {
    credit: usize,
    /// The source is not polled while there are any.
    waiting: VecDeque<WaitingBatch>,
    next_sequence: u32,
    /// The signal that follows `waiting`, once the source has ended.
    last_signal: Option<Signal>,
    has_ended: bool,
    /// Whether the receiver has been told what is missing since it last gave credit.
    has_asked: bool,
    /// Whether it has sent anything, or got credit, since the last tick.
    was_active: bool,
    /// Wakes the task that polls the source.
    waker: Option<Waker>,
    waits_for_credit: bool,
    ticket: Option<Ticket>,
}

impl Sender {
    fn has_credit(&self) -> bool {
        self.credit > 0 && self.waiting.is_empty()
    }

    /// Sends what the credit allows, and then the end or a request for more.
    fn flush(&mut self, exchange: &mut Exchange, id: StreamId, parking: &mut Parking) {
        self.was_active = true;
        while self.waiting.front().is_some_and(|waiting| waiting.cost <= self.credit)
            && let Some(waiting) = self.waiting.pop_front()
        {
            parking.release(&waiting);
            self.credit -= waiting.cost;
            exchange.outbox.send_batch(id, waiting.batch);
        }
        if self.waiting.is_empty() && self.has_ended {
            if let Some(signal) = self.last_signal.take() {
                exchange.outbox.send_signal(id, signal);
            }
        } else if !self.has_credit() && !self.has_asked {
            self.has_asked = true;
            let bytes = self.waiting.front().map_or(0, |waiting| waiting.cost as u32);
            let can_wait = self.waiting.iter().all(|waiting| waiting.is_parked);
            exchange.outbox.send_signal(id, Signal::Want { bytes, can_wait });
        }
    }
}

pub(crate) struct Senders {
    side: Side,
    parking: Parking,
    streams: BTreeMap<StreamId, Sender>,
    /// Those that may have more credit than a stream starts with.
    with_spare_credit: BTreeSet<StreamId>,
}

impl Senders {
    pub(super) fn new(side: Side, terms: &Terms) -> Self {
        let parking = Parking {
            share: (side == Side::Server).then(|| Share::empty(&terms.outgoing)),
            most_bytes: highest_cost(terms.agreement.message_size),
        };
        Self { side, parking, streams: BTreeMap::new(), with_spare_credit: BTreeSet::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.streams.len()
    }

    pub(super) fn any_belongs_to(&self, call: CallId) -> bool {
        self.streams.range(call.all_streams()).next().is_some()
    }

    pub(super) fn open(&mut self, id: StreamId) {
        let sender = Sender {
            credit: FIRST_WINDOW,
            waiting: VecDeque::new(),
            next_sequence: 0,
            last_signal: None,
            has_ended: false,
            has_asked: false,
            was_active: false,
            waker: None,
            waits_for_credit: false,
            ticket: None,
        };
        self.streams.insert(id, sender);
    }

    pub fn poll_room(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        waker: &Waker,
    ) -> Poll<Option<usize>> {
        let Some(sender) = self.streams.get_mut(&id) else { return Poll::Ready(None) };
        store_waker(&mut sender.waker, waker);
        sender.waits_for_credit = !sender.has_credit();
        if sender.waits_for_credit {
            return Poll::Pending;
        }
        ready!(exchange.outbox.backlog.poll_turn(&mut sender.ticket, waker));
        Poll::Ready(Some(sender.credit.saturating_sub(PART_OVERHEAD).min(BATCH)))
    }

    pub fn send(&mut self, exchange: &mut Exchange, id: StreamId, payload: Payload) {
        let Some(sender) = self.streams.get_mut(&id) else { return };
        let batch = Message { id: id.batch(sender.next_sequence), request: None, payload };
        sender.next_sequence = sender.next_sequence.wrapping_add(1);
        let cost = cost(batch.payload.length(), batch.payload.attachments.len());
        let may_be_parked = cost > sender.credit && !batch.payload.attachments.is_empty();
        let is_parked = may_be_parked && self.parking.try_park(cost);
        // A client grants credit for an unparked batch at once, so at a server it counts as backlog
        // even while it waits. A server may withhold credit for long, so at a client it does not:
        // one stalled reader would stop the other streams.
        if self.side == Side::Server && !is_parked {
            exchange.outbox.backlog.add(batch.id, &batch.payload);
        }
        sender.waiting.push_back(WaitingBatch { batch, cost, is_parked });
        sender.flush(exchange, id, &mut self.parking);
    }

    pub fn end(&mut self, exchange: &mut Exchange, id: StreamId, outcome: Result<(), Error>) {
        let Some(sender) = self.streams.get_mut(&id) else { return };
        sender.last_signal = Some(outcome.map_or_else(Signal::Break, |()| Signal::End));
        sender.has_ended = true;
        sender.waker = None;
        exchange.outbox.backlog.leave(&mut sender.ticket);
        sender.flush(exchange, id, &mut self.parking);
    }

    pub(super) fn on_credit(&mut self, exchange: &mut Exchange, id: StreamId, bytes: usize) {
        let Some(sender) = self.streams.get_mut(&id) else { return };
        sender.credit = sender.credit.saturating_add(bytes).min(u32::MAX as usize);
        sender.has_asked = false;
        sender.flush(exchange, id, &mut self.parking);
        if sender.waits_for_credit && sender.has_credit() {
            exchange.wake(sender.waker.take());
        }
        if sender.credit > FIRST_WINDOW {
            self.with_spare_credit.insert(id);
        }
    }

    #[inline]
    pub fn any_has_spare_credit(&self) -> bool {
        !self.with_spare_credit.is_empty()
    }

    /// Called at each tick. Credit ties up the receiver's memory, so an idle stream keeps none
    /// beyond its first.
    pub fn return_idle_credit(&mut self, exchange: &mut Exchange) {
        self.with_spare_credit.retain(|&id| {
            let Some(sender) = self.streams.get_mut(&id) else { return false };
            let spare = sender.credit.saturating_sub(FIRST_WINDOW);
            if std::mem::take(&mut sender.was_active) || spare == 0 {
                return spare > 0;
            }
            if !(sender.has_ended && sender.waiting.is_empty()) {
                sender.credit -= spare;
                exchange.outbox.send_signal(id, Signal::Return(spare as u32));
            }
            false
        });
    }

    /// Forgets a stream, and has its source dropped.
    pub(super) fn remove(&mut self, exchange: &mut Exchange, id: StreamId) {
        let Some(mut sender) = self.streams.remove(&id) else { return };
        self.with_spare_credit.remove(&id);
        sender.waiting.iter().for_each(|waiting| self.parking.release(waiting));
        exchange.outbox.backlog.leave(&mut sender.ticket);
        exchange.outbox.drop_stream(id);
        exchange.wake(sender.waker);
    }

    pub(super) fn remove_all(&mut self, exchange: &mut Exchange, ids: RangeInclusive<StreamId>) {
        while let Some((&id, _)) = self.streams.range(ids.clone()).next() {
            self.remove(exchange, id);
        }
    }
}
