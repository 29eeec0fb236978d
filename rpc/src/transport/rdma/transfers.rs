//! The bulk path: offer, accept, then one SEND from registered buffer to registered buffer.
//!
//! Offers are answered in order and accepted pieces are sent in order, so a receive always
//! matches the oldest acceptance, and no memory is ever open to remote access.
//!
//! A piece is sealed when it is offered, so the numbers of sealed pieces count declined ones too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::setup::QueueParameters;
use crate::host::DeviceInUse;
use crate::machine::frame::{Offer, Place};
use crate::machine::{Data, Outbox, Piece, Role};
use crate::memory::{Lease, REGION_SIZE};
use crate::seal::{self, Cipher};
use crate::stats::Counters;
use crate::transport::guarded::Guarded;
use crate::verbs::{Buffer, Lane, Queues, SendData};
use crate::{Bulk, Error, Sealing};

/// The bytes in flight in each direction: at 100 Gbit/s, those of 330 µs.
const WINDOW: usize = 4 << 20;

/// The pieces that are under way in one direction, oldest first.
struct Window {
    lengths: VecDeque<usize>,
    bytes: usize,
    /// The most pieces, which is the depth of the queues.
    depth: usize,
}

impl Window {
    fn new(depth: u16) -> Self {
        Self { lengths: VecDeque::new(), bytes: 0, depth: depth.into() }
    }

    fn has_room(&self, length: usize) -> bool {
        self.lengths.len() < self.depth && self.bytes + length <= WINDOW
    }

    fn push(&mut self, length: usize) {
        self.bytes += length;
        self.lengths.push_back(length);
    }

    fn remove(&mut self, index: usize) -> Option<usize> {
        self.lengths.remove(index).inspect(|length| self.bytes -= length)
    }
}

fn count_shortage(device: &DeviceInUse, counters: &Counters) {
    counters.bulk_declines.add(1);
    device.pool.warn_once_of_shortage();
}

pub(super) struct Outgoing {
    device: Arc<DeviceInUse>,
    piece_size: usize,
    /// The pieces that are being sent, and then those that have been offered.
    window: Window,
    /// The registered bytes of each unanswered offer. They are secured before offering, so
    /// that an accepted piece never waits for memory.
    offered: VecDeque<SendData>,
    cipher: Option<Cipher>,
    sealing: Sealing,
}

/// Where the bytes of the next piece are sent from.
enum Origin {
    InPlace(SendData),
    Staging(Buffer),
    Fragments,
}

impl Outgoing {
    pub fn new(device: Arc<DeviceInUse>, depth: u16, peer: &QueueParameters) -> Self {
        Self {
            device,
            piece_size: REGION_SIZE.min(peer.bulk_buffer_size as usize),
            window: Window::new(depth.min(peer.transfers)),
            offered: VecDeque::new(),
            cipher: None,
            sealing: Sealing::None,
        }
    }

    pub fn seal(&mut self, cipher: Cipher, sealing: Sealing) {
        self.cipher = Some(cipher);
        self.sealing = sealing;
    }

    /// A large body travels on this path too, and is sealed like any other message.
    fn must_seal(&self, place: Place) -> bool {
        self.sealing >= if place.is_in_attachment() { Sealing::All } else { Sealing::Messages }
    }

    pub fn is_idle(&self) -> bool {
        self.window.lengths.is_empty()
    }

    /// Offers what the window has room for. `waker` is woken if the pool must grow first.
    pub fn make_offers<R: Role + ?Sized>(
        &mut self,
        machine: &Guarded<R>,
        waker: &Waker,
        counters: &Counters,
    ) {
        while let Some((piece, origin)) =
            machine.with(|machine| self.take_piece(machine.outbox(), waker))
        {
            let length = piece.data.len();
            let must_seal = self.must_seal(piece.place);
            let mut tag = None;
            let source = match origin {
                Origin::InPlace(source) => source,
                Origin::Staging(mut buffer) => {
                    buffer[..length].copy_from_slice(&piece.data);
                    counters.bulk_bytes_copied.add(length);
                    if must_seal {
                        tag = self.cipher.as_mut().map(|cipher| cipher.seal(&mut buffer[..length]));
                    }
                    SendData::Owned(buffer, length)
                }
                Origin::Fragments => {
                    count_shortage(&self.device, counters);
                    machine.with(|machine| machine.outbox().send_as_fragments(piece));
                    continue;
                }
            };
            self.window.push(length);
            self.offered.push_back(source);
            machine.with(|machine| machine.outbox().offer(piece, tag));
        }
    }

    fn take_piece(&self, outbox: &mut Outbox, waker: &Waker) -> Option<(Piece, Origin)> {
        let next = outbox.next_transfer()?;
        let length = next.data.len().min(self.piece_size);
        if !self.window.has_room(length) {
            return None;
        }
        let registered = next.data.registered().filter(|_| !self.must_seal(next.place));
        let origin = match registered.filter(|(lease, _)| self.is_on_this_device(lease)) {
            Some((lease, range)) => {
                let piece = range.start..range.start + length;
                Origin::InPlace(SendData::Shared(Arc::<Lease>::clone(lease), piece))
            }
            None => match self.device.pool.poll_take(length, waker) {
                Poll::Ready(Some(buffer)) => Origin::Staging(buffer),
                Poll::Ready(None) if self.is_idle() => Origin::Fragments,
                // One of this connection's own transfers is sure to end soon and may free a buffer.
                Poll::Ready(None) | Poll::Pending => return None,
            },
        };
        Some((outbox.take_transfer(self.piece_size)?, origin))
    }

