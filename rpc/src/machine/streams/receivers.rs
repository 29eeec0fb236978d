//! The streams that this end receives, and the queue of those that wait for memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::credit::{cost, highest_cost};
use super::memory::StreamMemory;
use super::receiver::Receiver;
use crate::codec::Payload;
use crate::fabric::Side;
use crate::machine::exchange::Exchange;
use crate::machine::frame::{Frame, Head, Signal};
use crate::machine::ids::{CallId, MessageId, StreamId};
use crate::machine::terms::Terms;
use crate::region::WeakDestination;
use crate::{Error, ErrorKind};

/// While a reader waits for memory that other connections hold, it is asked for this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Frames of a stream that is not here are dropped: they were under way when it was stopped.
pub(crate) struct Receivers {
    streams: BTreeMap<StreamId, Receiver>,
    /// How many of them are [under way](Receiver::is_under_way).
    under_way: usize,
    memory: StreamMemory,
    /// Those that wait for memory. It can name streams that have been removed, or no longer wait.
    wait_queue: VecDeque<StreamId>,
}

impl Receivers {
    pub(super) fn new(side: Side, terms: &Terms) -> Self {
        Self {
            streams: BTreeMap::new(),
            under_way: 0,
            memory: StreamMemory::new(side, terms),
            wait_queue: VecDeque::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.streams.len()
    }

    pub(super) fn are_under_way(&self) -> bool {
        self.under_way > 0
    }

    pub(super) fn any_belongs_to(&self, call: CallId) -> bool {
        self.streams.range(call.all_streams()).next().is_some()
    }

    pub(super) fn open(&mut self, id: StreamId) -> Result<(), Error> {
        if self.streams.contains_key(&id) {
            return Err(Error::violation("it opened a stream twice"));
        }
        self.streams.insert(id, Receiver::new());
        self.under_way += 1;
        Ok(())
    }

    pub fn on_head(&mut self, exchange: &mut Exchange, head: &Head<'_>) -> Result<(), Error> {
        let Some(receiver) = self.find_under_way(head.id.stream_id()) else { return Ok(()) };
        let cost = cost(head.length(), head.attachment_lengths.len());
        let destination = receiver.begin_batch(head.id.sequence, cost)?;
        if let Some(payload) = exchange.inbox.begin(head, destination.as_ref())? {
            self.on_payload(exchange, head.id, payload);
        }
        Ok(())
    }

    pub fn on_payload(&mut self, exchange: &mut Exchange, batch: MessageId, payload: Payload) {
        if let Some(id) = batch.stream_id()
            && let Some(receiver) = self.find_under_way(Some(id))
        {
            receiver.finish_batch(batch.sequence, payload);
            self.settle(exchange, id);
        }
    }

    pub(super) fn on_end(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        outcome: Result<(), Error>,
    ) {
        if let Some(receiver) = self.find_under_way(Some(id)) {
            receiver.on_end(outcome);
            self.settle(exchange, id);
        }
    }

    pub(super) fn on_want(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        bytes: usize,
        can_wait: bool,
    ) -> Result<(), Error> {
        if bytes > highest_cost(exchange.agreement.message_size) {
            return Err(Error::violation("a stream's item is over the agreed size"));
        }
        if let Some(receiver) = self.find_under_way(Some(id)) {
            receiver.on_want(bytes, can_wait);
            self.settle(exchange, id);
        }
        Ok(())
    }

    pub(super) fn on_return(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        bytes: usize,
    ) -> Result<(), Error> {
        if let Some(receiver) = self.find_under_way(Some(id)) {
            receiver.on_return(bytes)?;
            self.settle(exchange, id);
        }
        Ok(())
    }

    fn find_under_way(&mut self, id: Option<StreamId>) -> Option<&mut Receiver> {
        self.streams.get_mut(&id?).filter(|receiver| receiver.is_under_way)
    }

    pub fn poll_batch(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        waker: &Waker,
        destination: Option<WeakDestination>,
    ) -> Poll<Option<Result<Payload, Error>>> {
        let Some(receiver) = self.streams.get_mut(&id) else {
            return Poll::Ready(Some(Err(Error::new(ErrorKind::Other, "its call was cancelled"))));
        };
        let next = receiver.poll_batch(waker, destination);
        self.settle(exchange, id);
        next
    }

    /// After any change to a stream: tells its sender and its reader what follows for them.
    fn settle(&mut self, exchange: &mut Exchange, id: StreamId) {
        let Some(receiver) = self.streams.get_mut(&id) else { return };
        exchange.wake(receiver.reader_to_wake());
        grant(receiver, &mut self.memory, exchange, id);
        if receiver.is_complete() && std::mem::take(&mut receiver.is_under_way) {
            self.under_way -= 1;
            exchange.outbox.send_control(Frame::Stream(id, Signal::Stop));
        }
        if receiver.waits_for_memory() && !std::mem::replace(&mut receiver.is_queued, true) {
            self.wait_queue.push_back(id);
        }
        debug_assert!(self.under_way <= self.streams.len(), "a removed stream is not under way");
        self.grant_to_waiting(exchange);
    }

    /// Grants what it can to the streams that wait for memory, first come first served.
    pub fn grant_to_waiting(&mut self, exchange: &mut Exchange) {
        while let Some(&id) = self.wait_queue.front() {
            if let Some(receiver) = self.streams.get_mut(&id) {
                grant(receiver, &mut self.memory, exchange, id);
                if receiver.waits_for_memory() {
                    self.prune_wait_queue();
                    exchange.time_out_by(exchange.now + RETRY_INTERVAL);
                    return;
                }
                receiver.is_queued = false;
            }
            self.wait_queue.pop_front();
        }
    }

    /// Drops the ids of removed streams, which would pile up while the first one waits.
    fn prune_wait_queue(&mut self) {
        if self.wait_queue.len() > 2 * self.streams.len() {
            self.wait_queue.retain(|id| self.streams.contains_key(id));
        }
    }

    /// Forgets a stream, and stops its sender.
    pub fn remove(&mut self, exchange: &mut Exchange, id: StreamId) {
        let Some(receiver) = self.streams.remove(&id) else { return };
        if receiver.is_under_way {
            self.under_way -= 1;
            exchange.inbox.abandon(id.all_batches());
            exchange.outbox.send_control(Frame::Stream(id, Signal::Stop));
        }
        receiver.free(&mut self.memory);
        self.grant_to_waiting(exchange);
    }

    pub(super) fn remove_all(&mut self, exchange: &mut Exchange, ids: RangeInclusive<StreamId>) {
        while let Some((&id, _)) = self.streams.range(ids.clone()).next() {
            self.remove(exchange, id);
        }
    }

    /// Ends those streams with `cause`, unless they have come whole.
    pub(super) fn break_all(
        &mut self,
        exchange: &mut Exchange,
        ids: RangeInclusive<StreamId>,
        cause: &Error,
    ) {
        for (&id, receiver) in self.streams.range_mut(ids) {
            if std::mem::take(&mut receiver.is_under_way) {
                self.under_way -= 1;
                exchange.inbox.abandon(id.all_batches());
                receiver.break_off(cause);
                receiver.replenish(&mut self.memory);
                exchange.wake(receiver.reader_to_wake());
            }
        }
    }
}

fn grant(
    receiver: &mut Receiver,
    memory: &mut StreamMemory,
    exchange: &mut Exchange,
    id: StreamId,
) {
    if let credit @ 1.. = receiver.replenish(memory) {
        exchange.outbox.send_control(Frame::Stream(id, Signal::Credit(credit as u32)));
    }
}
