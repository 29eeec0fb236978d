//! The sending side of one rail's bulk path: offer, accept, then one SEND from registered memory
//! to registered memory.
//!
//! A rail's offers are answered in order and accepted pieces are sent in order, so a receive always
//! matches the oldest acceptance, and no memory is ever open to remote access.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use super::parameters::QueueParameters;
use super::window::{RailLoad, RailRate, TransferWindow};
use crate::bulk::BulkStorage;
use crate::host::DeviceInUse;
use crate::machine::frame::MessagePosition;
use crate::machine::{Outbox, Piece, Role};
use crate::memory::CHUNK_SIZE;
use crate::seal::Cipher;
use crate::stats::{Counters, RailCounters};
use crate::transport::locked_machine::LockedMachine;
use crate::transport::now;
use crate::verbs::{Buffer, MemoryKey, QueuePairKind, Queues, SendData, Signalling};
use crate::{Bulk, Error, Sealing};

pub(super) struct BulkSender {
    rail: u8,
    device: Arc<DeviceInUse>,
    counters: Arc<RailCounters>,
    piece_size: usize,
    /// The pieces that are being sent, and then those that have been offered.
    window: TransferWindow,
    /// Each unanswered offer with its registered bytes. They are secured before offering, so
    /// that an accepted piece never waits for memory.
    offered: VecDeque<(Piece, SendData)>,
    rate: u64,
    /// For how long the window has had pieces, up to `counted_until`.
    busy: Duration,
    counted_until: Instant,
    cipher: Option<Cipher>,
    sealing: Sealing,
}

/// Where the bytes of the next piece are sent from.
enum PieceSource {
    InPlace(Arc<MemoryKey>),
    Staging(Buffer),
}

/// How an attempt to offer a piece has ended.
pub(super) enum OfferOutcome {
    Offered,
    /// There is no registered memory to send it from.
    NoMemory,
}

impl BulkSender {
    pub fn new(
        rail: u8,
        device: &Arc<DeviceInUse>,
        counters: &Arc<RailCounters>,
        depth: u16,
        peer: &QueueParameters,
        rate: RailRate,
    ) -> Self {
        Self {
            rail,
            device: Arc::clone(device),
            counters: Arc::clone(counters),
            piece_size: CHUNK_SIZE.min(peer.bulk_buffer_size as usize),
            window: TransferWindow::new(depth.min(peer.transfers)).scaled(rate),
            offered: VecDeque::new(),
            rate: rate.own,
            busy: Duration::ZERO,
            counted_until: now(),
            cipher: None,
            sealing: Sealing::None,
        }
    }

    pub fn seal(&mut self, cipher: Cipher, sealing: Sealing) {
        self.cipher = Some(cipher);
        self.sealing = sealing;
    }

    /// A large body travels on this path too, and is sealed like any other message.
    fn must_seal(&self, position: MessagePosition) -> bool {
        self.sealing >= if position.is_in_attachment() { Sealing::All } else { Sealing::Messages }
    }

    pub fn is_idle(&self) -> bool {
        self.window.lengths.is_empty()
    }

