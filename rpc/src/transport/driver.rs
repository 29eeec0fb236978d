//! The task that runs one connection: the only one that receives and keeps time.
//!
//! # Contract
//!
//! The owner calls [`Driver::run`] in one task, and then [`Driver::close`]. A driver that is
//! dropped instead still fails all that is under way. Each poll of `run` is a *turn*, which holds
//! the link's lock throughout, and the machine's only for single steps.
//!
//! ## The order of a turn
//!
//! 1. Poll the rare things (the timer, the link's end, [`Duties::watch`]) if their [`Alarm`] has
//!    rung. This comes before the clock is read, so that a timer that has fired is seen to be due.
//! 2. Receive a little, do what that asks for, and send the answers; again until the link has
//!    nothing more, or a burst is over. Neither end thus waits while the other works through a
//!    whole burst.
//! 3. Mark the driver as asleep, tell the machine the time, and look at the outbox, all under one
//!    lock. This follows the input, so that a reply which is there beats its deadline.
//! 4. Set the timer, and send what is left. A frame that was queued before step 3 has been seen
//!    there. Whoever queues one later sees that the driver is asleep, and must see to it.
//!
//! ## Who wakes whom
//!
//! | Who | Wakes | When |
//! |---|---|---|
//! | The link | The driver | Input has come, or a blocked send can go on |
//! | The [`Alarm`] | The driver | One of the rare things has happened |
//! | Another task | The driver | It has left frames to gather, or the machine must advance |
//! | Another task | The driver | Its own send has failed, or the link wants to poll |
//! | The driver | Itself | A burst is over, or the link polls; other tasks run first |
//! | Whoever unlocks the machine | Callers, handlers, streams | The machine has let them go on |
//!
//! Another task that has a lone frame sends it itself, with the driver's waker, so the link never
//! wakes any task but the driver. [`SharedConnection`] has that side.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::Sleep;

use super::alarm::Alarm;
use super::link::Link;
use super::now;
use super::shared::{OpenLink, SharedConnection};
use super::turn::{ReceiveOutcome, SendMode};
use crate::machine::{Ending, Progress, Role};
use crate::{Error, ErrorKind};

/// Receives in a row before other tasks get a turn.
const BURST: usize = 16;
/// The same in bytes, so that what has come is read while it is still in the cache.
const BURST_BYTES: u64 = 1 << 20;

/// What a driver does for its role, beside moving frames.
pub(crate) trait Duties {
    /// Acts on the input that the machine has just had; true if that may have made frames.
    fn after_input(&mut self, now: Instant) -> bool;

    /// Polls what it waits for. It is called again only once `context` has been woken.
    fn watch(&mut self, _context: &mut Context<'_>) {}
}

pub(crate) struct Driver<R: Role, D> {
    shared: Arc<SharedConnection<R>>,
    duties: D,
    timer: Pin<Box<Sleep>>,
}

impl<R: Role, D: Duties> Driver<R, D> {
    pub fn new(shared: Arc<SharedConnection<R>>, duties: D) -> Self {
        Self { shared, duties, timer: Box::pin(tokio::time::sleep_until(now().into())) }
    }

