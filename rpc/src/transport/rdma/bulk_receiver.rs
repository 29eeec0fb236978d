//! The receiving side of one rail's bulk path: finds room for each offered piece, in the
//! application's memory or else in the pool.
//!
//! A piece is sealed when it is offered, so the numbers of sealed pieces count declined ones too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::window::Window;
use crate::host::DeviceInUse;
use crate::machine::frame::{MessagePosition, Offer};
use crate::machine::{LentBuffer, PieceData, Role};
use crate::memory::CHUNK_SIZE;
use crate::seal::{self, Cipher};
use crate::stats::{Counters, RailCounters};
use crate::transport::guarded::Guarded;
use crate::verbs::{Buffer, QueuePairKind, Queues, ReceiveBuffer};
use crate::{Bulk, Error};

/// An offer that has been received.
#[derive(Clone, Copy)]
struct Expected {
    offer: Offer,
    /// How many sealed pieces were offered before it.
    number: u64,
}

pub(super) struct Incoming {
    rail: u8,
    device: Arc<DeviceInUse>,
    counters: Arc<RailCounters>,
    /// Those that have no answer yet.
    offers: VecDeque<Expected>,
    /// The posted receives, and the offers that they are for.
    window: Window,
    accepted: VecDeque<Expected>,
    cipher: Option<Cipher>,
    sealed_offers: u64,
}

enum Answer {
    Accept(ReceiveBuffer),
    Decline,
    Later,
}

impl Incoming {
    pub fn new(
        rail: u8,
        device: &Arc<DeviceInUse>,
        counters: &Arc<RailCounters>,
        depth: u16,
    ) -> Self {
        Self {
            rail,
            device: Arc::clone(device),
            counters: Arc::clone(counters),
            offers: VecDeque::new(),
            window: Window::new(depth),
            accepted: VecDeque::new(),
            cipher: None,
            sealed_offers: 0,
        }
    }

    pub fn seal(&mut self, cipher: Cipher) {
        self.cipher = Some(cipher);
    }

    #[inline]
    pub fn has_offers(&self) -> bool {
        !self.offers.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.offers.is_empty() && self.accepted.is_empty()
    }

    pub fn on_offer(&mut self, offer: Offer) -> Result<(), Error> {
        if !(1..=CHUNK_SIZE).contains(&(offer.length as usize)) {
            return Err(Error::violation("it offered a piece that fits no bulk buffer"));
        }
        if self.offers.len() >= self.window.depth {
            return Err(Error::violation("it made more offers than its window allows"));
        }
        self.offers.push_back(Expected { offer, number: self.sealed_offers });
        self.sealed_offers += u64::from(offer.tag.is_some());
        Ok(())
    }

    /// Answers the offers that need not wait. `waker` is woken if memory must be registered first.
    pub fn answer_offers<R: Role + ?Sized>(
        &mut self,
        queues: &mut Queues,
        machine: &Guarded<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Result<(), Error> {
        while let Some(&expected) = self.offers.front() {
            let room = match self.find_room(expected.offer, machine, waker, counters)? {
                Answer::Accept(room) => Some(room),
                Answer::Decline => None,
                Answer::Later => break,
            };
            self.offers.pop_front();
            machine.with(|machine| machine.outbox().answer_offer(self.rail, room.is_some()));
            if let Some(room) = room {
                queues.stage_receive(QueuePairKind::Bulk, room);
                self.window.push(expected.offer.length as usize);
                self.accepted.push_back(expected);
            }
        }
        Ok(())
    }

    fn find_room<R: Role + ?Sized>(
        &self,
        Offer { position, length, .. }: Offer,
        machine: &Guarded<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Result<Answer, Error> {
        let length = length as usize;
        if machine.with(|machine| machine.part_length(position)).is_none() {
            return Ok(Answer::Decline);
        }
        // A card may report the next offer before the receive that has made room for it.
        if !self.window.has_room(length) {
            return Ok(Answer::Later);
        }
        let lent = machine.with(|machine| {
            if machine.is_placed(position) { machine.lend(position, length) } else { Ok(None) }
        })?;
        if let Some(LentBuffer::Region(room)) = lent {
            let key = self.device.registrar.poll_region_key(room.memory(), waker);
            if let Poll::Ready(Some(key)) = key {
                return Ok(Answer::Accept(ReceiveBuffer::Region(key, room)));
            }
            machine.with(|machine| machine.on_piece(position, PieceData::Placed(room, 0)))?;
            if key.is_pending() {
                return Ok(Answer::Later);
            }
        }
        Ok(match self.device.pool.poll_take(length, waker) {
            Poll::Ready(Some(buffer)) => Answer::Accept(ReceiveBuffer::Owned(buffer)),
            Poll::Ready(None) if self.accepted.is_empty() => {
                counters.bulk_declines.add(1);
                self.device.pool.warn_once_of_shortage();
                Answer::Decline
            }
            // A posted receive is sure to end soon, and may free a buffer.
            Poll::Ready(None) | Poll::Pending => Answer::Later,
        })
    }

    pub fn on_received<R: Role + ?Sized>(
        &mut self,
        mut room: ReceiveBuffer,
        length: usize,
        machine: &Guarded<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let Some(Expected { offer, number }) = self.accepted.pop_front() else {
            return Err(Error::violation("it sent a piece that was never accepted"));
        };
        self.window.remove(0);
        if let Some(tag) = offer.tag.filter(|_| length > 0) {
            let cipher = self.cipher.as_mut().ok_or_else(seal::broken)?;
            cipher.skip_to(number);
            cipher.open(&mut room[..length], &tag)?;
        }
        if length != offer.length as usize && length != 0 {
            return Err(Error::violation("it sent a piece of another length than it offered"));
        }
        counters.bulk_bytes_received.add(length);
        self.counters.received.add(length);
        match room {
            ReceiveBuffer::Region(_, room) => machine
                .with(|machine| machine.on_piece(offer.position, PieceData::Placed(room, length))),
            ReceiveBuffer::Owned(_) if length == 0 => Ok(()),
            ReceiveBuffer::Owned(buffer) => {
                self.pass_on(buffer, length, offer.position, machine, counters)
            }
        }
    }

    /// Hands over the pool's buffer itself if it has the whole of a value, and else a copy.
    fn pass_on<R: Role + ?Sized>(
        &self,
        buffer: Buffer,
        length: usize,
        position: MessagePosition,
        machine: &Guarded<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let (part_length, is_placed) =
            machine.with(|machine| (machine.part_length(position), machine.is_placed(position)));
        let Some(part_length) = part_length else { return Ok(()) };
        let can_be_kept = part_length == length && !is_placed;
        let buffer =
            match if can_be_kept { self.device.pool.hand_over(buffer) } else { Err(buffer) } {
                Ok(pool_buffer) => {
                    let whole = PieceData::Whole(Bulk::from_pool(pool_buffer, length));
                    return machine.with(|machine| machine.on_piece(position, whole));
                }
                Err(buffer) => buffer,
            };
        counters.bulk_bytes_copied.add_without_lock(length);
        // It is copied outside the machine's lock, unless the piece has overtaken another.
        let data = match machine.with(|machine| machine.lend(position, length))? {
            Some(lent) => lent.filled_with(&buffer[..length]),
            None => PieceData::Borrowed(&buffer[..length]),
        };
        machine.with(|machine| machine.on_piece(position, data))
    }
}
