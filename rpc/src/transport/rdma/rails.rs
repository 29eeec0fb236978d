//! All the rails of a connection. The first carries the messages, and each carries bulk.
//!
//! The others are looked at only while they have transfers, so small calls pay nothing for them.

use std::collections::VecDeque;
use std::iter::once;
use std::task::{Context, Poll, Waker, ready};

use super::bulk_sender::OfferOutcome;
use super::errors::{device_failed, path_failed, worse_failure};
use super::rail::{ActiveRail, ProvenRail};
use super::window::rails_for;
use crate::Error;
use crate::fabric::Side;
use crate::machine::frame::Offer;
use crate::machine::{Outbox, Role};
use crate::memory::CHUNK_SIZE;
use crate::stats::Counters;
use crate::transport::locked_machine::LockedMachine;
use crate::verbs::{Buffer, Completion, QueuePairKind};

pub(super) struct Rails {
    pub first: ActiveRail,
    others: Vec<ActiveRail>,
    /// Whether any of the others may have a transfer.
    others_are_busy: bool,
    /// Whether the outbox had pieces that could not be offered yet.
    has_pieces_to_offer: bool,
    /// The number of the rail to blame if the connection fails: 0, unless another has failed.
    failed: usize,
    is_device_lost: bool,
}

impl Rails {
    /// Returns them with the first's buffers for sending messages.
    pub fn new(first: ProvenRail, others: Vec<ProvenRail>) -> (Self, Vec<Buffer>) {
        let fastest = once(&first).chain(&others).map(|rail| rail.pair.rate().weight()).max();
        let fastest = fastest.unwrap_or(1);
        let (first, send_buffers) = ActiveRail::new(0, first, fastest);
        let others =
            (1..).zip(others).map(|(number, rail)| ActiveRail::new(number, rail, fastest).0);
        let rails = Self {
            first,
            others: others.collect(),
            others_are_busy: false,
            has_pieces_to_offer: false,
            failed: 0,
            is_device_lost: false,
        };
        (rails, send_buffers)
    }

    pub fn iter(&self) -> impl Iterator<Item = &ActiveRail> + Clone {
        once(&self.first).chain(&self.others)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ActiveRail> {
        once(&mut self.first).chain(&mut self.others)
    }

    fn get(&mut self, number: u8) -> Result<&mut ActiveRail, Error> {
        let rail = self.iter_mut().nth(number.into());
        rail.ok_or_else(|| Error::violation("it named a rail that the connection does not have"))
    }

    pub fn watch(&mut self, context: &mut Context<'_>) {
        let lost = self.iter_mut().position(|rail| rail.poll_lost(context));
        self.is_device_lost = lost.is_some();
        self.failed = lost.unwrap_or(self.failed);
    }

    #[inline]
    pub fn is_device_lost(&self) -> bool {
        self.is_device_lost
    }

    #[inline]
    pub fn others_are_busy(&self) -> bool {
        self.others_are_busy
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        let has_work = |rail: &ActiveRail| {
            rail.receiver.has_offers() || rail.queues.get_ref().has_staged_sends()
        };
        self.has_pieces_to_offer
            || has_work(&self.first)
            || (self.others_are_busy && self.others.iter().any(has_work))
    }

    pub fn have_sent_all(&self) -> bool {
        self.iter().all(|rail| rail.sender.is_idle())
    }

    pub fn on_offer(&mut self, offer: Offer) -> Result<(), Error> {
        self.others_are_busy |= offer.rail > 0;
        self.get(offer.rail)?.receiver.on_offer(offer)
    }

    pub fn on_answer(
        &mut self,
        rail: u8,
        is_accepted: bool,
        outbox: &mut Outbox,
        counters: &Counters,
    ) -> Result<(), Error> {
        let ActiveRail { sender, queues, .. } = self.get(rail)?;
        sender.on_answer(is_accepted, queues.get_mut(), outbox, counters)
    }

    /// Handles the completions of the other rails; true if there were any. Otherwise `context` is
    /// woken for the next. Without a `context`, it looks once.
    pub fn receive_on_others<R: Role + ?Sized>(
        &mut self,
        mut context: Option<&mut Context<'_>>,
        machine: &LockedMachine<R>,
        counters: &Counters,
    ) -> Result<bool, Error> {
        let mut completions = VecDeque::new();
        let mut has_received = false;
        for (number, rail) in (1..).zip(&mut self.others) {
            let drained = match &mut context {
                Some(context) => rail.queues.drain_or_watch(context, &mut completions),
                None => rail.queues.get_mut().drain(&mut completions),
            };
            has_received |= !completions.is_empty();
            handle_bulk(rail, &mut completions, machine, counters)
                .and_then(|()| drained.map_err(device_failed))
                .inspect_err(|_| self.failed = number)?;
        }
        self.others_are_busy = !self.others.iter().all(ActiveRail::is_idle);
        Ok(has_received)
    }

    /// Answers offers and makes them, as far as there is room and memory.
    #[inline]
    pub fn move_transfers<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Result<(), Error> {
        if self.first.receiver.has_offers() || self.others_are_busy {
            for ActiveRail { receiver, queues, .. } in self.iter_mut() {
                receiver.answer_offers(queues.get_mut(), machine, waker, counters)?;
            }
        }
        if self.has_pieces_to_offer {
            self.make_offers(machine, waker, counters);
        }
        Ok(())
    }

    /// Gives each piece to the rail that will have it there first. `waker` is the driver's.
    pub fn make_offers<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) {
        loop {
            let sizes = machine.with(|machine| {
                let outbox = machine.outbox();
                Some((outbox.next_transfer()?.data.len().min(CHUNK_SIZE), outbox.transfer_bytes()))
            });
            self.has_pieces_to_offer = sizes.is_some();
            let Some((length, queued)) = sizes else { return };
            let rails = rails_for(length, queued, self.iter().map(|rail| rail.sender.load()));
            match self.poll_offer(&rails, machine, waker, counters) {
                Poll::Ready(OfferOutcome::Offered) => {}
                Poll::Ready(OfferOutcome::NoMemory) if self.have_sent_all() => {
                    machine
                        .with(|machine| self.first.sender.decline_next(machine.outbox(), counters));
                }
                // One of the connection's own transfers is sure to end soon, and may free a buffer.
                Poll::Ready(OfferOutcome::NoMemory) | Poll::Pending => return,
            }
        }
    }