    /// Runs until the connection ends. It must stay in one task.
    pub async fn run(&mut self) -> Ending {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let shared = Arc::clone(&self.shared);
        let alarm = Alarm::new(shared.driver.waker.get_or_init(|| waker).clone());
        poll_fn(|context| {
            if shared.driver.begin_turn() {
                // The tasks of other calls are probably runnable now. Letting them go first puts
                // their messages into the same send.
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            let mut open_link = shared.link.lock();
            let Some(OpenLink { link, failure }) = &mut *open_link else {
                return Poll::Ready(Ending::Orderly);
            };
            let turn = match failure.take() {
                Some(error) => Err(error),
                None => self.take_turn(context, &alarm, link),
            };
            match turn {
                Ok(None) => Poll::Pending,
                Ok(Some(ending)) => Poll::Ready(ending),
                Err(error) => Poll::Ready(Ending::Failed(link.explain(error))),
            }
        })
        .await
    }

    /// Fails what is still under way, and frees the connection's resources.
    pub async fn close(self, ending: &Ending) {
        let link = self.take_link(&ending.error());
        drop(self);
        if let Some(link) = link {
            let cause = match ending {
                Ending::Failed(cause) => Some(cause),
                Ending::Orderly | Ending::Vanished => None,
            };
            link.close(cause).await;
        }
    }

    /// Steps 1 to 4 of the contract. It returns the ending, if the connection has come to one.
    #[inline]
    fn take_turn(
        &mut self,
        context: &mut Context<'_>,
        alarm: &Alarm,
        link: &mut Link,
    ) -> Result<Option<Ending>, Error> {
        if alarm.take() {
            self.poll_rare_things(alarm, link);
        }
        let now = now();
        let input = self.receive(context, link, now)?;
        let SharedConnection { machine, monitor, driver, .. } = &*self.shared;
        if input == ReceiveOutcome::Closed {
            return Ok(Some(machine.with(|machine| machine.ending_at_close())));
        }

        let mut timeout = None;
        let mut has_frames = false;
        let progress = machine.with(|machine| {
            driver.fall_asleep();
            let progress = machine.advance(now);
            timeout = machine.take_new_timeout();
            has_frames = machine.outbox().has_frames();
            progress
        });
        let is_closing = match progress? {
            Progress::Open => false,
            Progress::Closing => true,
            Progress::Closed => return Ok(Some(Ending::Orderly)),
        };
        if let Some(timeout) = timeout {
            self.timer.as_mut().reset(timeout.into());
            if self.timer.as_mut().poll(&mut alarm.context()).is_ready() {
                context.waker().wake_by_ref();
            }
        }
        if has_frames || is_closing || link.has_own_work() {
            let mode = if is_closing { SendMode::Closing } else { SendMode::Normal };
            let sent = link.poll_send(context, machine, &monitor.counters, mode)?;
            if sent.is_ready() && is_closing {
                return Ok(Some(Ending::Orderly));
            }
        }
        if input == ReceiveOutcome::Received {
            context.waker().wake_by_ref();
        } else if input != ReceiveOutcome::Waiting || link.wants_to_poll() {
            poll_again_when_idle(context);
        }
        Ok(None)
    }

    #[cold]
    fn poll_rare_things(&mut self, alarm: &Alarm, link: &mut Link) {
        let context = &mut alarm.context();
        // The result is of no use, since the machine knows what is due. This renews the wake-up.
        let _ = self.timer.as_mut().poll(context);
        link.watch(context);
        self.duties.watch(context);
    }

    #[inline]
    fn receive(
        &mut self,
        context: &mut Context<'_>,
        link: &mut Link,
        now: Instant,
    ) -> Result<ReceiveOutcome, Error> {
        let SharedConnection { machine, monitor, .. } = &*self.shared;
        let received = &monitor.counters.frame_bytes_received;
        let burst_end = received.get() + BURST_BYTES;
        for round in 0..BURST {
            let input = link.receive(context, machine, &monitor.counters, now)?;
            if !matches!(input, ReceiveOutcome::Received | ReceiveOutcome::ReceivedThenYield) {
                return Ok(input);
            }
            // After the first receive, the turn is usually about to end with a send in any case.
            if self.duties.after_input(now) || round > 0 || link.has_own_work() {
                let _ = link.poll_send(context, machine, &monitor.counters, SendMode::Normal)?;
            }
            if input == ReceiveOutcome::ReceivedThenYield || received.get() >= burst_end {
                return Ok(input);
            }
        }
        Ok(ReceiveOutcome::Received)
    }
}

impl<R: Role, D> Driver<R, D> {
    /// Ends the connection for all other tasks, unless that has been done.
    fn take_link(&self, cause: &Error) -> Option<Link> {
        let open_link = self.shared.link.lock().take()?;
        self.shared.machine.with(|machine| machine.close(cause));
        Some(open_link.link)
    }
}

impl<R: Role, D> Drop for Driver<R, D> {
    /// If the runtime shuts down, tasks on other runtimes must see the connection end.
    fn drop(&mut self) {
        self.take_link(&Error::new(
            ErrorKind::ConnectionLost,
            "the connection's runtime shut down",
        ));
    }
}

/// Has the task polled again once this thread has nothing else to run. A plain wake-up would
/// rouse another worker to steal it, for every turn of the polling.
fn poll_again_when_idle(context: &mut Context<'_>) {
    let _ = pin!(tokio::task::yield_now()).poll(context);
}
