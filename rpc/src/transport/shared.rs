//! What the tasks of one connection share, and how a task other than the driver gets a frame out.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::guarded::Guarded;
use super::link::Link;
use crate::Error;
use crate::machine::{Machine, Role};
use crate::stats::Monitor;

/// The link's lock comes before the machine's. Only the driver ever waits for it.
pub(crate) struct Shared<R: ?Sized> {
    pub monitor: Arc<Monitor>,
    /// How deeply a received value may nest.
    pub nesting: usize,
    /// The driver's, for the connection's other tasks.
    pub runtime: Handle,
    /// `None` once the connection has ended.
    pub(super) link: Mutex<Option<Held>>,
    pub(super) driver: DriverState,
    pub(super) machine: Guarded<R>,
}

pub(super) struct Held {
    pub link: Link,
    /// What a send by another task has failed with, for the driver to find.
    pub failure: Option<Error>,
}

/// Whether the driver will look at the outbox again without being woken. It falls asleep only
/// under the machine's lock, and others look only under that lock, so no frame is overlooked.
pub(super) struct DriverState {
    state: AtomicU8,
    /// Set before it first falls asleep.
    pub waker: OnceLock<Waker>,
}

impl DriverState {
    const ASLEEP: u8 = 0;
    const AWAKE: u8 = 1;
    /// Woken for frames that others are likely to follow.
    const GATHERING: u8 = 2;

    /// Marks it as awake, and says whether it should let other tasks add their frames first.
    #[inline]
    pub fn begin_turn(&self) -> bool {
        let should_gather = self.state.load(Ordering::Relaxed) == Self::GATHERING;
        self.state.store(Self::AWAKE, Ordering::Relaxed);
        should_gather
    }

    #[inline]
    pub fn fall_asleep(&self) {
        self.state.store(Self::ASLEEP, Ordering::Relaxed);
    }

    fn wake(&self) {
        self.waker.get().inspect(|waker| waker.wake_by_ref());
    }
}

/// What a task must do once it has unlocked the machine.
enum Next {
    Nothing,
    Send,
    WakeDriver,
}

impl<R: Role> Shared<R> {
    /// Needs a tokio runtime.
    pub fn new(
        link: Link,
        machine: Machine<R>,
        monitor: Arc<Monitor>,
        nesting: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            monitor,
            nesting,
            runtime: Handle::current(),
            link: Mutex::new(Some(Held { link, failure: None })),
            driver: DriverState { state: DriverState::AWAKE.into(), waker: OnceLock::new() },
            machine: Guarded::new(machine),
        })
    }
}

impl<R: Role + ?Sized> Shared<R> {
    /// For a step that makes no frame and sets no timeout, or that the driver's own turn, an
    /// [update](Self::update) or a [flush](Self::flush) follows.
    #[inline]
    pub fn ask<T>(&self, step: impl FnOnce(&mut Machine<R>) -> T) -> T {
        self.machine.with(step)
    }

    /// Runs a step of a call, and sees to it that what follows from it is done.
    #[inline]
    pub fn update<T>(&self, step: impl FnOnce(&mut Machine<R>) -> T) -> T {
        self.update_and_send(step, Machine::call_is_alone)
    }

    /// Sends what earlier steps have left, without waiting for more.
    #[inline]
    pub fn flush(&self) {
        self.update_and_send(|_| (), |_| true);
    }

    /// As [`Self::update`], for a step of a stream.
    pub(super) fn update_stream<T>(&self, step: impl FnOnce(&mut Machine<R>) -> T) -> T {
        self.update_and_send(step, Machine::stream_is_alone)
    }

    #[inline]
    fn update_and_send<T>(
        &self,
        step: impl FnOnce(&mut Machine<R>) -> T,
        is_alone: impl FnOnce(&Machine<R>) -> bool,
    ) -> T {
        let mut next = Next::Nothing;
        let result = self.machine.with(|machine| {
            let result = step(machine);
            next = self.decide(machine, is_alone);
            result
        });
        match next {
            Next::Nothing => {}
            Next::Send => self.send_for_driver(),
            Next::WakeDriver => self.driver.wake(),
        }
        result
    }

    #[inline]
    fn decide(&self, machine: &mut Machine<R>, is_alone: impl FnOnce(&Machine<R>) -> bool) -> Next {
        let state = &self.driver.state;
        if state.load(Ordering::Relaxed) != DriverState::ASLEEP {
            Next::Nothing
        } else if machine.must_advance() {
            state.store(DriverState::AWAKE, Ordering::Relaxed);
            Next::WakeDriver
        } else if !machine.outbox().has_frames() {
            Next::Nothing
        } else if is_alone(machine) {
            Next::Send
        } else {
            state.store(DriverState::GATHERING, Ordering::Relaxed);
            Next::WakeDriver
        }
    }

    /// Saves the hop to the driver's task. If the link cannot take everything, it wakes the driver
    /// when it can.
    fn send_for_driver(&self) {
        let Some(waker) = self.driver.waker.get() else { return };
        let Some(mut held) = self.link.try_lock() else { return waker.wake_by_ref() };
        let Some(Held { link, failure: failure @ None }) = &mut *held else { return };
        let context = &mut Context::from_waker(waker);
        if let Poll::Ready(Err(error)) =
            link.poll_send(context, &self.machine, &self.monitor.counters, false)
        {
            *failure = Some(error);
        }
        let needs_driver = failure.is_some() || link.wants_to_poll();
        drop(held);
        if needs_driver {
            waker.wake_by_ref();
        }
    }
}
