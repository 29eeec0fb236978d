//! The tasks that start a connection's handlers, apart from the connection's own task.
//!
//! A task for each call would cost more than all the rest of a small call, and would touch
//! counters that the whole runtime shares. So a few runners, which are used again, poll each
//! handler once. Only a handler that has to wait gets a task of its own.
//!
//! A handler may keep its thread for long. So while a runner is in one, and other calls or answers
//! wait, a second runner stands by in the runtime's queue, where any idle worker can take it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::running::{RunningCall, ServedConnection};
use crate::transport::now;

/// A runner sends its answers and lets other tasks run after this many calls, or this much time.
const CALLS_PER_TURN: usize = 32;
const TIME_PER_TURN: Duration = Duration::from_micros(100);
/// Where sending is slow, as on Soft-RoCE, a turn lasts this many times as long as the last send.
const SENDS_PER_TURN: u32 = 8;

pub(super) struct Runners {
    connection: Arc<ServedConnection>,
    queue: Mutex<RunQueue>,
}

#[derive(Default)]
struct RunQueue {
    /// Bounded by the window of calls.
    calls: VecDeque<RunningCall>,
    idle: Vec<Waker>,
    /// Runners that have been woken or spawned, and not polled since.
    on_their_way: usize,
    has_unsent_answers: bool,
    /// What the answers of the last full turn took to send.
    send_time: Duration,
    is_closed: bool,
}

impl Runners {
    pub fn new(connection: Arc<ServedConnection>) -> Arc<Self> {
        Arc::new(Self { connection, queue: Mutex::default() })
    }

    /// Moves `calls` to the end of the queue.
    #[inline]
    pub fn add(self: &Arc<Self>, calls: &mut VecDeque<RunningCall>) {
        let mut queue = self.queue.lock();
        debug_assert!(!queue.is_closed, "a call is added after the runners were told to end");
        if queue.calls.is_empty() {
            std::mem::swap(&mut queue.calls, calls);
        } else {
            queue.calls.append(calls);
        }
        if queue.on_their_way == 0 {
            self.summon(queue);
        }
    }

    /// Wakes an idle runner, or spawns a new one.
    #[inline]
    fn summon(self: &Arc<Self>, mut queue: MutexGuard<'_, RunQueue>) {
        queue.on_their_way += 1;
        let idle = queue.idle.pop();
        drop(queue);
        match idle {
            Some(runner) => runner.wake(),
            None => {
                tokio::spawn(Runner(Arc::clone(self)));
            }
        }
    }

    /// Has each runner end once no call is left.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        let idle = std::mem::take(&mut queue.idle);
        queue.on_their_way += idle.len();
        drop(queue);
        idle.into_iter().for_each(Waker::wake);
    }
}

/// Handlers never get its waker, so it is polled exactly once for each time that it is counted
/// as on its way.
struct Runner(Arc<Runners>);

impl Future for Runner {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let runners = &self.0;
        let connection = &runners.connection;
        let start = now();
        let mut time = start;
        let mut calls_left = CALLS_PER_TURN;
        let mut queue = runners.queue.lock();
        debug_assert!(queue.on_their_way > 0, "a runner is polled that nothing has summoned");
        queue.on_their_way -= 1;
        while !queue.calls.is_empty() {
            let others_wait = queue.calls.len() > 1 || queue.has_unsent_answers;
            let needs_standby = others_wait && queue.on_their_way == 0;
            if needs_standby || calls_left == 0 {
                return self.stand_by(context, queue, needs_standby);
            }
            let Some(call) = queue.calls.pop_front() else { break };
            drop(queue);
            let is_answered = call.start(connection, time).is_ready();
            queue = runners.queue.lock();
            queue.has_unsent_answers |= is_answered;
            if !queue.calls.is_empty() {
                time = now();
                let turn = TIME_PER_TURN.max(SENDS_PER_TURN * queue.send_time);
                calls_left = if time >= start + turn { 0 } else { calls_left - 1 };
            }
        }
        let is_closed = queue.is_closed;
        if !is_closed {
            queue.idle.push(context.waker().clone());
        }
        let has_answers = std::mem::take(&mut queue.has_unsent_answers);
        drop(queue);
        if has_answers {
            connection.shared.flush();
        }
        if is_closed { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Runner {
    /// Sends the answers so far, and goes to the back of the runtime's queue. Only a task that has
    /// woken itself is sure to be where other workers can take it; the one that it summons is next
    /// on this thread.
    fn stand_by(
        &self,
        context: &Context<'_>,
        mut queue: MutexGuard<'_, RunQueue>,
        summons_another: bool,
    ) -> Poll<()> {
        let has_answers = std::mem::take(&mut queue.has_unsent_answers);
        queue.on_their_way += 1;
        if summons_another {
            self.0.summon(queue);
        } else {
            drop(queue);
        }
        if has_answers {
            let start = now();
            self.0.connection.shared.flush();
            self.0.queue.lock().send_time = now() - start;
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
