//! The receiving side of one rail's bulk path: finds room for each offered piece, in the
//! application's memory or else in the pool.
//!
//! A piece is sealed when it is offered, so the numbers of sealed pieces count declined ones too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::window::TransferWindow;
use crate::host::DeviceInUse;
use crate::machine::frame::{MessagePosition, Offer};
use crate::machine::{LentBuffer, PieceData, Role};
use crate::memory::CHUNK_SIZE;
use crate::seal::{self, Cipher};
use crate::stats::{Counters, RailCounters};
use crate::transport::locked_machine::LockedMachine;
use crate::verbs::{Buffer, QueuePairKind, Queues, ReceiveBuffer};
use crate::{Bulk, Error};

/// An offer that has been received.
#[derive(Clone, Copy)]
struct NumberedOffer {
    offer: Offer,
    /// How many sealed pieces were offered before it, which gives its nonce.
    number: u64,
}

pub(super) struct BulkReceiver {
    rail: u8,
    device: Arc<DeviceInUse>,
    counters: Arc<RailCounters>,
    /// Those that have no answer yet.
    offers: VecDeque<NumberedOffer>,
    /// The posted receives, and the offers that they are for.
    window: TransferWindow,
    accepted: VecDeque<NumberedOffer>,
    cipher: Option<Cipher>,
    sealed_offers: u64,
}

enum OfferAnswer {
    Accept(ReceiveBuffer),
    Decline,
    Later,
}

impl BulkReceiver {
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
            window: TransferWindow::new(depth),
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
        self.offers.push_back(NumberedOffer { offer, number: self.sealed_offers });
        self.sealed_offers += u64::from(offer.tag.is_some());
        Ok(())
    }

    /// Answers the offers that need not wait. `waker` is woken if memory must be registered first.
    pub fn answer_offers<R: Role + ?Sized>(
        &mut self,
        queues: &mut Queues,
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Result<(), Error> {
        while let Some(&expected) = self.offers.front() {
            let target = match self.find_target(expected.offer, machine, waker, counters)? {
                OfferAnswer::Accept(target) => Some(target),
                OfferAnswer::Decline => None,
                OfferAnswer::Later => break,
            };
            self.offers.pop_front();
            machine.with(|machine| machine.outbox().answer_offer(self.rail, target.is_some()));
            if let Some(target) = target {
                queues.stage_receive(QueuePairKind::Bulk, target);
                self.window.push(expected.offer.length as usize);
                self.accepted.push_back(expected);
            }
        }
        Ok(())
    }

    fn find_target<R: Role + ?Sized>(
        &self,
        Offer { position, length, .. }: Offer,
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Result<OfferAnswer, Error> {
        let length = length as usize;
        if machine.with(|machine| machine.part_length(position)).is_none() {
            return Ok(OfferAnswer::Decline);
        }
        // A card may report the next offer before the receive that has made room for it.
        if !self.window.has_room(length) {
            return Ok(OfferAnswer::Later);
        }
        let lent = machine.with(|machine| {
            if machine.is_placed(position) { machine.lend(position, length) } else { Ok(None) }
        })?;
        if let Some(LentBuffer::Region(target)) = lent {
            let key = self.device.registrar.poll_region_key(target.memory(), waker);
            if let Poll::Ready(Some(key)) = key {
                return Ok(OfferAnswer::Accept(ReceiveBuffer::Region(key, target)));
            }
            // The card cannot write there yet, so the claim goes back unfilled.
            machine.with(|machine| machine.on_piece(position, PieceData::Placed(target, 0)))?;
            if key.is_pending() {
                return Ok(OfferAnswer::Later);
            }
        }
        Ok(match self.device.pool.poll_take(length, waker) {
            Poll::Ready(Some(buffer)) => OfferAnswer::Accept(ReceiveBuffer::Owned(buffer)),
            Poll::Ready(None) if self.accepted.is_empty() => {
                counters.bulk_declines.add(1);
                self.device.pool.warn_once_of_shortage();
                OfferAnswer::Decline
            }
            // A posted receive is sure to end soon, and may free a buffer.
            Poll::Ready(None) | Poll::Pending => OfferAnswer::Later,
        })
    }

    pub fn on_received<R: Role + ?Sized>(
        &mut self,
        mut target: ReceiveBuffer,
        length: usize,
        machine: &LockedMachine<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let Some(NumberedOffer { offer, number }) = self.accepted.pop_front() else {
            return Err(Error::violation("it sent a piece that was never accepted"));
        };
        self.window.remove(0);
        debug_assert_eq!(
            self.window.lengths.len(),
            self.accepted.len(),
            "each accepted offer has one posted receive"
        );
        if let Some(tag) = offer.tag.filter(|_| length > 0) {
            let cipher = self.cipher.as_mut().ok_or_else(seal::broken)?;
            cipher.skip_to(number);
            cipher.open(&mut target[..length], &tag)?;
        }
        if length != offer.length as usize && length != 0 {
            return Err(Error::violation("it sent a piece of another length than it offered"));
        }
        counters.bulk_bytes_received.add(length);
        self.counters.received.add(length);
        match target {
            ReceiveBuffer::Region(_, target) => machine.with(|machine| {
                machine.on_piece(offer.position, PieceData::Placed(target, length))
            }),
            ReceiveBuffer::Owned(_) if length == 0 => Ok(()),
            ReceiveBuffer::Owned(buffer) => {
                self.deliver_pool_buffer(buffer, length, offer.position, machine, counters)
            }
        }
    }

    /// Hands over the pool's buffer itself if it has the whole of a value, and else a copy.
    fn deliver_pool_buffer<R: Role + ?Sized>(
        &self,
        mut buffer: Buffer,
        length: usize,
        position: MessagePosition,
        machine: &LockedMachine<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let mut is_placed = false;
        let part_length = machine.with(|machine| {
            is_placed = machine.is_placed(position);
            machine.part_length(position)
        });
        let Some(part_length) = part_length else { return Ok(()) };
        if part_length == length && !is_placed {
            match self.device.pool.hand_over(buffer) {
                Ok(pool_buffer) => {
                    let whole = PieceData::Whole(Bulk::from_pool(pool_buffer, length));
                    return machine.with(|machine| machine.on_piece(position, whole));
                }
                Err(refused) => buffer = refused,
            }
        }
        counters.bulk_bytes_copied.add_without_lock(length);
        // It is copied outside the machine's lock, unless the piece has overtaken another.
        let data = match machine.with(|machine| machine.lend(position, length))? {
            Some(lent) => lent.filled_with(&buffer[..length]),
            None => PieceData::Borrowed(&buffer[..length]),
        };
        machine.with(|machine| machine.on_piece(position, data))
    }
}
