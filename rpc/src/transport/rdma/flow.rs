//! Credit and send-queue accounting for the message queue pair. A state machine without I/O.
//!
//! One credit is one receive that the peer has posted. Every send grants the credits owed so
//! far. When nothing else goes out, a bare credit message does; it uses a reserved receive, so
//! it needs no credit and earns none.

use crate::verbs::Signalling;
use crate::wire::Malformed;

/// Receives kept for bare credit messages. Each of those grants at least half of all credits,
/// and none can be spent again before the message is consumed, so at most two are under way.
pub(super) const RESERVED_RECEIVES: u16 = 2;
/// Half of this many must still be spendable beside the one credit kept for probes.
pub(super) const MIN_CREDITS: u16 = 2;

/// What the next send may carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Allowance {
    Frames,
    /// The last credit is kept for probes: if the path dies while the peer owes all the others,
    /// only a send can find that out.
    Probes,
    CreditsOnly,
    /// The send queue is full.
    Nothing,
}

/// How one send must be posted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SendPlan {
    /// The credits for its header.
    pub granted: u16,
    pub signalling: Signalling,
}

#[derive(Debug)]
pub(super) struct FlowControl {
    /// How many sends with frames the peer has receives for.
    credits: u16,
    peer_receives: u16,
    /// The receives that have been posted again, and not yet granted to the peer.
    owed: u16,
    own_receives: u16,
    /// The depth of the send queue.
    slots: u16,
    free_slots: u16,
    /// Sends since the last signalled one.
    unsignalled: u16,
}

impl FlowControl {
    /// The receive counts are without the reserved ones.
    pub fn new(own_receives: u16, peer_receives: u16, slots: u16) -> Self {
        Self {
            credits: peer_receives,
            peer_receives,
            owed: 0,
            own_receives,
            slots,
            free_slots: slots,
            unsignalled: 0,
        }
    }

    pub fn allowance(&self) -> Allowance {
        match (self.free_slots, self.credits) {
            (0, _) => Allowance::Nothing,
            (_, 0) => Allowance::CreditsOnly,
            (_, 1) => Allowance::Probes,
            _ => Allowance::Frames,
        }
    }

    pub fn wants_credit_message(&self) -> bool {
        self.owed >= self.own_receives.div_ceil(2)
    }

    /// Whether every send is known to have arrived.
    pub fn is_settled(&self) -> bool {
        self.free_slots == self.slots
    }

    pub fn ends_unsignalled(&self) -> bool {
        self.unsignalled > 0
    }

    /// Accounts for a send that [`Self::allowance`] permits. An unsignalled send keeps its slot
    /// until a later one completes, so the one that takes the last slot is always signalled.
    pub fn send(&mut self, has_frames: bool, must_signal: bool) -> SendPlan {
        debug_assert!(self.free_slots > 0, "the send queue has room for each send");
        debug_assert!(self.credits > 0 || !has_frames, "frames go only to a posted receive");
        self.credits -= u16::from(has_frames);
        self.free_slots -= 1;
        self.unsignalled += 1;
        let is_signalled =
            must_signal || self.free_slots == 0 || self.unsignalled >= self.slots.div_ceil(2);
        let signalling = if is_signalled {
            self.unsignalled = 0;
            Signalling::Signalled
        } else {
            Signalling::Unsignalled
        };
        SendPlan { granted: std::mem::take(&mut self.owed), signalling }
    }

    pub fn on_slot_freed(&mut self) {
        debug_assert!(self.free_slots < self.slots, "only a send that was counted completes");
        self.free_slots += 1;
    }

