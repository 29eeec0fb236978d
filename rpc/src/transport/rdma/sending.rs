//! The link's output: packs the outbox's frames into sends as credits allow, and posts them.

use std::task::{Context, Poll, Waker};

use super::flow::Allowance;
use super::{RdmaLink, SEND_HEADER};
use crate::Error;
use crate::machine::Role;
use crate::seal::TAG_LENGTH;
use crate::stats::Counters;
use crate::transport::locked_machine::LockedMachine;
use crate::transport::now;
use crate::transport::turn::SendMode;
use crate::verbs::{QueuePairKind, SendData};

impl RdmaLink {
    /// `context` is woken only if memory must be registered. Whatever else a send lacks, such as
    /// credits or a buffer, comes with a completion, which wakes the driver in any case.
    pub(in crate::transport) fn poll_send<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        mode: SendMode,
    ) -> Poll<Result<(), Error>> {
        let waker = context.waker();
        let is_closing = mode == SendMode::Closing;
        if is_closing {
            self.begin_closing(machine);
        }
        self.rails.move_transfers(machine, waker, counters)?;
        let mut has_frames = true;
        while (has_frames || self.flow.wants_credit_message())
            && let Some(has_more) = self.stage_send(machine, waker, counters, mode)
        {
            has_frames = has_more;
        }
        self.rails.post()?;

        let lacks_credit =
            matches!(self.flow.allowance(), Allowance::Probes | Allowance::CreditsOnly);
        let is_stalled =
            has_frames && lacks_credit && machine.with(|machine| machine.outbox().has_frames());
        counters.credit_stalls.add((is_stalled && !self.is_stalled).into());
        self.is_stalled = is_stalled;
        let all_sent = is_closing
            && self.flow.is_settled()
            && self.rails.have_sent_all()
            && machine.with(|machine| machine.outbox().is_empty());
        if all_sent { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn begin_closing<R: Role + ?Sized>(&mut self, machine: &LockedMachine<R>) {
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
        machine: &LockedMachine<R>,
        waker: &Waker,
        counters: &Counters,
        mode: SendMode,
    ) -> Option<bool> {
        let allowance = self.flow.allowance();
        if allowance == Allowance::Nothing {
            return None;
        }
        let mut buffer = self.send_buffers.pop()?;
        let mut room = &mut buffer[SEND_HEADER..self.send_size];
        let mut has_more = false;
        let mut has_transfers = false;
        let machine_time = machine.with(|machine| {
            let outbox = machine.outbox();
            match allowance {
                Allowance::Frames => outbox.fill(&mut room),
                Allowance::Probes => outbox.fill_with_probes(&mut room),
                Allowance::CreditsOnly | Allowance::Nothing => {}
            }
            has_more = outbox.has_frames();
            has_transfers = outbox.has_transfers();
            machine.time()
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
        let must_signal = mode == SendMode::Closing;
        let plan = self.flow.send(has_frames, must_signal);
        buffer[..SEND_HEADER].copy_from_slice(&plan.granted.to_le_bytes());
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
            plan.signalling,
        );
        counters.sends.add(1);
        counters.credit_messages.add((!has_frames).into());
        counters.frame_bytes_sent.add(length - SEND_HEADER);
        self.wants_to_poll = self.polling.is_on();
        // While polling is off, the machine's slightly old time will do, and saves a clock reading.
        self.polling.on_sent(if self.wants_to_poll { now() } else { machine_time });
        Some(has_more)
    }
}