    /// Offers the next piece on the first of `rails` that has memory for it.
    fn poll_offer<R: Role + ?Sized>(
        &mut self,
        rails: &[u8],
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Poll<OfferOutcome> {
        for &number in rails {
            if let Ok(rail) = self.get(number)
                && let OfferOutcome::Offered =
                    ready!(rail.sender.poll_offer(machine, waker, counters))
            {
                self.others_are_busy |= number > 0;
                return Poll::Ready(OfferOutcome::Offered);
            }
        }
        Poll::Ready(OfferOutcome::NoMemory)
    }

    /// The other rails come first, since the first's messages announce their receives.
    #[inline]
    pub fn post(&mut self) -> Result<(), Error> {
        if self.others_are_busy {
            for (number, rail) in (1..).zip(&mut self.others) {
                rail.queues
                    .get_mut()
                    .post()
                    .map_err(device_failed)
                    .inspect_err(|_| self.failed = number)?;
            }
        }
        self.first.queues.get_mut().post().map_err(device_failed)
    }

    /// Names the rail that has failed, unless the peer has, and any port here that is down.
    pub fn explain(&self, mut error: Error, side: Side, peer_gave_cause: bool) -> Error {
        if let Some(rail) = self.iter().nth(self.failed).filter(|_| !peer_gave_cause) {
            if !self.others.is_empty() {
                let count = 1 + self.others.len();
                error = error.fact(format_args!(
                    "on rail {} of {count}: {}",
                    self.failed + 1,
                    rail.pair.summary()
                ));
            }
            error = rail.pair.describe(error);
        }
        self.iter().fold(error, |error, rail| rail.add_port_state(error, side))
    }
}

fn handle_bulk<R: Role + ?Sized>(
    rail: &mut ActiveRail,
    completions: &mut VecDeque<Completion>,
    machine: &LockedMachine<R>,
    counters: &Counters,
) -> Result<(), Error> {
    let mut failure = None;
    while let Some(completion) = completions.pop_front() {
        match completion {
            Completion::Sent(QueuePairKind::Bulk, _) => rail.sender.on_sent(),
            Completion::Received(QueuePairKind::Bulk, room, length) => {
                rail.receiver.on_received(room, length, machine, counters)?;
            }
            Completion::Sent(QueuePairKind::Messages, _)
            | Completion::Received(QueuePairKind::Messages, ..) => {
                return Err(Error::violation("it sent a message on a rail that carries none"));
            }
            Completion::Failed(work) => failure = Some(worse_failure(failure, work)),
        }
    }
    match failure {
        Some(work) => Err(path_failed(work)),
        None => Ok(()),
    }
}
