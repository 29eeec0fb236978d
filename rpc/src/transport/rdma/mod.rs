//! Frames over an RDMA queue pair, and large values over one more on each rail.

mod errors;
mod flow;
mod incoming;
mod outgoing;
mod polling;
mod rail;
mod rails;
mod setup;
mod sizing;
mod window;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

pub(crate) use rail::ProvenRail;
pub(crate) use setup::{QueueParameters, Reservation, Setup};
pub(crate) use sizing::Sizing;

use self::errors::{device_failed, path_failed, worse_failure};
use self::flow::{Allowance, Flow};
use self::polling::Polling;
use self::rails::Rails;
use super::guarded::Guarded;
use super::now;
use super::socket::{Input, SocketLink};
use crate::fabric::Side;
use crate::machine::frame::{Frame, MIN_ROOM, RawFrame};
use crate::machine::{Machine, Role};
use crate::seal::{Channel, Ciphers, Keys, TAG_LENGTH};
use crate::stats::{Counters, RailCounters};
use crate::verbs::{Buffer, Completion, FailedWork, QueuePairKind, SendData, VerbError};
use crate::{Error, ErrorKind, Sealing};

/// Each send starts with the credits that it grants, as 16 bits. A bare credit message ends there.
const SEND_HEADER: usize = 2;
const _: () = assert!(SEND_HEADER + MIN_ROOM + TAG_LENGTH <= Sizing::MIN_BUFFER_SIZE);
/// While polling: looks at the completion queue in a row, which take about a microsecond, before
/// other tasks get a turn.
const LOOKS_PER_TURN: usize = 32;

pub(crate) struct RdmaLink {
    rails: Rails,
    completions: VecDeque<Completion>,
    send_buffers: Vec<Buffer>,
    /// The smaller of the two ends' buffer sizes, less any tag.
    send_size: usize,
    /// For the message queue pair, where each send is sealed whole.
    ciphers: Option<Ciphers>,
    flow: Flow,
    stalled: bool,
    /// The handshake's socket. It carries nothing more, but closes at once if the peer's process ends.
    socket: SocketLink,
    /// Set once the socket has closed, with the cause if there is one.
    socket_ending: Option<Result<(), Error>>,
    polling: Polling,
    /// Whether it has sent since it last looked for input, and should poll for the answer.
    wants_to_poll: bool,
    sizing: Sizing,
    side: Side,
}

impl RdmaLink {
    /// For one or more `rails`, of which the first has been furnished.
    pub fn new(
        mut rails: Vec<ProvenRail>,
        socket: SocketLink,
        side: Side,
        spin: Option<Duration>,
    ) -> Self {
        let first = rails.remove(0);
        let sizing = first.setup.sizing;
        let peer = first.peer;
        let (rails, send_buffers) = Rails::new(first, rails);
        Self {
            rails,
            completions: VecDeque::new(),
            send_buffers,
            send_size: sizing.buffer_size.min(peer.buffer_size as usize),
            ciphers: None,
            flow: Flow::new(sizing.receives, peer.receives, sizing.sends),
            stalled: false,
            socket,
            socket_ending: None,
            polling: Polling::new(spin, now()),
            wants_to_poll: false,
            sizing,
            side,
        }
    }

    /// Before anything is sent or received.
    pub fn seal(&mut self, keys: &Keys, sealing: Sealing) {
        self.ciphers = Some(keys.ciphers(Channel::MessageQueuePair));
        self.send_size -= TAG_LENGTH;
        for (number, rail) in (0..).zip(self.rails.iter_mut()) {
            rail.seal(number, keys, sealing);
        }
    }

    pub(super) fn registered_bytes(&self) -> usize {
        self.sizing.locked_bytes() + self.rails.iter().skip(1).count() * self.sizing.attempt_bytes()
    }

    pub(super) fn rail_counters(&self) -> Vec<Arc<RailCounters>> {
        self.rails.iter().map(|rail| Arc::clone(&rail.counters)).collect()
    }

    pub(super) fn watch(&mut self, context: &mut Context<'_>) {
        if self.socket_ending.is_none()
            && let Poll::Ready(ending) = self.socket.poll_closed(context)
        {
            self.socket_ending = Some(ending);
        }
        self.rails.watch(context);
    }

    #[inline]
    pub(super) fn wants_to_poll(&self) -> bool {
        self.wants_to_poll
    }

    #[inline]
    pub(super) fn has_own_work(&self) -> bool {
        self.rails.has_work() || self.flow.wants_credit_message()
    }

