//! The link's input: takes completions, and passes their frames and pieces on.

use std::task::Context;
use std::time::Instant;

use super::errors::{device_failed, path_failed, worse_failure};
use super::{RdmaLink, SEND_HEADER};
use crate::Error;
use crate::machine::frame::{Frame, RawFrame};
use crate::machine::{Machine, Role};
use crate::stats::Counters;
use crate::transport::locked_machine::LockedMachine;
use crate::transport::turn::ReceiveOutcome;
use crate::verbs::{Completion, FailedWork, QueuePairKind, SendData, VerbError};

/// How often a polling link looks at the completion queue before other tasks get a turn. All of
/// those looks take about a microsecond.
const LOOKS_PER_TURN: usize = 32;

impl RdmaLink {
    pub(in crate::transport) fn receive<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<ReceiveOutcome, Error> {
        if self.socket_ending.is_some() {
            return self.receive_after_close(machine, counters, now);
        }
        if self.rails.is_device_lost() {
            return Err(device_failed("it failed or was removed"));
        }
        self.wants_to_poll = false;
        let others_had_input = self.rails.others_are_busy()
            && self.rails.receive_on_others(Some(context), machine, counters)?;
        let is_polling = self.polling.should_poll(now);
        let drained = if is_polling {
            self.poll_briefly()
        } else {
            self.rails.first.queues.drain_or_watch(context, &mut self.completions)
        };
        if self.completions.is_empty() {
            drained.map_err(device_failed)?;
            return Ok(if others_had_input {
                ReceiveOutcome::Received
            } else if is_polling {
                ReceiveOutcome::Polling
            } else {
                ReceiveOutcome::Waiting
            });
        }
        if self.handle_completions(machine, counters, now)? {
            self.polling.on_received(now);
            counters.polled_receives.add(is_polling.into());
        }
        drained.map_err(device_failed)?;
        // Whoever the input has woken must run before the polling goes on.
        Ok(if self.polling.should_poll(now) {
            ReceiveOutcome::ReceivedThenYield
        } else {
            ReceiveOutcome::Received
        })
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
    fn receive_after_close<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<ReceiveOutcome, Error> {
        // The queues fail when the peer destroys its own, which says less than the socket does.
        let _ = self.rails.receive_on_others(None, machine, counters);
        let _ = self.rails.first.queues.get_mut().drain(&mut self.completions);
        let _ = self.handle_completions(machine, counters, now);
        self.socket_ending.clone().unwrap_or(Ok(())).map(|()| ReceiveOutcome::Closed)
    }

    /// Returns whether anything has come from the peer.
    fn handle_completions<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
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
                Completion::Sent(..) => self.rails.first.sender.on_sent(),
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
                    self.rails.first.receiver.on_received(buffer, length, machine, counters)?;
                }
                Completion::Failed(work) => failure = Some(worse_failure(failure, work)),
            }
        }
        match failure {
            Some(work) => Err(path_failed(work)),
            None => Ok(has_received),
        }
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
}
