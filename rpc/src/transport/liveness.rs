//! Probes a silent peer, and gives up on one that stays silent.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::outbox::Outbox;
use crate::{Error, ErrorKind};

const PROBE_WHILE_BUSY: Duration = Duration::from_secs(1);
const PROBE_WHILE_IDLE: Duration = Duration::from_secs(30);
/// While busy, silence is measured in steps of this size. A timer that ticks costs less than
/// one that every message resets.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct Liveness {
    timer: Pin<Box<Sleep>>,
    period: Duration,
    /// A sum of periods rather than clock time, so that a pause of this process is not blamed
    /// on the peer.
    silence: Duration,
    limit: Duration,
}

impl Liveness {
    pub fn new(limit: Duration) -> Self {
        Self {
            timer: Box::pin(tokio::time::sleep(TICK)),
            period: TICK,
            silence: Duration::ZERO,
            limit,
        }
    }

    fn restart(&mut self, period: Duration) {
        self.period = period;
        self.timer.as_mut().reset(Instant::now() + period);
    }

    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        heard: &mut bool,
        busy: bool,
        outbox: &mut Outbox,
    ) -> Result<(), Error> {
        if self.period > TICK && (busy || *heard) {
            self.restart(TICK);
        }
        while self.timer.as_mut().poll(context).is_ready() {
            self.silence =
                if std::mem::take(heard) { Duration::ZERO } else { self.silence + self.period };
            if self.silence >= self.limit {
                let text = format!(
                    "the peer has answered no probe for {:?} (ipc.limits.peer-silence), or left a \
                     message unfinished that long: its process is frozen, or its host is cut off",
                    self.limit
                );
                return Err(Error::new(ErrorKind::PeerSilent, text));
            }
            let patience =
                if busy { PROBE_WHILE_BUSY } else { PROBE_WHILE_IDLE }.min(self.limit / 2);
            if self.silence >= patience {
                outbox.probe();
            }
            let quiet = !busy && !self.silence.is_zero();
            let until_next_step =
                if self.silence < patience { patience } else { self.limit } - self.silence;
            self.restart(if quiet { until_next_step } else { TICK });
        }
        Ok(())
    }
}