    pub(super) fn receive<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &Guarded<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<Input, Error> {
        if self.socket_ending.is_some() {
            return self.receive_the_last(machine, counters, now);
        }
        if self.rails.is_device_lost() {
            return Err(device_failed("it failed or was removed"));
        }
        self.wants_to_poll = false;
        let others_had_input = self.rails.others_are_busy()
            && self.rails.receive_on_others(Some(context), machine, counters)?;
        let is_polling = self.polling.should_poll(now);
        let looked = if is_polling {
            self.poll_briefly()
        } else {
            self.rails.first.queues.drain_or_watch(context, &mut self.completions)
        };
        if self.completions.is_empty() {
            looked.map_err(device_failed)?;
            return Ok(if others_had_input {
                Input::Received
            } else if is_polling {
                Input::Polling
            } else {
                Input::Waiting
            });
        }
        if self.handle_completions(machine, counters, now)? {
            self.polling.on_received(now);
            counters.polled_receives.add(is_polling.into());
        }
        looked.map_err(device_failed)?;
        // Whoever the input has woken must run before the polling goes on.
        Ok(if self.polling.should_poll(now) { Input::ReceivedAll } else { Input::Received })
    }

    fn poll_briefly(&mut self) -> Result<(), VerbError> {
        for _ in 0..LOOKS_PER_TURN {
            self.rails.first.queues.get_mut().drain(&mut self.completions)?;
            if !self.completions.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// The socket's close can overtake the last replies, so this looks once more without an event.
    #[cold]
    fn receive_the_last<R: Role + ?Sized>(
        &mut self,
        machine: &Guarded<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<Input, Error> {
        // The queues fail when the peer destroys its own, which says less than the socket does.
        let _ = self.rails.receive_on_others(None, machine, counters);
        let _ = self.rails.first.queues.get_mut().drain(&mut self.completions);
        let _ = self.handle_completions(machine, counters, now);
        self.socket_ending.clone().unwrap_or(Ok(())).map(|()| Input::Closed)
    }

    /// Returns whether anything has come from the peer.
    fn handle_completions<R: Role + ?Sized>(
        &mut self,
        machine: &Guarded<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<bool, Error> {
        let mut has_received = false;
        let mut failure: Option<FailedWork> = None;
        while let Some(completion) = self.completions.pop_front() {
            match completion {
                Completion::Sent(QueuePairKind::Messages, SendData::Owned(buffer, _)) => {
                    self.send_buffers.push(buffer);
                    self.flow.on_slot_freed();
                }
                Completion::Sent(..) => self.rails.first.outgoing.on_sent(),
                Completion::Received(QueuePairKind::Messages, mut buffer, length) => {
                    has_received = true;
                    let message = match &mut self.ciphers {
                        Some(ciphers) => ciphers.receiving.open_tagged(&mut buffer[..length])?,
                        None => &buffer[..length],
                    };
                    machine.with(|machine| {
                        machine.note_input(now);
                        self.on_message(message, machine, counters)
                    })?;
                    self.rails
                        .first
                        .queues
                        .get_mut()
                        .stage_receive(QueuePairKind::Messages, buffer);
                }
                Completion::Received(QueuePairKind::Bulk, buffer, length) => {
                    has_received = true;
                    self.rails.first.incoming.on_received(buffer, length, machine, counters)?;
                }
                Completion::Failed(work) => failure = Some(worse_failure(failure, work)),
            }
        }
        failure.map_or(Ok(has_received), |work| Err(path_failed(work)))
    }

    fn on_message<R: Role + ?Sized>(
        &mut self,
        message: &[u8],
        machine: &mut Machine<R>,
        counters: &Counters,
    ) -> Result<(), Error> {
        let (granted, mut frames) = message
            .split_first_chunk::<SEND_HEADER>()
            .ok_or_else(|| Error::violation("a message has no header"))?;
        self.flow.on_received(u16::from_le_bytes(*granted), !frames.is_empty())?;
        counters.frame_bytes_received.add(frames.len());
        while !frames.is_empty() {
            let frame = RawFrame::read(&mut frames)?;
            let frame = frame.ok_or_else(|| Error::violation("a frame is cut short"))?;
            if frame.is_head() {
                machine.on_raw_frame(frame)?;
                continue;
            }
            match frame.decode()? {
                Frame::Offer(offer) => self.rails.on_offer(offer)?,
                Frame::Answer { rail, is_accepted } => {
                    self.rails.on_answer(rail, is_accepted, machine.outbox(), counters)?;
                }
                frame => machine.on_frame(frame)?,
            }
        }
        Ok(())
    }

    /// `context` is woken only if memory must be registered: whatever else is lacking, a completion brings.
    pub(super) fn poll_send<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &Guarded<R>,
        counters: &Counters,
        closing: bool,
    ) -> Poll<Result<(), Error>> {
        let waker = context.waker();
        if closing {
            self.begin_closing(machine);
        }
        self.rails.move_transfers(machine, waker, counters)?;
        let mut has_frames = true;
        while (has_frames || self.flow.wants_credit_message())
            && let Some(has_more) = self.stage_send(machine, waker, counters, closing)
        {
            has_frames = has_more;
        }
        self.rails.post()?;

        let lacks_credit =
            matches!(self.flow.allowance(), Allowance::Probes | Allowance::CreditsOnly);
        let stalled =
            has_frames && lacks_credit && machine.with(|machine| machine.outbox().has_frames());
        counters.credit_stalls.add((stalled && !self.stalled).into());
        self.stalled = stalled;
        let all_sent = closing
            && self.flow.is_settled()
            && self.rails.have_sent_all()
            && machine.with(|machine| machine.outbox().is_empty());
        if all_sent { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn begin_closing<R: Role + ?Sized>(&mut self, machine: &Guarded<R>) {
        self.rails.first.queues.get_mut().begin_draining();
        // Only the completion of a later send can show that unsignalled ones have arrived.
        machine.with(|machine| {
            if machine.outbox().is_empty() && self.flow.ends_unsignalled() {
                machine.outbox().queue_probe();
            }
        });
    }

    /// Packs one send, and returns whether frames are left; `None` if nothing can or need be sent.
    #[inline]
    fn stage_send<R: Role + ?Sized>(
        &mut self,
        machine: &Guarded<R>,
        waker: &Waker,
        counters: &Counters,
        closing: bool,
    ) -> Option<bool> {
        let allowance = self.flow.allowance();
        if allowance == Allowance::Nothing {
            return None;
        }
        let mut buffer = self.send_buffers.pop()?;
        let mut room = &mut buffer[SEND_HEADER..self.send_size];
        let (mut has_more, has_transfers, machine_time) = machine.with(|machine| {
            let outbox = machine.outbox();
            match allowance {
                Allowance::Frames => outbox.fill(&mut room),
                Allowance::Probes => outbox.fill_with_probes(&mut room),
                Allowance::CreditsOnly | Allowance::Nothing => {}
            }
            (outbox.has_frames(), outbox.has_transfers(), machine.time())
        });
        if has_transfers && allowance == Allowance::Frames {
            // The messages just begun may have pieces to offer, in the same send.
            self.rails.make_offers(machine, waker, counters);
            has_more = machine.with(|machine| {
                machine.outbox().fill_with_control(&mut room);
                machine.outbox().has_frames()
            });
        }
        let length = self.send_size - room.len();
        let has_frames = length > SEND_HEADER;
        if !has_frames && !self.flow.wants_credit_message() {
            self.send_buffers.push(buffer);
            // Pieces that found no buffer may have become fragments just now.
            return (has_more && allowance == Allowance::Frames).then_some(true);
        }
        let stamp = self.flow.send(has_frames, closing);
        buffer[..SEND_HEADER].copy_from_slice(&stamp.granted.to_le_bytes());
        let mut send_length = length;
        if let Some(ciphers) = &mut self.ciphers {
            let tag = ciphers.sending.seal(&mut buffer[..length]);
            send_length += TAG_LENGTH;
            buffer[length..send_length].copy_from_slice(&tag);
        }
        let data = SendData::Owned(buffer, send_length);
        self.rails.first.queues.get_mut().stage_send(
            QueuePairKind::Messages,
            data,
            stamp.signalling,
        );
        counters.sends.add(1);
        counters.credit_messages.add((!has_frames).into());
        counters.frame_bytes_sent.add(length - SEND_HEADER);
        self.wants_to_poll = self.polling.is_on();
        // While it does not poll, a time that is slightly old saves a look at the clock.
        self.polling.on_sent(if self.wants_to_poll { now() } else { machine_time });
        Some(has_more)
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::PathFailed | ErrorKind::PeerSilent) {
            return error;
        }
        let peer_gave_cause = matches!(self.socket_ending, Some(Err(_)));
        self.rails.explain(error, self.side, peer_gave_cause)
    }

    pub(super) async fn close(self: Box<Self>, cause: Option<&Error>) {
        let Self { socket, rails, completions, send_buffers, .. } = *self;
        // A card takes milliseconds to destroy queues and unregister memory.
        let teardown =
            tokio::task::spawn_blocking(move || drop((rails, completions, send_buffers)));
        socket.close(cause).await;
        // If the runtime is shutting down, dropping the task tears down just the same.
        let _ = teardown.await;
    }
}
