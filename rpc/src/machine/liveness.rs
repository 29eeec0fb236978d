//! Probes a silent peer, and gives up on one that stays silent or stops reading.

use std::time::{Duration, Instant};

use super::outbox::Outbox;
use crate::{Error, ErrorKind};

const PROBE_WHILE_BUSY: Duration = Duration::from_secs(1);
const PROBE_WHILE_IDLE: Duration = Duration::from_secs(30);
/// While busy, silence is measured in steps of this size. A timer that ticks costs less than
/// one that every message resets.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct Liveness {
    pub next_tick: Instant,
    /// Whether anything has come from the peer's process since the last tick.
    pub has_had_input: bool,
    period: Duration,
    /// A sum of periods rather than clock time, so that a pause of this process is not blamed
    /// on the peer.
    silence: Duration,
    /// How long messages have waited with none of them moving, summed in the same way.
    stall: Duration,
    limit: Duration,
}

impl Liveness {
    pub fn new(limit: Duration, now: Instant) -> Self {
        Self {
            next_tick: now + TICK,
            has_had_input: false,
            period: TICK,
            silence: Duration::ZERO,
            stall: Duration::ZERO,
            limit,
        }
    }

    /// Whether the connection was idle at the last tick, so that the next is far off.
    #[inline]
    pub fn is_ticking_slowly(&self) -> bool {
        self.period > TICK
    }

    pub fn resume_ticking(&mut self, now: Instant) {
        self.restart(TICK, now);
    }

    fn restart(&mut self, period: Duration, now: Instant) {
        self.period = period;
        self.next_tick = now + period;
    }

    /// Counts the period that has ended, probes if that is due, and sets the next tick. An error
    /// means that the peer has been silent, or has read nothing, for the whole limit.
    pub fn tick(&mut self, now: Instant, is_busy: bool, outbox: &mut Outbox) -> Result<(), Error> {
        let has_had_input = std::mem::take(&mut self.has_had_input);
        self.silence = if has_had_input { Duration::ZERO } else { self.silence + self.period };
        let is_stalled = !std::mem::take(&mut outbox.has_moved) && outbox.has_messages();
        self.stall = if is_stalled { self.stall + TICK } else { Duration::ZERO };
        if self.silence.max(self.stall) >= self.limit {
            return Err(self.silence_error());
        }

        let probe_after =
            if is_busy { PROBE_WHILE_BUSY } else { PROBE_WHILE_IDLE }.min(self.limit / 2);
        if self.silence >= probe_after {
            outbox.queue_probe();
        }
        let next_step = if self.silence < probe_after { probe_after } else { self.limit };
        let is_quiet = !is_busy && !has_had_input;
        self.restart(if is_quiet { next_step - self.silence } else { TICK }, now);
        Ok(())
    }

    fn silence_error(&self) -> Error {
        let text = format!(
            "the peer has answered no probe for {:?} (ipc.limits.peer-silence), or left a message \
             unfinished or unread that long: its process is frozen, or its host is cut off",
            self.limit
        );
        Error::new(ErrorKind::PeerSilent, text)
    }
}
