//! Flow control for streams, which is the same at both ends of a connection.
//!
//! A sender packs items into batches, and spends credit on each. The receiver grants more as its
//! reader takes batches, up to the stream's window. A window starts small, grows while it is what
//! holds the stream back, and shrinks again when the sender returns credit that it has not used.
//!
//! A sender cannot know an item's size before it has it. So with any credit at all it may take
//! the next item, and if that is too large, it asks for what the item needs. A stream thus runs
//! ahead of its reader by at most its window and one item.
//!
//! A large item can arrive in the reader's own memory only if it comes after the reader has asked
//! for it. So its sender *parks* the item, if it has the memory, and tells the receiver that it can
//! wait.
//!
//! The receiver says `Stop` when it has everything or wants no more. Only that, or the failure of
//! the call, ends a stream at its sender, so a connection never closes under items in flight.

mod credit;
mod memory;
mod receiver;
mod receivers;
mod senders;

use self::receivers::Receivers;
use self::senders::Senders;
use super::exchange::Exchange;
use super::frame::Signal;
use super::ids::{CallId, StreamId};
use super::terms::Terms;
use crate::Error;
use crate::fabric::Side;

#[cfg(test)]
pub(super) use self::credit::{FIRST_WINDOW, MAX_WINDOW};

pub(crate) struct Streams {
    pub(super) senders: Senders,
    pub(super) receivers: Receivers,
    most_at_once: usize,
}

impl Streams {
    pub(super) fn new(side: Side, terms: &Terms) -> Self {
        Self {
            senders: Senders::new(side, terms),
            receivers: Receivers::new(side, terms),
            most_at_once: 0,
        }
    }

    /// How many streams there are, in both directions.
    pub(super) fn len(&self) -> usize {
        self.senders.len() + self.receivers.len()
    }

    #[inline]
    pub(super) fn most_at_once(&self) -> usize {
        self.most_at_once
    }

    /// Whether any stream still needs the connection.
    pub(super) fn are_under_way(&self) -> bool {
        self.senders.len() > 0 || self.receivers.are_under_way()
    }

    #[inline]
    pub(super) fn any_belongs_to(&self, call: CallId) -> bool {
        self.len() > 0 && (self.senders.any_belongs_to(call) || self.receivers.any_belongs_to(call))
    }

    /// Opens the `count` streams of a message that this end is about to send.
    #[inline]
    pub(super) fn open_senders(&mut self, exchange: &Exchange, call: CallId, count: u8) {
        if count > 0 {
            call.streams(count).for_each(|id| self.senders.open(id));
            self.note_opened(exchange, count);
        }
    }

    /// Opens the `count` streams of a message that has begun to arrive.
    #[inline]
    pub(super) fn open_receivers(
        &mut self,
        exchange: &Exchange,
        call: CallId,
        count: u8,
    ) -> Result<(), Error> {
        if count > 0 {
            call.streams(count).try_for_each(|id| self.receivers.open(id))?;
            self.note_opened(exchange, count);
        }
        Ok(())
    }

    fn note_opened(&mut self, exchange: &Exchange, count: u8) {
        exchange.counters.streams.add(count.into());
        self.most_at_once = self.most_at_once.max(self.len());
    }

    pub(super) fn on_signal(
        &mut self,
        exchange: &mut Exchange,
        id: StreamId,
        signal: Signal,
    ) -> Result<(), Error> {
        match signal {
            Signal::End => self.receivers.on_end(exchange, id, Ok(())),
            Signal::Break(error) => self.receivers.on_end(exchange, id, Err(error)),
            Signal::Want { bytes, can_wait } => {
                self.receivers.on_want(exchange, id, bytes as usize, can_wait)?
            }
            Signal::Return(bytes) => self.receivers.on_return(exchange, id, bytes as usize)?,
            Signal::Credit(bytes) => self.senders.on_credit(exchange, id, bytes as usize),
            Signal::Stop => self.senders.remove(exchange, id),
        }
        Ok(())
    }

    /// Ends the streams of a call that has failed. The frame that ends the call does the same at
    /// the peer. Readers get `cause`.
    pub(super) fn fail_call(&mut self, exchange: &mut Exchange, call: CallId, cause: &Error) {
        self.senders.remove_all(exchange, call.all_streams());
        self.receivers.break_all(exchange, call.all_streams(), cause);
    }

    /// Forgets the streams of a received message that nobody will decode.
    pub(super) fn discard_receivers(&mut self, exchange: &mut Exchange, call: CallId) {
        self.receivers.remove_all(exchange, call.all_streams());
    }

    pub(super) fn close(&mut self, exchange: &mut Exchange, cause: &Error) {
        let all = CallId(0).stream(0)..=CallId(u64::MAX).stream(u8::MAX);
        self.senders.remove_all(exchange, all.clone());
        self.receivers.break_all(exchange, all, cause);
    }
}