    fn is_on_this_device(&self, lease: &Lease) -> bool {
        lease.as_ref().belongs_to(&self.device.domain)
    }

    pub fn on_answer(
        &mut self,
        is_accepted: bool,
        queues: &mut Queues,
        outbox: &mut Outbox,
        counters: &Counters,
    ) -> Result<(), Error> {
        let oldest_offer = self.window.lengths.len() - self.offered.len();
        let source = self
            .offered
            .pop_front()
            .ok_or_else(|| Error::violation("it answered an offer that was never made"))?;
        if !is_accepted {
            self.window.remove(oldest_offer);
            counters.bulk_declines.add(outbox.offer_declined().into());
            return Ok(());
        }
        if outbox.offer_accepted() {
            counters.bulk_bytes_sent.add(self.window.lengths[oldest_offer]);
            queues.stage_send(Lane::Bulk, source, true);
        } else {
            // The peer has posted a receive, which a cancelled call must still use up.
            queues.stage_send(Lane::Bulk, SendData::Empty, true);
        }
        counters.sends.add(1);
        Ok(())
    }

    pub fn on_sent(&mut self) {
        self.window.remove(0);
    }
}

/// An offer that has been received.
#[derive(Clone, Copy)]
struct Expected {
    offer: Offer,
    /// How many sealed pieces were offered before it.
    number: u64,
}

pub(super) struct Incoming {
    device: Arc<DeviceInUse>,
    /// Those that have no answer yet.
    offers: VecDeque<Expected>,
    /// The posted receives, and the offers that they are for.
    window: Window,
    accepted: VecDeque<Expected>,
    cipher: Option<Cipher>,
    sealed_offers: u64,
}

impl Incoming {
    pub fn new(device: Arc<DeviceInUse>, depth: u16) -> Self {
        Self {
            device,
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

    pub fn on_offer(&mut self, offer: Offer) -> Result<(), Error> {
        if !(1..=REGION_SIZE).contains(&(offer.length as usize)) {
            return Err(Error::violation("it offered a piece that fits no bulk buffer"));
        }
        if self.offers.len() >= self.window.depth {
            return Err(Error::violation("it made more offers than its window allows"));
        }
        self.offers.push_back(Expected { offer, number: self.sealed_offers });
        self.sealed_offers += u64::from(offer.tag.is_some());
        Ok(())
    }

    /// Answers the offers that need not wait. `waker` is woken if the pool must grow first.
    pub fn answer_offers<R: Role + ?Sized>(
        &mut self,
        queues: &mut Queues,
        machine: &Guarded<R>,
        waker: &Waker,
        counters: &Counters,
    ) {
        while let Some(&expected) = self.offers.front() {
            let length = expected.offer.length as usize;
            let mut buffer = None;
            if machine.with(|machine| machine.part_length(expected.offer.place)).is_some() {
                // A card may report the next offer before the receive that has made room for it.
                if !self.window.has_room(length) {
                    return;
                }
                buffer = match self.device.pool.poll_take(length, waker) {
                    Poll::Ready(Some(buffer)) => Some(buffer),
                    Poll::Ready(None) if self.accepted.is_empty() => {
                        count_shortage(&self.device, counters);
                        None
                    }
                    // A posted receive is sure to end soon, and may free a buffer.
                    Poll::Ready(None) | Poll::Pending => return,
                };
            }
            self.offers.pop_front();
            machine.with(|machine| machine.outbox().answer_offer(buffer.is_some()));
            if let Some(buffer) = buffer {
                queues.stage_receive(Lane::Bulk, buffer);
                self.window.push(length);
                self.accepted.push_back(expected);
            }
        }
    }

    pub fn on_received<R: Role + ?Sized>(
        &mut self,
        mut buffer: Buffer,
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
            cipher.open(&mut buffer[..length], &tag)?;
        }
        let place = offer.place;
        if length != offer.length as usize && length != 0 {
            return Err(Error::violation("it sent a piece of another length than it offered"));
        }
        counters.bulk_bytes_received.add(length);
        let part_length = machine.with(|machine| machine.part_length(place));
        let Some(part_length) = part_length.filter(|_| length > 0) else { return Ok(()) };
        let kept =
            if part_length == length { self.device.pool.hand_over(buffer) } else { Err(buffer) };
        let data = match kept {
            Ok(lease) => Data::Whole(Bulk::from_lease(lease, length)),
            Err(buffer) => {
                counters.bulk_bytes_copied.add(length);
                return copy_piece(machine, place, &buffer[..length]);
            }
        };
        machine.with(|machine| machine.on_piece(place, data))
    }
}

/// Copies outside the machine's lock, unless the piece has overtaken another.
fn copy_piece<R: Role + ?Sized>(
    machine: &Guarded<R>,
    place: Place,
    bytes: &[u8],
) -> Result<(), Error> {
    let data = match machine.with(|machine| machine.lend(place, bytes.len()))? {
        Some(mut value) => {
            value.extend_from_slice(bytes);
            Data::Appended(value)
        }
        None => Data::Borrowed(bytes),
    };
    machine.with(|machine| machine.on_piece(place, data))
}
