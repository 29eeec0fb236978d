//! The bulk path: offer, accept, then one SEND from registered buffer to registered buffer.
//!
//! Offers are answered in order and accepted pieces are sent in order, so a receive always
//! matches the oldest acceptance, and no memory is ever open to remote access.

use std::collections::VecDeque;
use std::sync::Arc;

use super::setup::QueueParameters;
use super::sizing::TRANSFERS;
use crate::host::DeviceInUse;
use crate::memory::{Lease, POOL_BUFFER_SIZE};
use crate::stats::Counters;
use crate::transport::exchange::{Exchange, Role};
use crate::transport::frame::Place;
use crate::transport::inbox::Data;
use crate::transport::outbox::Outbox;
use crate::verbs::{Buffer, Lane, Queues, SendData};
use crate::{Bulk, Error};

pub(super) struct Transfers {
    device: Arc<DeviceInUse>,
    piece_size: usize,
    window: usize,
    /// The registered bytes of each unanswered offer. They are secured before offering, so
    /// that an accepted piece never waits for memory.
    offered: VecDeque<SendData>,
    sending: usize,
    /// The place and length of each posted receive.
    accepted: VecDeque<(Place, usize)>,
}

impl Transfers {
    pub fn new(device: Arc<DeviceInUse>, peer: &QueueParameters) -> Self {
        Self {
            device,
            piece_size: POOL_BUFFER_SIZE.min(peer.bulk_buffer_size as usize),
            window: TRANSFERS.min(peer.transfers).into(),
            offered: VecDeque::new(),
            sending: 0,
            accepted: VecDeque::new(),
        }
    }

    pub fn in_flight(&self) -> usize {
        self.offered.len() + self.sending
    }

    fn registered_here(&self, data: &Bulk) -> bool {
        data.registered()
            .is_some_and(|(lease, _)| Lease::as_ref(lease).belongs_to(&self.device.domain))
    }

    pub fn make_offers(&mut self, outbox: &mut Outbox, counters: &Counters) {
        while self.in_flight() < self.window
            && let Some(next) = outbox.transfers().peek()
        {
            let in_place = self.registered_here(next);
            let staging = if in_place { None } else { self.device.pool.take() };
            // One of this connection's own transfers is sure to end soon and may free a buffer.
            if !in_place && staging.is_none() && self.in_flight() > 0 {
                return;
            }
            let Some(piece) = outbox.transfers().take(self.piece_size) else { return };
            let source = match (staging, piece.data.registered()) {
                (Some(mut buffer), _) => {
                    buffer[..piece.data.len()].copy_from_slice(&piece.data);
                    counters.bulk_bytes_copied.add(piece.data.len());
                    SendData::Shared(Arc::new(self.device.pool.lease(buffer)), 0..piece.data.len())
                }
                (None, Some((lease, range))) if in_place => {
                    SendData::Shared(Arc::<Lease>::clone(lease), range)
                }
                (None, _) => {
                    self.count_shortage(counters);
                    outbox.send_as_fragments(piece);
                    continue;
                }
            };
            self.offered.push_back(source);
            outbox.offer(piece);
        }
    }

    pub fn on_answer(
        &mut self,
        accepted: bool,
        queues: &mut Queues,
        outbox: &mut Outbox,
        counters: &Counters,
    ) -> Result<(), Error> {
        let source = self
            .offered
            .pop_front()
            .ok_or_else(|| Error::violation("it answered an offer that was never made"))?;
        match (outbox.take_offered(), accepted) {
            (Some(piece), true) => {
                counters.bulk_bytes_sent.add(piece.data.len());
                queues.stage_send(Lane::Bulk, source, true);
            }
            // The peer has posted a receive, which a cancelled call must still use up.
            (None, true) => queues.stage_send(Lane::Bulk, SendData::Empty, true),
            (Some(piece), false) => {
                counters.bulk_declines.add(1);
                outbox.send_as_fragments(piece);
            }
            (None, false) => {}
        }
        self.sending += usize::from(accepted);
        counters.sends.add(accepted.into());
        Ok(())
    }

    pub fn on_sent(&mut self) {
        self.sending -= 1;
    }

    pub fn on_offer<R: Role>(
        &mut self,
        place: Place,
        length: usize,
        queues: &mut Queues,
        exchange: &mut Exchange<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        if !(1..=POOL_BUFFER_SIZE).contains(&length) {
            return Err(Error::violation("it offered a piece that fits no bulk buffer"));
        }
        // A card may report the next offer before the bulk receive that made room for it, so
        // one offer too many is declined rather than blamed on the peer.
        let wanted =
            exchange.part_length(place).is_some() && self.accepted.len() < TRANSFERS.into();
        let buffer = wanted.then(|| self.device.pool.take()).flatten();
        exchange.outbox.answer_offer(buffer.is_some());
        match buffer {
            Some(buffer) => {
                queues.stage_receive(Lane::Bulk, buffer);
                self.accepted.push_back((place, length));
            }
            None if wanted => self.count_shortage(counters),
            None => {}
        }
        Ok(())
    }

    pub fn on_received<R: Role>(
        &mut self,
        buffer: Buffer,
        length: usize,
        exchange: &mut Exchange<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let pool = &self.device.pool;
        let (place, offered) = self
            .accepted
            .pop_front()
            .ok_or_else(|| Error::violation("it sent a piece that was never accepted"))?;
        if length != offered && length != 0 {
            return Err(Error::violation("it sent a piece of another length than it offered"));
        }
        counters.bulk_bytes_received.add(length);
        let Some(part_length) = exchange.part_length(place).filter(|_| length > 0) else {
            pool.give_back(buffer);
            return Ok(());
        };
        let kept = if part_length == length { pool.hand_over(buffer) } else { Err(buffer) };
        match kept {
            Ok(lease) => exchange.on_piece(place, Data::Whole(Bulk::from_lease(lease, length))),
            Err(buffer) => {
                counters.bulk_bytes_copied.add(length);
                let lease = pool.lease(buffer);
                exchange.on_piece(place, Data::Borrowed(&lease.as_ref()[..length]))
            }
        }
    }

    fn count_shortage(&self, counters: &Counters) {
        counters.bulk_declines.add(1);
        self.device.pool.warn_once_of_shortage();
    }
}
