//! What the tasks of one connection share, and how a task other than the driver gets a frame out.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::link::Link;
use super::locked_machine::LockedMachine;
use super::turn::SendMode;
use crate::Error;
use crate::machine::{Machine, Role};
use crate::stats::Monitor;

/// One connection's machine and link, as its driver, callers, handlers and streams share them.
///
/// The link's lock is taken before the machine's. Only the driver ever waits for the link's.
pub(crate) struct SharedConnection<R: ?Sized> {
    pub monitor: Arc<Monitor>,
    /// How deeply a received value may nest.
    pub nesting: usize,
    /// The driver's runtime, on which the connection's other tasks are spawned.
    pub runtime: Handle,
    /// `None` once the connection has ended.
    pub(super) link: Mutex<Option<OpenLink>>,
    pub(super) driver: DriverState,
    pub(super) machine: LockedMachine<R>,
}

pub(super) struct OpenLink {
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
        debug_assert!(self.waker.get().is_some(), "a driver that sleeps can be woken");
        self.state.store(Self::ASLEEP, Ordering::Relaxed);
    }

    fn wake(&self) {
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}

/// What a task must do once it has unlocked the machine.
enum FollowUp {
    Nothing,
    Send,
    WakeDriver,
}

impl<R: Role> SharedConnection<R> {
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
            link: Mutex::new(Some(OpenLink { link, failure: None })),
            driver: DriverState { state: DriverState::AWAKE.into(), waker: OnceLock::new() },
            machine: LockedMachine::new(machine),
        })
    }
}

impl<R: Role + ?Sized> SharedConnection<R> {
    /// Runs `step` under the machine's lock, and sends nothing. If the step can make a frame or set
    /// a timeout, the driver's own turn, an [update](Self::update) or a [flush](Self::flush) must
    /// follow.
    #[inline]
    pub fn with_machine<T>(&self, step: impl FnOnce(&mut Machine<R>) -> T) -> T {
        self.machine.with(step)
    }

    /// Runs a step of a call. Then it sends the step's frames, or leaves them to the driver.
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
        let mut follow_up = FollowUp::Nothing;
        let result = self.machine.with(|machine| {
            let result = step(machine);
            follow_up = self.decide_follow_up(machine, is_alone);
            result
        });
        match follow_up {
            FollowUp::Nothing => {}
            FollowUp::Send => self.send_for_driver(),
            FollowUp::WakeDriver => self.driver.wake(),
        }
        result
    }

    #[inline]
    fn decide_follow_up(
        &self,
        machine: &mut Machine<R>,
        is_alone: impl FnOnce(&Machine<R>) -> bool,
    ) -> FollowUp {
        let state = &self.driver.state;
        if state.load(Ordering::Relaxed) != DriverState::ASLEEP {
            FollowUp::Nothing
        } else if machine.must_advance() {
            state.store(DriverState::AWAKE, Ordering::Relaxed);
            FollowUp::WakeDriver
        } else if !machine.outbox().has_frames() {
            FollowUp::Nothing
        } else if is_alone(machine) {
            FollowUp::Send
        } else {
            state.store(DriverState::GATHERING, Ordering::Relaxed);
            FollowUp::WakeDriver
        }
    }

    /// Sends from this task, which saves the hop to the driver's. If the link cannot take
    /// everything now, the link wakes the driver once it can.
    fn send_for_driver(&self) {
        let Some(waker) = self.driver.waker.get() else { return };
        let Some(mut open_link) = self.link.try_lock() else {
            waker.wake_by_ref();
            return;
        };
        let Some(OpenLink { link, failure: failure @ None }) = &mut *open_link else { return };
        let context = &mut Context::from_waker(waker);
        if let Poll::Ready(Err(error)) =
            link.poll_send(context, &self.machine, &self.monitor.counters, SendMode::Normal)
        {
            *failure = Some(error);
        }
        let needs_driver = failure.is_some() || link.wants_to_poll();
        drop(open_link);
        if needs_driver {
            waker.wake_by_ref();
        }
    }
}