    pub fn load(&self) -> RailLoad<'_> {
        RailLoad { window: &self.window, rate: self.rate, busy_so_far: self.busy }
    }

    /// Offers the outbox's next piece. It is pending until the window has room, or until `waker` is
    /// woken because memory has been registered.
    pub fn poll_offer<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
    ) -> Poll<OfferOutcome> {
        let taken = ready!(machine.with(|machine| self.poll_piece(machine.outbox(), waker)));
        let Some((piece, source)) = taken else { return Poll::Ready(OfferOutcome::NoMemory) };
        let length = piece.data.len();
        let mut tag = None;
        let data = match source {
            PieceSource::InPlace(key) => SendData::Shared(key, piece.data.clone().into()),
            PieceSource::Staging(mut buffer) => {
                buffer[..length].copy_from_slice(&piece.data);
                counters.bulk_bytes_copied.add_without_lock(length);
                if self.must_seal(piece.position) {
                    tag = self.cipher.as_mut().map(|cipher| cipher.seal(&mut buffer[..length]));
                }
                SendData::Owned(buffer, length)
            }
        };
        self.count_busy_time();
        self.window.push(length);
        machine.with(|machine| machine.outbox().offer(self.rail, &piece, tag));
        self.offered.push_back((piece, data));
        Poll::Ready(OfferOutcome::Offered)
    }

    /// Has the next piece go as fragments, for want of memory.
    pub fn decline_next(&self, outbox: &mut Outbox, counters: &Counters) {
        if let Some(piece) = outbox.take_transfer(self.piece_size) {
            counters.bulk_declines.add(1);
            self.device.pool.warn_once_of_shortage();
            outbox.send_as_fragments(piece);
        }
    }

    fn poll_piece(&self, outbox: &mut Outbox, waker: &Waker) -> Poll<Option<(Piece, PieceSource)>> {
        let Some(next) = outbox.next_transfer() else { return Poll::Pending };
        let length = next.data.len().min(self.piece_size);
        if !self.window.has_room(length) {
            return Poll::Pending;
        }
        let Some(source) = ready!(self.poll_source(next, length, waker)) else {
            return Poll::Ready(None);
        };
        Poll::Ready(outbox.take_transfer(self.piece_size).map(|piece| (piece, source)))
    }

    fn poll_source(
        &self,
        piece: &Piece,
        length: usize,
        waker: &Waker,
    ) -> Poll<Option<PieceSource>> {
        if !self.must_seal(piece.position)
            && let Some(key) = ready!(self.poll_key(&piece.data, waker))
        {
            return Poll::Ready(Some(PieceSource::InPlace(key)));
        }
        self.device.pool.poll_take(length, waker).map(|buffer| buffer.map(PieceSource::Staging))
    }

    fn poll_key(&self, value: &Bulk, waker: &Waker) -> Poll<Option<Arc<MemoryKey>>> {
        match value.storage() {
            BulkStorage::Heap(_) => Poll::Ready(None),
            BulkStorage::Pool(pool_buffer, _) => {
                self.device.registrar.poll_pool_key(pool_buffer, waker)
            }
            BulkStorage::Region(claim, _) => {
                self.device.registrar.poll_region_key(claim.memory(), waker)
            }
        }
    }

    pub fn on_answer(
        &mut self,
        is_accepted: bool,
        queues: &mut Queues,
        outbox: &mut Outbox,
        counters: &Counters,
    ) -> Result<(), Error> {
        let oldest_offer = self.window.lengths.len() - self.offered.len();
        let (piece, data) = self
            .offered
            .pop_front()
            .ok_or_else(|| Error::violation("it answered an offer that was never made"))?;
        if !is_accepted {
            self.count_busy_time();
            self.window.remove(oldest_offer);
            counters.bulk_declines.add(outbox.send_as_fragments(piece).into());
            return Ok(());
        }
        if outbox.on_offer_accepted(&piece) {
            counters.bulk_bytes_sent.add(piece.data.len());
            self.counters.sent.add(piece.data.len());
            queues.stage_send(QueuePairKind::Bulk, data, Signalling::Signalled);
        } else {
            // The peer has posted a receive, which a cancelled call must still use up.
            queues.stage_send(QueuePairKind::Bulk, SendData::Empty, Signalling::Signalled);
        }
        counters.sends.add(1);
        Ok(())
    }

    pub fn on_sent(&mut self) {
        debug_assert!(
            self.window.lengths.len() > self.offered.len(),
            "only an accepted piece has a send to complete"
        );
        self.count_busy_time();
        self.window.remove(0);
    }

    /// Brings `busy` up to now. It must run before each change to the window.
    fn count_busy_time(&mut self) {
        let since = std::mem::replace(&mut self.counted_until, now());
        if !self.is_idle() {
            self.busy += self.counted_until.saturating_duration_since(since);
        }
    }
}