    /// Accounts for a received message, whose buffer is posted again before any further send.
    pub fn on_received(&mut self, granted: u16, has_frames: bool) -> Result<(), Malformed> {
        let credits =
            self.credits.checked_add(granted).filter(|&credits| credits <= self.peer_receives);
        self.credits = credits.ok_or(Malformed("it granted more credits than it has receives"))?;
        self.owed += u16::from(has_frames);
        if self.owed > self.own_receives {
            Err(Malformed("it sent without a credit"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    struct PostedSend {
        plan: SendPlan,
        has_frames: bool,
    }

    /// One end, with a model of its card. The card, not the accounting, knows the true depths.
    struct ModelEnd {
        flow: FlowControl,
        to_send: usize,
        probes: usize,
        delivered: usize,
        posted_receives: u16,
        slots_in_use: u16,
        /// Posted and not yet at the peer.
        wire: VecDeque<PostedSend>,
        unreported: u16,
        /// The two kinds of completion keep their own order only.
        send_completions: VecDeque<u16>,
        receive_completions: VecDeque<PostedSend>,
        credit_messages: usize,
    }

    impl ModelEnd {
        fn new(receives: u16, peer_receives: u16, slots: u16, to_send: usize) -> Self {
            Self {
                flow: FlowControl::new(receives, peer_receives, slots),
                to_send,
                probes: 0,
                delivered: 0,
                posted_receives: receives + RESERVED_RECEIVES,
                slots_in_use: 0,
                wire: VecDeque::new(),
                unreported: 0,
                send_completions: VecDeque::new(),
                receive_completions: VecDeque::new(),
                credit_messages: 0,
            }
        }

        fn post(&mut self) -> bool {
            let has_frames = match self.flow.allowance() {
                Allowance::Nothing => return false,
                Allowance::Frames | Allowance::Probes if self.probes > 0 => {
                    self.probes -= 1;
                    true
                }
                Allowance::Frames if self.to_send > 0 => {
                    self.to_send -= 1;
                    true
                }
                _ if self.flow.wants_credit_message() => false,
                _ => return false,
            };
            self.credit_messages += usize::from(!has_frames);
            self.slots_in_use += 1;
            assert!(self.slots_in_use <= self.flow.slots, "the send queue overran");
            self.wire.push_back(PostedSend { plan: self.flow.send(has_frames, false), has_frames });
            true
        }

        fn transmit(&mut self, peer: &mut Self) -> bool {
            let Some(send) = self.wire.pop_front() else { return false };
            peer.posted_receives =
                peer.posted_receives.checked_sub(1).expect("the receiver was not ready");
            self.unreported += 1;
            if send.plan.signalling == Signalling::Signalled {
                self.send_completions.push_back(std::mem::take(&mut self.unreported));
            }
            peer.receive_completions.push_back(send);
            true
        }

        fn complete_send(&mut self) -> bool {
            let Some(count) = self.send_completions.pop_front() else { return false };
            self.slots_in_use -= count;
            (0..count).for_each(|_| self.flow.on_slot_freed());
            true
        }

        fn complete_receive(&mut self) -> bool {
            let Some(send) = self.receive_completions.pop_front() else { return false };
            self.posted_receives += 1;
            self.delivered += usize::from(send.has_frames);
            self.flow.on_received(send.plan.granted, send.has_frames).unwrap();
            true
        }
    }

    fn step(ends: &mut [ModelEnd; 2], action: usize) -> bool {
        let [left, right] = ends;
        let (end, peer) = if action < 4 { (left, right) } else { (right, left) };
        match action % 4 {
            0 => end.post(),
            1 => end.transmit(peer),
            2 => end.complete_send(),
            _ => end.complete_receive(),
        }
    }

    #[test]
    fn reordered_completions_never_overrun_or_deadlock_with_both_directions_saturated() {
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let receives = [random.u16(MIN_CREDITS..33), random.u16(MIN_CREDITS..33)];
            // Every third run is one-way, where all credits must return in bare messages.
            let mut totals = [300, if seed % 3 == 0 { 0 } else { 300 }];
            let mut ends = [0, 1].map(|end| {
                ModelEnd::new(receives[end], receives[1 - end], random.u16(1..17), totals[end])
            });
            // Uneven weights starve some kinds of step for long stretches.
            let weighted: Vec<_> =
                (0..8).flat_map(|action| vec![action; 1 << random.u8(0..6)]).collect();
            let mut steps = 0;
            while step(&mut ends, weighted[random.usize(..weighted.len())])
                || (0..8).any(|action| step(&mut ends, action))
            {
                if random.u8(..100) == 0 {
                    let end = random.usize(..2);
                    ends[end].probes += 1;
                    totals[end] += 1;
                }
                steps += 1;
                assert!(steps < 100_000, "seed {seed}: credit messages never end");
            }
            assert_eq!([ends[1].delivered, ends[0].delivered], totals, "seed {seed}: deadlock");
            assert!(
                ends.iter().all(|end| end.flow.is_settled() != end.flow.ends_unsignalled()),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn calls_made_one_at_a_time_need_no_credit_messages() {
        let mut ends = [0, 1].map(|_| ModelEnd::new(14, 14, 8, 0));
        for turn in 0..200 {
            ends[turn % 2].to_send = 1;
            while (0..8).any(|action| step(&mut ends, action)) {}
        }
        assert_eq!(ends.map(|end| (end.delivered, end.credit_messages)), [(100, 0); 2]);
    }

    #[test]
    fn a_peer_that_miscounts_is_caught() {
        assert!(FlowControl::new(4, 4, 4).on_received(1, false).is_err());
        let mut flow = FlowControl::new(2, 2, 2);
        assert_eq!([(); 3].map(|()| flow.on_received(0, true).is_ok()), [true, true, false]);
    }
}
