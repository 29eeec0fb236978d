//! The task that runs one connection.
//!
//! Each turn has the same order:
//!
//! 1. Poll the rare things, if their [`Alarm`] has rung.
//! 2. Receive a little, do what that asks for, and send the answers; again until the link has
//!    nothing more. Neither end thus waits while the other works through a whole burst.
//! 3. Tell the machine the time, and fall asleep.
//! 4. Send what is left. Any later frame is its maker's to see to.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::Sleep;

use super::alarm::Alarm;
use super::link::Link;
use super::now;
use super::shared::{Held, Shared};
use super::socket::Input;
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
    shared: Arc<Shared<R>>,
    duties: D,
    timer: Pin<Box<Sleep>>,
}

impl<R: Role, D: Duties> Driver<R, D> {
    pub fn new(shared: Arc<Shared<R>>, duties: D) -> Self {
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
            let mut held = shared.link.lock();
            let Some(Held { link, failure }) = &mut *held else {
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
            link.close(if let Ending::Failed(cause) = ending { Some(cause) } else { None }).await;
        }
    }

    #[inline]
    fn take_turn(
        &mut self,
        context: &mut Context<'_>,
        alarm: &Alarm,
        link: &mut Link,
    ) -> Result<Option<Ending>, Error> {
        // Before the clock is read, so that a timer that has fired is seen to be due.
        if alarm.take() {
            self.poll_rare_things(alarm, link);
        }
        let now = now();
        let input = self.receive(context, link, now)?;
        let Shared { machine, monitor, driver, .. } = &*self.shared;
        if input == Input::Closed {
            return Ok(Some(machine.with(|machine| machine.ending_at_close())));
        }

        let (progress, timeout, has_frames) = machine.with(|machine| {
            driver.fall_asleep();
            (machine.advance(now), machine.take_new_timeout(), machine.outbox().has_frames())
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
            let sent = link.poll_send(context, machine, &monitor.counters, is_closing)?;
            if sent.is_ready() && is_closing {
                return Ok(Some(Ending::Orderly));
            }
        }
        if input == Input::Received {
            context.waker().wake_by_ref();
        } else if input != Input::Waiting || link.wants_to_poll() {
            poll_again_when_idle(context);
        }
        Ok(None)
    }

    #[cold]
    fn poll_rare_things(&mut self, alarm: &Alarm, link: &mut Link) {
        let context = &mut alarm.context();
        // Only to be woken by it. The machine knows what is due.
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
    ) -> Result<Input, Error> {
        let Shared { machine, monitor, .. } = &*self.shared;
        let received = &monitor.counters.frame_bytes_received;
        let burst_end = received.get() + BURST_BYTES;
        for round in 0..BURST {
            let input = link.receive(context, machine, &monitor.counters, now)?;
            if !matches!(input, Input::Received | Input::ReceivedAll) {
                return Ok(input);
            }
            // After one receive, the end of the turn is usually near, and sends in any case.
            if self.duties.after_input(now) || round > 0 || link.has_own_work() {
                let _ = link.poll_send(context, machine, &monitor.counters, false)?;
            }
            if input == Input::ReceivedAll || received.get() >= burst_end {
                return Ok(input);
            }
        }
        Ok(Input::Received)
    }
}

impl<R: Role, D> Driver<R, D> {
    /// Ends the connection for all other tasks, unless that has been done.
    fn take_link(&self, cause: &Error) -> Option<Link> {
        let held = self.shared.link.lock().take()?;
        self.shared.machine.with(|machine| machine.close(cause));
        Some(held.link)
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
